//! Deletes the hooks that have run, when their policies say so.

use std::collections::HashMap;

use futures::future::join_all;
use windlass_plan::{Phase, Step, Wait, Write};

use super::{Executor, fail_on, key, steps_with_failure_hooks};
use crate::cluster::Mode;
use crate::event::Problems;

impl Executor<'_> {
    /// Deletes those of Helm's hooks that go once `phase` is over, the last one first.
    ///
    /// After a failure in the phase, these are the ones that had succeeded. A claim then stays, since the next attempt
    /// does not repeat the hooks that have filled it.
    pub(super) async fn clean_up_phase(&self, phase: Phase, has_succeeded: bool) -> Result<(), Problems> {
        let has_passed = |step: &Step| {
            let has_ended_well = step.wait == Wait::Nothing || self.record_update.has_succeeded(step);
            has_succeeded || (has_ended_well && !step.id.is("", "PersistentVolumeClaim"))
        };
        let is_due = |step: &&Step| {
            step.phase == phase && step.goes_after_phase && self.written.contains_key(&key(step)) && has_passed(step)
        };
        let hooks: Vec<_> = self.plan.steps().filter(is_due).collect();
        let mut problems = Vec::new();
        for step in hooks.into_iter().rev() {
            problems.extend(self.delete_hook(step).await);
        }
        fail_on(problems)
    }

    /// Deletes the hooks that have run and whose policy deletes them after a run that ends so.
    pub(super) async fn clean_up_hooks(&self, has_succeeded: bool) -> Result<(), Problems> {
        let mut hooks = HashMap::new();
        let failed = &self.record_update.record().failed_hooks;
        for step in steps_with_failure_hooks(self.plan) {
            let has_failed = !has_succeeded && failed.iter().any(|hook| hook.id == step.id);
            let is_due =
                if has_failed { step.is_deleted_after_own_failure() } else { step.is_deleted_after(has_succeeded) };
            if is_due && self.written.contains_key(&key(step)) {
                hooks.insert(&step.id, step);
            }
        }
        let deletions: Vec<_> = hooks.into_values().map(|step| self.delete_hook(step)).collect();
        fail_on(join_all(deletions).await.concat())
    }

    async fn delete_hook(&self, step: &Step) -> Problems {
        let Some(uid) = self.uids.get(&step.id) else { return Vec::new() };
        let delete = Write::Delete { uid: Some(uid.clone()) };
        match self.cluster.write(&step.id, &step.version, &delete, Mode::Real).await {
            Err(rejection) if !matches!(rejection.code, 404 | 409) => rejection.diagnose(step, &self.plan.redactor),
            _ => Vec::new(),
        }
    }
}
