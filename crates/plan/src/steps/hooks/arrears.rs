//! Decides which hooks of a failed first install an upgrade has yet to run.

use crate::input::desired::Item;
use crate::input::directives::{Occasion, Phase, Trigger, is_deleted_after};
use crate::input::inputs::Inputs;
use crate::input::kinds::runs_to_completion;
use crate::record::install::UnfinishedInstall;
use crate::record::stored::hook_key;
use windlass_manifest::ObjectId;

/// What is left of an install that has written its objects, and has then failed.
pub(super) struct Arrears<'a> {
    install: &'a UnfinishedInstall,
    inputs: &'a Inputs<'a>,
    /// The phases in which a hook of the install has not succeeded.
    open_phases: Vec<Phase>,
}

impl<'a> Arrears<'a> {
    pub fn of(install: &'a UnfinishedInstall, inputs: &'a Inputs<'a>) -> Self {
        let mut arrears = Self { install, inputs, open_phases: Vec::new() };
        let is_open = |phase: &Phase| {
            inputs.desired.items.iter().any(|item| is_of_install(item, *phase) && !arrears.has_succeeded(item, *phase))
        };
        arrears.open_phases = [Phase::PreSync, Phase::PostSync].into_iter().filter(is_open).collect();
        arrears
    }

    /// Whether `item` is a hook of the install that has to run in `phase`: it has not succeeded, or it is gone and
    /// others need it.
    pub fn has(&self, item: &Item, phase: Phase) -> bool {
        let is_missed = || {
            let is_gone = self.inputs.live(&item.id).is_none_or(|live| live.is_terminating());
            let is_needed = self.open_phases.contains(&phase) || !is_deleted_after(&item.manifest, true);
            !runs_to_completion(&item.id) && !item.id.name.is_empty() && is_gone && is_needed
        };
        is_of_install(item, phase) && (!self.has_succeeded(item, phase) || is_missed())
    }

    /// Whether `item` is there for the post-install hooks that are still to run. The correction may be in it.
    pub fn is_in_use(&self, item: &Item) -> bool {
        self.open_phases.contains(&Phase::PostSync)
            && is_of_install(item, Phase::PostSync)
            && !runs_to_completion(&item.id)
            && !item.id.name.is_empty()
    }

    fn has_succeeded(&self, item: &Item, phase: Phase) -> bool {
        let mut keys = self.install.succeeded.iter();
        keys.any(|key| is_key_of(key, item, phase)) || (phase == Phase::PreSync && self.has_run_by_another_name(item))
    }

    /// Whether `item` is a Job or the like that takes the place of one which has succeeded and has left the manifests.
    /// Charts put the revision or the version into such names, and all pre-install hooks of the install have run.
    fn has_run_by_another_name(&self, item: &Item) -> bool {
        let of_its_kind = hook_key(Phase::PreSync, &ObjectId { name: Default::default(), ..item.id.clone() });
        let has_left = |key: &str| !self.inputs.desired.items.iter().any(|other| is_key_of(key, other, Phase::PreSync));
        runs_to_completion(&item.id)
            && self.install.succeeded.iter().any(|key| key.starts_with(&of_its_kind) && has_left(key))
    }
}

fn is_of_install(item: &Item, phase: Phase) -> bool {
    item.role.triggers().contains(&Trigger { phase, occasion: Occasion::Install })
}

/// Whether the record's `key` is that of `item` in `phase`, in whichever revision.
fn is_key_of(key: &str, item: &Item, phase: Phase) -> bool {
    let Some(name) = key.strip_prefix(&hook_key(phase, &ObjectId { name: Default::default(), ..item.id.clone() }))
    else {
        return false;
    };
    if !item.id.name.is_empty() {
        return item.id.name == name;
    }
    super::is_generated_from(name, item.manifest.metadata("generateName").unwrap_or_default(), phase)
}
