//! Decides which hooks a run has, and in which phases.

use std::collections::BTreeSet;

use crate::input::desired::Item;
use crate::input::directives::{self, Occasion, Phase, Trigger};
use crate::input::inputs::Inputs;
use crate::input::kinds::{is_custom, runs_to_completion};
use crate::input::request::Goal;
use crate::record::stored::Record;

/// What kind of run this is, as far as its hooks care.
#[derive(Clone, Copy)]
pub(super) struct Schedule {
    occasion: Occasion,
    is_deletion: bool,
    /// The run goes back to manifests whose hooks have completed, and no later revision has been completed since.
    only_undoes_a_failure: bool,
}

impl Schedule {
    /// `record` is the one that this run has opened.
    pub fn of(record: &Record, inputs: &Inputs) -> Self {
        let occasion = if inputs.request.is_rollback() {
            Occasion::Rollback
        } else if record.installed && !record.owes_install_hooks {
            Occasion::Upgrade
        } else {
            Occasion::Install
        };
        let mut completed = record.last.iter().map(|last| &last.manifests).chain(&record.hooks_completed);
        let were_completed = completed.any(|manifests| manifests.matches(&inputs.snapshot.manifests));
        Self {
            occasion,
            is_deletion: inputs.request.goal == Goal::Delete,
            only_undoes_a_failure: occasion == Occasion::Rollback && were_completed,
        }
    }

    /// The phases of this run in which `item` runs.
    pub fn phases(self, item: &Item) -> BTreeSet<Phase> {
        item.role.triggers().iter().filter(|trigger| self.is_due(**trigger)).map(|trigger| trigger.phase).collect()
    }

    fn is_due(self, trigger: Trigger) -> bool {
        // Argo CD's hooks belong to a release, and the one that the run returns to has had them.
        let has_been_had =
            self.only_undoes_a_failure && trigger.occasion == Occasion::Any && trigger.phase != Phase::SyncFail;
        trigger.phase.is_of_deletion() == self.is_deletion && trigger.is_for(self.occasion) && !has_been_had
    }

    /// The phase in which a rollback sees that `item` is as its manifest says, if that hook is only configuration.
    ///
    /// A hook that is missing comes back only if an install would have made it too.
    pub fn phase_to_restore(self, item: &Item, exists: bool) -> Option<Phase> {
        if self.occasion != Occasion::Rollback || !is_configuration(item) {
            return None;
        }
        let triggers = || item.role.triggers().iter().filter(|trigger| trigger.phase.is_of_release());
        let is_wanted = exists || triggers().any(|trigger| trigger.is_for(Occasion::Install));
        let of_upgrade = triggers().filter(|trigger| trigger.is_for(Occasion::Upgrade));
        of_upgrade.map(|trigger| trigger.phase).min().filter(|_| is_wanted)
    }
}

/// Whether the hook does no work of its own, and stays after its run for others to use.
fn is_configuration(item: &Item) -> bool {
    // A custom object that is made anew for each release is taken to be a workflow.
    let does_work = runs_to_completion(&item.id) || (is_custom(&item.id) && super::is_made_anew(&item.manifest));
    !does_work && !item.id.name.is_empty() && !directives::is_deleted_after(&item.manifest, true)
}
