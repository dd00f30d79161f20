//! Renders only the units that have changed since a commit, and those that their change affects.
//!
//! The others stay in the project, so the checks across apps see them, but they get no plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream};
use tokio::time::Instant;
use windlass_manifest::Diagnostic;
use windlass_plan::Options;
use windlass_project::{Baseline, Choice, Prepared, checks};

use super::UnitPlan;
use super::project::{AT_ONCE, Rendering};
use crate::{Deployer, ProjectDocument, Scheduler, Since};

/// The plans of the units that need no turn: they have nothing to do, and pass no wait on to one that has.
pub(super) fn without_a_turn(scheduler: &Scheduler, renderings: &[Rendering]) -> Vec<Option<UnitPlan>> {
    let mut plans: Vec<_> = renderings.iter().map(|_| Some(UnitPlan::LeftOut)).collect();
    // Most waits are for earlier units, so going backwards finds most of them marked already.
    for (index, rendering) in renderings.iter().enumerate().rev() {
        if !matches!(rendering, Ok(None)) && plans[index].take().is_some() {
            scheduler.ancestors(index).into_iter().for_each(|at| plans[at] = None);
        }
    }
    plans
}

impl Deployer {
    /// Returns the rendering of each unit, and whether it was chosen.
    pub(super) async fn render_changed(
        &self,
        baseline: &Arc<Baseline>,
        given: Options,
    ) -> Result<(Vec<Rendering>, Vec<bool>), Diagnostic> {
        let (deployer, baseline) = (self.clone(), baseline.clone());
        let scout = move || baseline.choose(deployer.preparer(), &deployer.shared.declarations);
        let scouted = tokio::task::spawn_blocking(scout).await;
        let mut choices =
            scouted.map_err(|why| Diagnostic::error(format!("a render has ended abnormally: {why}")))??;
        Choice::spread(self.project(), &mut choices);

        let mut renderings: Vec<Rendering> = vec![Ok(None); choices.len()];
        let mut was_chosen = vec![false; choices.len()];
        loop {
            let is_chosen: Vec<_> = choices.iter().map(|choice| choice.is_chosen()).collect();
            if is_chosen == was_chosen {
                return Ok((renderings, is_chosen));
            }
            let rounds = self.rounds(&is_chosen, &was_chosen);
            for round in rounds.values() {
                self.render_round(round, given, &mut renderings).await;
            }
            was_chosen = is_chosen;
            let may_differ = rounds.values().flatten().filter(|index| choices[**index] != Choice::Harmless);
            let changed: Vec<&Prepared> =
                may_differ.filter_map(|index| renderings[*index].as_ref().ok()?.as_deref()).collect();
            checks::choose_affected(&self.shared.declarations, self.preparer(), &changed, &mut choices).boxed().await;
        }
    }

    /// The units that are newly chosen, and the chosen ones behind those. Each is in a later round than all it waits for.
    fn rounds(&self, is_chosen: &[bool], was_chosen: &[bool]) -> BTreeMap<usize, Vec<usize>> {
        let mut rounds: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        // The first round in which a unit that waits for each can be rendered. It is 0 behind nothing new.
        let mut free_from = vec![0; is_chosen.len()];
        for (index, unit) in self.project().units.iter().enumerate() {
            let round = unit.after.iter().map(|at| free_from[*at]).max().unwrap_or(0);
            let is_due = is_chosen[index] && (round > 0 || !was_chosen[index]);
            if is_due {
                rounds.entry(round).or_default().push(index);
            }
            free_from[index] = round + usize::from(is_due);
        }
        rounds
    }

    async fn render_round(&self, round: &[usize], given: Options, renderings: &mut [Rendering]) {
        let began = Instant::now();
        let mut renders = Vec::new();
        for &index in round {
            let ancestors = self.project().ancestors(index).into_iter();
            let earlier = ancestors.filter_map(|at| renderings[at].as_ref().ok()?.clone()).collect();
            renders
                .push(self.render_after(index, earlier, given, began).map(move |rendering| (index, rendering)).boxed());
        }
        for (index, rendering) in stream::iter(renders).buffer_unordered(AT_ONCE).collect::<Vec<_>>().await {
            renderings[index] = rendering;
        }
    }

    /// Makes the document say what it is limited to. Like any narrowed plan, it is then applied to its own apps alone.
    pub(super) fn limit(&self, document: &mut ProjectDocument, baseline: &Baseline, is_chosen: &[bool]) {
        let units = || self.project().units.iter().zip(is_chosen);
        document.narrowed = true;
        document.held =
            units().filter(|(_, is_chosen)| **is_chosen).filter_map(|(unit, _)| super::project::held(unit)).collect();
        document.since = Some(Since {
            reference: baseline.reference.clone(),
            commit: baseline.commit().into(),
            left_out: units().filter(|(_, is_chosen)| !**is_chosen).count(),
        });
    }
}
