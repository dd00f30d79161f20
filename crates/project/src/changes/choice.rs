//! The units that have to be rendered, as far as that is known.

use crate::Project;

/// What is known of one unit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Chosen,
    /// It is chosen for the documents among its files, and its own objects are the same.
    Harmless,
    /// Its own inputs are the same, and it has no chart that asks the cluster anything.
    Unchanged,
    /// Its own inputs are the same, but a chart may look up an object or an API that another app brings.
    Inquisitive,
}

impl Choice {
    pub(super) fn of_unchanged(asks_cluster: bool) -> Self {
        if asks_cluster { Self::Inquisitive } else { Self::Unchanged }
    }

    pub fn is_chosen(self) -> bool {
        matches!(self, Self::Chosen | Self::Harmless)
    }

    /// Chooses each unit that takes something from a cluster and waits for a chosen one of another app, which may write it.
    pub fn spread(project: &Project, choices: &mut [Self]) {
        let mut is_behind = vec![false; choices.len()];
        // Otherwise an edit of one target would choose all later stages of its app.
        let mut is_behind_another = vec![false; choices.len()];
        for (index, unit) in project.units.iter().enumerate() {
            for &at in &unit.after {
                let passes_on = choices[at] == Self::Chosen || is_behind[at];
                is_behind[index] |= passes_on;
                is_behind_another[index] |=
                    if project.units[at].app == unit.app { is_behind_another[at] } else { passes_on };
            }
            let is_open =
                choices[index] == Self::Inquisitive || (choices[index] == Self::Unchanged && unit.takes_objects());
            if is_behind_another[index] && is_open {
                choices[index] = Self::Chosen;
            }
        }
    }
}
