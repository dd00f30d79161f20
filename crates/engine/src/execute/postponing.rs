//! Leaves to a later run the prunes that would take something from a running pod.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{Action, Step};

use super::Executor;
use crate::cluster::Collection;

/// A workload may be healthy a moment before its controller deletes its last old pod.
const LAST_POD_STOPS_WITHIN: Duration = Duration::from_secs(3);
const POLL_PODS_EVERY: Duration = Duration::from_millis(500);

impl<'a> Executor<'a> {
    /// Returns `batch` without the deletions that must wait for a later run. Their objects stay in the inventory.
    pub(super) async fn without_postponed(&self, mut batch: Vec<&'a Step>) -> Vec<&'a Step> {
        if self.has_unfinished_deletion {
            batch.retain(|step| step.action != Action::Delete);
        }
        let began = Instant::now();
        let mut users = self.users_of(&batch).await;
        while !users.is_empty() && !self.plan.options.no_wait && began.elapsed() < LAST_POD_STOPS_WITHIN {
            sleep(POLL_PODS_EVERY).await;
            users = self.users_of(&batch).await;
        }
        batch.retain(|step| {
            let Some(pod) = users.get(&step.id) else { return true };
            let text = format!("{:#} is not pruned until a later run, since {pod} uses it", step.id);
            self.reporter.warn(Diagnostic::warning(text));
            false
        });
        batch
    }

    /// A pod for each object that one of `steps` is to prune and that is in use.
    async fn users_of(&self, steps: &[&Step]) -> HashMap<ObjectId, ObjectId> {
        let checked = || steps.iter().filter_map(|step| Some((&step.id, step.usage_check.as_ref()?)));
        let mut users = HashMap::new();
        for namespace in checked().map(|(id, _)| &id.namespace).collect::<BTreeSet<_>>() {
            // Where pods cannot be listed, the plan has already held back all that they may use.
            let Ok(pods) = self.cluster.list(&Collection::new("", "v1", "Pod", namespace), None).await else {
                continue;
            };
            for (id, check) in checked() {
                if let Some(pod) = pods.objects.iter().find(|pod| check.is_user(pod, id)) {
                    users.insert(id.clone(), pod.id());
                }
            }
        }
        users
    }
}
