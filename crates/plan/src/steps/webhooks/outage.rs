//! Finds the app's webhooks that are down and in the run's way, and plans the exemptions that get it past them.
//!
//! Only the record and what could mend the webhook are exempt. Any other object waits for the webhook to answer.

use std::collections::{BTreeMap, BTreeSet};

use windlass_manifest::{Diagnostic, ObjectId};
use windlass_rollout::is_temporary;

use super::exemption::{Exemption, has_exemption};
use super::order::{self, changes_webhooks};
use super::pods::{PodCounts, creation_failure, lacks_pods, stops_all_pods};
use super::probes::Probes;
use super::subject::{Subject, is_outstanding, on_the_way_to};
use super::webhook::Webhook;
use crate::dry_run::rejection::Rejection;
use crate::input::directives::Phase;
use crate::input::inputs::Inputs;
use crate::input::request::Goal;
use crate::output::step::{Action, Step};

/// What is known of the app's webhooks once the dry runs are over.
pub(crate) struct Findings<'a> {
    pub webhooks: &'a [Webhook<'a>],
    pub probes: &'a Probes,
    /// The rejections of the steps' dry runs.
    pub rejections: Vec<&'a Rejection>,
    /// The run stores the record even if it is exempted from nothing.
    pub writes_record: bool,
    pub inputs: &'a Inputs<'a>,
}

/// Plans the run's exemptions, and gives the steps of the app's webhook configurations their places.
pub(crate) fn plan(steps: &mut [Step], findings: &Findings, warnings: &mut Vec<Diagnostic>) -> Vec<Exemption> {
    let Findings { webhooks, inputs, .. } = *findings;
    // The run that the canary is a part of has made its exemptions, and ends them.
    let is_canary_step = inputs.desired.additions.canary_step.is_some();
    let mut exemptions = BTreeMap::new();
    let mut down = Vec::new();
    for webhook in webhooks.iter().filter(|webhook| webhook.is_registered) {
        let id = &webhook.configuration;
        let Some(live) = inputs.live(id) else { continue };
        let is_adopted = steps.iter().any(|step| step.id == *id && step.action == Action::Adopt);
        if !inputs.owns(id, live) && !is_adopted {
            continue;
        }
        let need = if is_canary_step { None } else { findings.need_of(webhook, steps) };
        if need.is_none() && !has_exemption(webhook.entry) {
            continue;
        }
        down.push(webhook);
        let exemption = exemptions.entry(id).or_insert_with(|| Exemption {
            configuration: live.clone(),
            webhooks: BTreeSet::new(),
            keys: BTreeSet::new(),
            probes: Vec::new(),
            workloads: Vec::new(),
            stalled: Vec::new(),
        });
        if let Some(need) = need {
            warnings.push(need.warning(webhook));
            findings.add(exemption, webhook, need, steps);
        }
    }
    order::adjust(steps, webhooks, &down, inputs);
    if is_canary_step {
        return Vec::new();
    }
    for step in steps.iter_mut().filter(|step| step.action == Action::Unchanged) {
        if exemptions.contains_key(&step.id) {
            step.action = Action::Update;
            step.notes.push("has an exemption until this run ends, and is otherwise unchanged".into());
        }
    }
    exemptions.into_values().collect()
}

/// Why one webhook gets an exemption, and from what.
struct Need {
    /// The words that follow the webhook's name.
    trouble: &'static str,
    subjects: Vec<Subject>,
}

impl Need {
    fn warning(&self, webhook: &Webhook) -> Diagnostic {
        let text = format!("the app's webhook {} of {} {}", webhook.name(), webhook.configuration, self.trouble);
        Diagnostic::warning(text)
            .note("until the run ends, it is not asked about the app's record or what could mend it")
    }
}

impl Findings<'_> {
    fn need_of(&self, webhook: &Webhook, steps: &[Step]) -> Option<Need> {
        let behind = || steps.iter().filter(|step| webhook.workloads.contains(&step.id));
        let trouble = if webhook.fails_closed() && self.is_down(webhook) {
            "is down"
        } else if webhook.fails_closed() && behind().next().is_some() && behind().all(stops_all_pods) {
            "will be down while its pods are replaced"
        } else {
            return self.need_after_denial(webhook);
        };

        // The webhook may be asked about more once this plan has changed it.
        let is_same = |other: &&Webhook| other.configuration == webhook.configuration && other.name() == webhook.name();
        let is_intercepted = |it: &Subject| self.webhooks.iter().filter(is_same).any(|form| form.may_intercept(it));
        let mut subjects = on_the_way_to(&self.menders(webhook, steps), steps, self.inputs);
        subjects.extend(self.of_earlier_canary(steps));
        subjects.retain(is_intercepted);
        if self.writes_record || !subjects.is_empty() {
            subjects.extend(Subject::of_record(self.inputs).into_iter().filter(is_intercepted));
        }
        let is_changed = steps.iter().any(|step| step.id == webhook.configuration && changes_webhooks(step));
        (!subjects.is_empty() || (is_changed && self.is_down(webhook))).then_some(Need { trouble, subjects })
    }

    /// The need that arises if the webhook answers, and refuses the app's record.
    fn need_after_denial(&self, webhook: &Webhook) -> Option<Need> {
        let mut failed = self.probes.failed.iter();
        let is_denied = failed.any(|probe| probe.is_of_record() && probe.rejection.is_denial_by(webhook.name()));
        let need = Need { trouble: "refuses the app's record", subjects: Subject::of_record(self.inputs) };
        (is_denied && self.writes_record).then_some(need)
    }

    fn is_down(&self, webhook: &Webhook) -> bool {
        let workloads = || webhook.workloads.iter().filter_map(|id| self.inputs.live(id));
        let of_pods: Vec<_> = workloads().filter_map(creation_failure).map(Rejection::quoted).collect();
        let of_probes = self.probes.failed.iter().map(|probe| &probe.rejection);
        let mut rejections = self.rejections.iter().copied().chain(of_probes).chain(&of_pods);
        // A rejection names only the first webhook that has failed.
        let alike: Vec<_> = self.webhooks.iter().filter(|it| it.is_registered && it.has_server_of(webhook)).collect();
        let has_no_pod = |workload| PodCounts::of(workload).is_some_and(|pods| pods.ready == 0);
        rejections.any(|rejection| alike.iter().any(|other| rejection.is_failed_call_to(other.name())))
            || (!webhook.workloads.is_empty() && workloads().all(has_no_pod))
    }

    /// The steps that could bring the webhook up. Once an app is being removed, none will, and all are needed.
    fn menders<'s>(&self, webhook: &Webhook, steps: &'s [Step]) -> Vec<&'s Step> {
        if self.inputs.request.goal != Goal::Apply {
            return steps.iter().filter(|step| step.is_change()).collect();
        }
        // The configuration may be written only after the pods of another of its webhooks.
        let is_related = |other: &&Webhook| {
            other.configuration == webhook.configuration && (!other.is_registered || other.name() == webhook.name())
        };
        let may_mend = |step: &Step| self.webhooks.iter().filter(is_related).any(|it| it.may_depend_on(step));
        steps.iter().filter(|step| step.phase != Phase::Prune && is_outstanding(step) && may_mend(step)).collect()
    }

    /// What is written to withdraw a canary that this plan supersedes, which precedes all of its steps.
    fn of_earlier_canary(&self, steps: &[Step]) -> Vec<Subject> {
        let Inputs { desired, snapshot, .. } = *self.inputs;
        let Some(run) = snapshot.record.canary_under_way().filter(|_| !desired.additions.is_resumed) else {
            return Vec::new();
        };
        let is_moved = |id: &ObjectId| {
            run.progress.tracks.iter().any(|track| track.deployment == *id || track.autoscaler_id() == Some(id))
                || desired.canaries().iter().any(|canary| canary.route_id() == Some(id))
        };
        let moved = steps.iter().filter(|step| is_moved(&step.id) || step.live.as_ref().is_some_and(is_temporary));
        moved.flat_map(|step| Subject::of_step(step, self.inputs)).collect()
    }

    fn add(&self, exemption: &mut Exemption, webhook: &Webhook, need: Need, steps: &[Step]) {
        exemption.webhooks.insert(webhook.name().into());
        exemption.keys.extend(need.subjects.iter().map(Subject::key));
        for probe in &self.probes.failed {
            let is_lifted = probe.is_of_record() || probe.rejection.is_failed_call_to(webhook.name());
            if is_lifted && probe.rejection.names_webhook(webhook.name()) {
                exemption.probes.push(probe.dry_run.clone());
            }
        }
        for step in steps.iter().filter(|step| step.lasting_body().is_some()) {
            let is_exempt = || Subject::of_step(step, self.inputs).iter().any(|it| exemption.keys.contains(&it.key()));
            let is_stalled = !step.is_change() && step.live.as_ref().is_some_and(lacks_pods);
            if (is_stalled || webhook.workloads.contains(&step.id))
                && !exemption.workloads.contains(&step.id)
                && is_exempt()
            {
                exemption.workloads.push(step.id.clone());
                exemption.stalled.extend(is_stalled.then(|| step.id.clone()));
            }
        }
    }
}
