//! Moves the step of a webhook configuration to where the webhook is in nobody's way.

use windlass_manifest::ObjectId;

use super::subject::{Subject, on_the_way_to};
use super::webhook::{Webhook, is_configuration};
use crate::input::directives::Phase;
use crate::input::inputs::Inputs;
use crate::output::step::{Action, Step};

/// The workloads whose pods must exist before a step is written.
#[derive(Clone)]
pub struct PodsFirst {
    pub workloads: Vec<ObjectId>,
    /// The webhook is asked about the app's record or lock, which the run goes on writing. So they should be ready too.
    pub until_ready: bool,
}

/// Whether the step changes what its configuration registers.
pub(super) fn changes_webhooks(step: &Step) -> bool {
    matches!(step.action, Action::Create | Action::Replace | Action::Delete) || step.changes_field(&["webhooks"])
}

/// Orders the steps of the app's configurations. `down` are the registered webhooks that are in the run's way.
pub(crate) fn adjust(steps: &mut [Step], webhooks: &[Webhook], down: &[&Webhook], inputs: &Inputs) {
    for index in 0..steps.len() {
        let step = &steps[index];
        if !is_configuration(&step.id) || step.is_hook {
            continue;
        }
        let is_down = |name: &str| down.iter().any(|it| it.configuration == step.id && it.name() == name);
        let own: Vec<_> = webhooks.iter().filter(|it| it.configuration == step.id && it.fails_closed()).collect();
        let has_outage = down.iter().any(|webhook| webhook.configuration == step.id);
        // An exemption stays on its webhook through an update, so that one may be changed ahead of its pods.
        let coming: Vec<_> = own.iter().copied().filter(|it| !it.is_registered && !is_down(it.name())).collect();

        if step.action == Action::Release && has_outage {
            // Once it is released, no later run would take an exemption off it.
            steps[index].wave = removals(steps).map(|step| step.wave).min().unwrap_or(0).saturating_sub(1);
        } else if !changes_webhooks(step) {
            continue;
        } else if let Some(pods_first) = pods_first(&coming, steps, inputs) {
            register_after(steps, index, pods_first);
        } else if has_outage {
            put_first(steps, index, "since its webhook is in the way");
        } else if step.phase == Phase::Prune {
            // Removals go from the highest wave down, and within a wave a configuration precedes workloads.
            let is_part = |step: &&Step| own.iter().any(|it| it.has_unknown_pods || it.may_depend_on(step));
            let parts = removals(steps).filter(is_part);
            steps[index].wave = parts.map(|step| step.wave).fold(step.wave, i64::max);
        }
    }
}

fn removals(steps: &[Step]) -> impl Iterator<Item = &Step> {
    steps.iter().filter(|step| step.phase == Phase::Prune)
}

/// The workloads of those `webhooks` that could keep their own pods from ever being created.
fn pods_first(webhooks: &[&Webhook], steps: &[Step], inputs: &Inputs) -> Option<PodsFirst> {
    let mut first = PodsFirst { workloads: Vec::new(), until_ready: false };
    for webhook in webhooks {
        let is_behind = |step: &&Step| step.lasting_body().is_some() && webhook.workloads.contains(&step.id);
        let behind: Vec<_> = steps.iter().filter(is_behind).collect();
        let guards_record =
            Subject::of_record(&inputs.request.app).iter().any(|subject| webhook.may_intercept(subject));
        let mut subjects = on_the_way_to(&behind, steps).into_iter().flat_map(|step| Subject::of_step(step, inputs));
        if guards_record || subjects.any(|subject| webhook.may_intercept(&subject)) {
            first.workloads.extend(behind.iter().map(|step| step.id.clone()));
            first.until_ready |= guards_record;
        }
    }
    first.workloads.sort();
    first.workloads.dedup();
    (!first.workloads.is_empty()).then_some(first)
}

fn register_after(steps: &mut [Step], index: usize, pods_first: PodsFirst) {
    let behind = steps.iter().filter(|step| pods_first.workloads.contains(&step.id));
    let wave = behind.map(|step| step.wave).fold(steps[index].wave, i64::max);
    let names: Vec<_> = pods_first.workloads.iter().map(ToString::to_string).collect();
    let step = &mut steps[index];
    step.wave = wave;
    step.notes.push(format!("once the pods of {} are created", names.join(" and ")));
    step.needs.extend(pods_first.workloads.iter().cloned());
    step.pods_first = Some(pods_first);
}

pub(super) fn put_first(steps: &mut [Step], index: usize, why: &str) {
    let Some((phase, lowest)) = steps.iter().map(|step| (step.phase, step.wave)).min() else { return };
    let wave =
        if phase == Phase::Prune { removals(steps).map(|step| step.wave).fold(lowest, i64::max) } else { lowest };
    let step = &mut steps[index];
    (step.phase, step.wave) = (phase, wave);
    step.goes_first = true;
    step.notes.push(format!("goes first, {why}"));
}
