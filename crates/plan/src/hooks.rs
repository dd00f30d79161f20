//! Plans the hooks of a run, resuming where an earlier attempt at the same manifests stopped.

use std::collections::{BTreeSet, HashSet};

use windlass_manifest::{Object, ObjectId};

use crate::candidate::{Candidate, Trial};
use crate::context::Context;
use crate::desired::Item;
use crate::directives::{self, Occasion, Role};
use crate::handover::controller_of;
use crate::kinds::{holds_data, is_crd, is_namespace, runs_to_completion};
use crate::marks::HOOK_RUN;
use crate::ordinary::{check_claim, is_unreadable};
use crate::{Action, App, Goal, HookRun, Phase, Step, Wait, Write, manifest};
use windlass_health::{self as health, Status};

/// A Job's name becomes a label value.
const LONGEST_NAME: usize = 63;

pub(crate) struct Hooks<'a> {
    pub context: &'a Context<'a>,
    pub run: &'a HookRun,
    pub installed: bool,
    pub manifests_digest: &'a str,
}

impl Hooks<'_> {
    pub fn plan(&self) -> Vec<Candidate> {
        let mut tasks: Vec<(Phase, &Item)> = Vec::new();
        for item in &self.context.desired.items {
            tasks.extend(self.phases(item).into_iter().map(|phase| (phase, item)));
        }
        tasks.sort_by_key(|(phase, _)| *phase);
        let mut named = HashSet::new();
        let plan = |(phase, item): (Phase, &Item)| {
            let id = (0..).map(|n| self.id(item, phase, n)).find(|id| !item.id.name.is_empty() || !named.contains(id));
            let id = id.unwrap_or_default();
            let ran_earlier = !named.insert(id.clone());
            self.candidate(item, id, phase, ran_earlier)
        };
        tasks.into_iter().map(plan).collect()
    }

    fn phases(&self, item: &Item) -> BTreeSet<Phase> {
        let Role::Hook(events) = &item.role else { return BTreeSet::new() };
        let now = if self.installed { Occasion::Upgrade } else { Occasion::Install };
        let is_due = |(phase, occasion): &&(Phase, Occasion)| {
            phase.is_of_deletion() == (self.context.request.goal == Goal::Delete)
                && [Occasion::Any, now].contains(occasion)
        };
        events.iter().filter(is_due).map(|(phase, _)| *phase).collect()
    }

    /// A generated name is fixed for the run, so that a resumed run finds its hook again.
    fn id(&self, item: &Item, phase: Phase, namesakes: usize) -> ObjectId {
        if !item.id.name.is_empty() {
            return item.id.clone();
        }
        let revision: String = self.manifests_digest.chars().take(7).collect();
        let mut suffix = format!("{revision}-{}-{}", phase.to_string().to_lowercase(), self.run.started.as_second());
        if namesakes > 0 {
            suffix += &format!("-{namesakes}");
        }
        let prefix = item.manifest.metadata("generateName").unwrap_or_default();
        let prefix: String = prefix.chars().take(LONGEST_NAME.saturating_sub(suffix.len())).collect();
        ObjectId { name: (prefix + &suffix).into(), ..item.id.clone() }
    }

    fn candidate(&self, item: &Item, id: ObjectId, phase: Phase, ran_earlier: bool) -> Candidate {
        let context = self.context;
        let run_mark = format!("{}-{phase}", self.run.started.as_millisecond());
        let mut body = item.prepared.object.clone();
        body.set_at(&["metadata", "name"], id.name.clone());
        body.set_at(&["metadata", "annotations", HOOK_RUN], run_mark.as_str());
        let subject = manifest::marked(item, body, &Default::default(), context);
        let (mut body, live) = (subject.body.clone(), context.live(&id));
        let mut candidate = Candidate::from(Step {
            wait: if health::has_rule(&body) { Wait::Outcome } else { Wait::Nothing },
            live: live.cloned(),
            subject: Some(subject),
            is_hook: true,
            ..Step::new(id.clone(), &item.manifest, phase, Action::Hook)
        });
        if is_unreadable(&mut candidate, context) {
            return candidate;
        }
        let may_resume = phase != Phase::SyncFail;
        let succeeded = may_resume && self.run.succeeded.contains(&progress_key(&candidate.step));
        let is_of_this_run =
            |live: &Object| may_resume && !live.is_terminating() && live.annotation(HOOK_RUN) == Some(&run_mark);
        match live {
            _ if succeeded && (runs_to_completion(&id) || live.is_some()) => {
                (candidate.step.action, candidate.step.wait) = (Action::Unchanged, Wait::Nothing);
            }
            Some(live) if is_of_this_run(live) && health::assess(live).status < Status::Degraded => {
                candidate.step.notes.push("joins the one that an earlier run started".into());
            }
            _ if (live.is_some() || ran_earlier) && !self.may_recreate(&id, live.unwrap_or(&body)) => {
                if let Some(live) = live {
                    self.check_replaceable(&mut candidate, live);
                    body.set_at(&["metadata", "uid"], live.metadata("uid").unwrap_or_default());
                    candidate.ask(Trial::Acceptance, Write::Apply { body: body.clone(), force: true });
                }
                candidate.step.notes.push("updated in place, since it may not be deleted".into());
                candidate.step.writes = vec![Write::Apply { body, force: true }];
            }
            Some(live) => {
                self.check_replaceable(&mut candidate, live);
                candidate.step.notes.push("deletes the one from an earlier run first".into());
                candidate.recreate(Write::Post(body));
            }
            None => {
                if ran_earlier {
                    candidate.step.writes = vec![Write::Delete { uid: None }, Write::AwaitGone];
                }
                candidate.step.writes.push(Write::Post(body));
                candidate.ask_to_create(context);
            }
        }
        for (success, outcome) in [(true, "succeeds"), (false, "fails")] {
            if candidate.step.is_deleted_after(success) {
                candidate.step.notes.push(format!("deleted if the run {outcome}"));
            }
        }
        candidate
    }

    fn may_recreate(&self, id: &ObjectId, hook: &Object) -> bool {
        let data_may_go = self.context.options().prune_data && id.kind == "PersistentVolumeClaim";
        runs_to_completion(id) || (directives::lasting_protection(hook).is_none() && (!holds_data(id) || data_may_go))
    }

    /// A hook that Helm or Argo CD left behind may go; any other object that has its name may not.
    fn check_replaceable(&self, candidate: &mut Candidate, live: &Object) {
        let was_hook = matches!(directives::role(live), Role::Hook(_));
        let is_harmless = is_namespace(&candidate.step.id) || is_crd(&candidate.step.id);
        // A take-over that ran no hooks has left those of the old controller as they were.
        let is_left_over = was_hook && self.context.snapshot.record.last.is_some();
        if App::marked_on(live).is_some() || (controller_of(live).is_some() && !is_left_over) {
            check_claim(candidate, live, self.context);
        } else if !was_hook && !is_harmless && !self.context.options().take_over {
            let hint = "rename the hook, or pass --take-over to treat that object as the hook";
            candidate.refuse("is a hook, but an object that is not ours has its name", hint);
        }
    }
}

pub(crate) fn progress_key(step: &Step) -> String {
    let ObjectId { group, kind, namespace, name } = &step.id;
    format!("{} {group}/{kind} {namespace}/{name}", step.phase)
}
