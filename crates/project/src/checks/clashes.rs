//! Refuses a unit that is at odds with another. Of two that clash, the later one in the project's order is refused.

use std::collections::HashMap;

use windlass_manifest::Diagnostic;
use windlass_plan::{App, Plan, Step};

use super::Declarations;
use super::declarations::{Declaration, MirrorSource, Patience};
use crate::model::same_place;
use crate::{Location, Prepared, Preparer};

/// Refuses a unit that goes where an earlier target of its app goes, as when two contexts lead to one cluster.
pub fn refuse_same_place(preparer: Preparer<'_>, index: usize, location: &Location) -> Result<(), Diagnostic> {
    let unit = &preparer.project.units[index];
    for other in preparer.project.units[..index].iter().filter(|other| other.app == unit.app) {
        let Some(endpoint) = preparer.clusters.endpoint(other) else { continue };
        let app = preparer.clusters.app_of(other, &endpoint.default_namespace);
        if endpoint.server == location.cluster.server() && app.as_ref() == Ok(&location.app) {
            return Err(same_place(other, unit));
        }
    }
    Ok(())
}

/// Refuses a plan that would give its app an object which another unit of the run declares.
///
/// The planner refuses an object that another app has already. This check is for when neither has it yet, or when
/// `--take-over` was given.
pub async fn refuse_shared_objects(
    declarations: &Declarations,
    preparer: Preparer<'_>,
    index: usize,
    prepared: &Prepared,
    plan: &Plan,
) -> Result<(), Vec<Diagnostic>> {
    let Location { cluster, app } = &prepared.location;
    let mirrors: HashMap<_, _> = prepared.mirrors().iter().map(|mirror| (mirror.copy_id(app), mirror)).collect();
    let is_claim = |step: &&Step| match mirrors.get(&step.id) {
        // A mirror that is its own original is never written.
        Some(mirror) => mirror.id != step.id || step.is_change(),
        None => owner_of(step).as_ref() != Some(app),
    };
    let claims: Vec<_> = plan.steps().filter(|step| step.lasting_body().is_some()).filter(is_claim).collect();
    if claims.is_empty() || declarations.is_alone() {
        return Ok(());
    }

    // An object that is taken over may come from a later unit.
    let end = if plan.options.take_over { preparer.project.units.len() } else { index };
    let is_wanted = |other| other < end && other != index;
    let others = declarations.on_server(preparer, cluster.server(), is_wanted, Patience::Limited).await;
    let unit = &preparer.project.units[index];
    let mut problems = Vec::new();
    for step in claims {
        let source = mirrors.get(&step.id).map(|mirror| MirrorSource::of(mirror));
        let owner = owner_of(step);
        for other in &others {
            let Some(declaration) = &other.declaration else { continue };
            let goes_first = other.index < index || owner.as_ref() == Some(&declaration.app);
            if goes_first && declaration.app != *app && clashes(declaration, step, source.as_ref()) {
                let problem = Diagnostic::error(format!("{:#} belongs to both {} and {unit}", step.id, other.unit));
                problems.push(problem.at(step.position()).hint("remove it from one of the two"));
                break;
            }
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

fn owner_of(step: &Step) -> Option<App> {
    App::marked_on(step.live.as_ref()?)
}

/// Whether `other` declares the object of `step`. Two mirrors of one original do not clash.
fn clashes(other: &Declaration, step: &Step, source: Option<&MirrorSource>) -> bool {
    match other.mirrors.get(&step.id) {
        Some(theirs) => Some(theirs) != source,
        None => other.exclusive.contains(&step.id),
    }
}
