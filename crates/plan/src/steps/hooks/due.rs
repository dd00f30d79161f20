//! Decides which hooks a run has, and in which phases.

use std::collections::BTreeSet;

use super::arrears::Arrears;
use crate::input::desired::Item;
use crate::input::directives::{self, Occasion, Phase, Trigger};
use crate::input::inputs::Inputs;
use crate::input::kinds::{is_custom, runs_to_completion};
use crate::input::request::Goal;
use crate::record::stored::Record;

/// What kind of run this is, as far as its hooks care.
pub(super) struct Schedule<'a> {
    inputs: &'a Inputs<'a>,
    occasion: Occasion,
    is_deletion: bool,
    /// The run goes back to manifests whose hooks have completed, and no later revision has been completed since.
    only_undoes_a_failure: bool,
    /// Set if the run is an upgrade that follows an install which has failed.
    arrears: Option<Arrears<'a>>,
}

impl<'a> Schedule<'a> {
    /// `record` is the one that this run has opened.
    pub fn of(record: &'a Record, inputs: &'a Inputs<'a>) -> Self {
        let occasion = if inputs.request.is_rollback() {
            Occasion::Rollback
        } else if record.is_installed() && !record.owes_install_hooks && !record.is_resuming_install() {
            Occasion::Upgrade
        } else {
            Occasion::Install
        };
        let mut completed = record.last.iter().map(|last| &last.manifests).chain(&record.hooks_completed);
        let were_completed = completed.any(|manifests| manifests.matches(&inputs.snapshot.manifests));
        let unfinished = record.unfinished_install.as_ref();
        let makes_up = occasion == Occasion::Upgrade && inputs.request.goal == Goal::Apply;
        Self {
            inputs,
            arrears: unfinished.filter(|_| makes_up).map(|install| Arrears::of(install, inputs)),
            occasion,
            is_deletion: inputs.request.goal == Goal::Delete,
            only_undoes_a_failure: occasion == Occasion::Rollback && were_completed,
        }
    }

    /// The phases of this run in which `item` runs.
    pub fn phases(&self, item: &Item) -> BTreeSet<Phase> {
        let is_owed = |item: &Item, phase| self.arrears.as_ref().is_some_and(|arrears| arrears.has(item, phase));
        // One name has one hook in a phase. That of the install comes first, since an upgrade builds on it.
        let gives_way = |phase| {
            let is_rival = |other: &Item| other.id == item.id && other.role != item.role && is_owed(other, phase);
            self.arrears.is_some() && !item.id.name.is_empty() && self.inputs.desired.items.iter().any(is_rival)
        };
        let runs =
            |trigger: &&Trigger| is_owed(item, trigger.phase) || (self.is_due(**trigger) && !gives_way(trigger.phase));
        item.role.triggers().iter().filter(runs).map(|trigger| trigger.phase).collect()
    }

    fn is_due(&self, trigger: Trigger) -> bool {
        // Argo CD's hooks belong to a release, and the one that the run returns to has had them.
        let has_been_had =
            self.only_undoes_a_failure && trigger.occasion == Occasion::Any && trigger.phase != Phase::SyncFail;
        trigger.phase.is_of_deletion() == self.is_deletion && trigger.is_for(self.occasion) && !has_been_had
    }

    /// The phase in which the run sees that `item` is as its manifest says, although that hook is not due.
    ///
    /// A rollback does so for a hook that is only configuration. One that is missing comes back only if an install would
    /// have made it too.
    pub fn phase_to_restore(&self, item: &Item, exists: bool) -> Option<Phase> {
        if self.inputs.ordinary_item(&item.id).is_some() {
            return None;
        }
        if let Some(arrears) = &self.arrears {
            return arrears.is_in_use(item).then_some(Phase::PostSync);
        }
        if self.occasion != Occasion::Rollback || !is_configuration(item) {
            return None;
        }
        let triggers = || item.role.triggers().iter().filter(|trigger| trigger.phase.is_of_release());
        let first_phase = |occasion| triggers().filter(|it| it.is_for(occasion)).map(|it| it.phase).min();
        // No upgrade touches the hook of an install, unless it has made an ordinary object of it.
        let has_become_ordinary = self.inputs.entry(&item.id).is_some_and(|entry| !entry.hook);
        let of_install = first_phase(Occasion::Install);
        let phase = first_phase(Occasion::Upgrade).or(of_install.filter(|_| has_become_ordinary));
        phase.filter(|_| exists || of_install.is_some())
    }
}

/// Whether the hook does no work of its own, and stays after its run for others to use.
fn is_configuration(item: &Item) -> bool {
    // A custom object that is made anew for each release is taken to be a workflow.
    let does_work = runs_to_completion(&item.id) || (is_custom(&item.id) && super::is_made_anew(&item.manifest));
    !does_work && !item.id.name.is_empty() && !directives::is_deleted_after(&item.manifest, true)
}
