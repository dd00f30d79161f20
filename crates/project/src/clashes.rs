//! What no one unit's plan can see: that it is at odds with another's.

use std::collections::HashMap;

use windlass_manifest::{Diagnostic, ObjectId};

use crate::file::same_place;
use crate::{Fate, Prepared, Project, Unit};

/// Two contexts may lead to one cluster.
pub(crate) fn refuse_same_places(project: &Project, prepared: &mut [Result<Prepared, Fate>]) {
    let mut places = HashMap::new();
    for (unit, result) in project.units.iter().zip(prepared) {
        let place = result.as_ref().ok().map(|it| (it.cluster.server().to_owned(), it.app.clone()));
        if let Some(first) = place.and_then(|place| places.insert(place, unit)) {
            *result = Err(Fate::Refused(same_place(first, unit).into()));
        }
    }
}

/// Neither app has the object yet, or --take-over was given, so neither plan alone has seen the other's claim.
pub(crate) fn refuse_shared_objects(project: &Project, fates: &mut [Fate]) {
    let mut owners: HashMap<(String, ObjectId), &Unit> = HashMap::new();
    let mut originals = HashMap::new();
    for (unit, fate) in project.units.iter().zip(fates) {
        let Fate::Ready(ready) = fate else { continue };
        let (Prepared { cluster, app, manifests, .. }, mut problems) = (&ready.prepared, Vec::new());
        let mirrors = manifests.project_context.iter().flat_map(|it| &it.mirrors);
        let mirrors: HashMap<_, _> = mirrors.map(|mirror| (mirror.copy_id(app), mirror)).collect();
        for step in ready.planned.plan.steps().filter(|step| step.lasting_body().is_some()) {
            let place = (cluster.server().to_owned(), step.id.clone());
            let original = mirrors.get(&step.id).map(|mirror| (mirror.cluster.server.clone(), mirror.id.clone()));
            if original.as_ref().is_some_and(|(_, id)| *id == step.id) && !step.is_change() {
                continue;
            }
            let is_same_mirror = *originals.entry(place.clone()).or_insert(original.clone()) == original;
            if let Some(first) = owners.insert(place, unit).filter(|_| original.is_none() || !is_same_mirror) {
                let problem = Diagnostic::error(format!("{:#} belongs to both {first} and {unit}", step.id));
                problems.push(problem.at(step.position()).hint("remove it from one of the two"));
            }
        }
        if !problems.is_empty() {
            *fate = Fate::Refused(problems);
        }
    }
}
