//! Sees that no two units share a record, or a name and a target.

use std::collections::{HashMap, HashSet};

use windlass_manifest::Diagnostic;

use crate::{Clusters, Unit};

/// Whether a target is the cluster of this name, or one of those that [`tell_apart`] makes on it.
pub(super) fn is_target_on(target: &str, cluster: &str) -> bool {
    target.strip_prefix(cluster).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Gives a problem to included units that would share a record. Namesakes get their namespace into their target.
pub(super) fn tell_apart(units: &mut [Unit], clusters: &Clusters) {
    let mut by_record: HashMap<_, Vec<usize>> = HashMap::new();
    let mut by_name: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, unit) in units.iter().enumerate() {
        by_name.entry((unit.app.clone(), unit.target.clone())).or_default().push(index);
        // A set has no record. It is a unit only where it has something to report.
        if !unit.included.as_ref().is_some_and(|app| app.from.is_set()) {
            let context = unit.context.as_deref().or(clusters.given_context()).map(str::to_owned);
            by_record.entry((unit.app.clone(), context, unit.namespace.clone())).or_default().push(index);
        }
    }
    for sharing in by_record.into_values().filter(|indexes| indexes.len() > 1) {
        for &index in &sharing {
            let other =
                sharing.iter().find(|other| **other != index).map(|other| shared_record(&units[index], &units[*other]));
            if units[index].included.is_some() && !units[index].is_suspended() {
                units[index].problems.extend(other);
            }
        }
    }
    for namesakes in by_name.into_values().filter(|indexes| indexes.len() > 1) {
        let mut taken = HashSet::new();
        for index in namesakes {
            let unit = &mut units[index];
            if unit.included.is_none() {
                continue;
            }
            let place = Vec::from_iter([&unit.target, &unit.namespace].into_iter().flatten().cloned()).join(".");
            let numbered = (2..).map(|number| format!("{place}.{number}"));
            unit.target = [place.clone()].into_iter().chain(numbered).find(|target| taken.insert(target.clone()));
        }
    }
}

fn shared_record(unit: &Unit, other: &Unit) -> Diagnostic {
    let name = other.included.as_ref().map_or_else(|| format!("the app {other}"), |app| app.from.to_string());
    let problem = Diagnostic::error(format!("{name} is the app {} in the same cluster and namespace too", unit.app));
    let problem =
        problem.at(unit.position).hint("they would undo each other; rename one, or give it another namespace");
    match other.position {
        Some(position) => problem.note(format!("that is at {position}")),
        None => problem,
    }
}
