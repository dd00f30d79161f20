//! Which units wait for which, from `dependsOn` and the stages.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use windlass_formats::project::{App, Project};

use super::Unit;

/// The project's units, sorted by stage. Within a stage, each stands behind those that it waits for.
///
/// The project has no cycle, since reading it refuses one.
pub(super) fn units(project: &Project) -> Vec<Unit> {
    let mut units: Vec<Unit> = Vec::new();
    let mut ranges: HashMap<&str, Range<usize>> = HashMap::new();
    for app in dependencies_first(project).into_iter().map(|index| &project.apps[index]) {
        let first = units.len();
        let targets = Unit::all_of(project, app);
        for unit in &targets {
            let previous_stage = targets.iter().map(|other| other.stage).filter(|stage| *stage < unit.stage).max();
            let mut after = Vec::new();
            for (offset, other) in targets.iter().enumerate() {
                if Some(other.stage) == previous_stage {
                    after.push(first + offset);
                }
            }
            for dependency in app.depends_on.iter().filter_map(|name| ranges.get(name.as_str())) {
                after.extend(awaited_targets(unit, dependency.clone().collect(), &units));
            }
            let has_later_stage = targets.iter().any(|other| other.stage > unit.stage);
            let included_dependencies =
                app.depends_on.iter().filter(|name| !ranges.contains_key(name.as_str())).cloned().collect();
            units.push(Unit { after, has_later_stage, included_dependencies, ..unit.clone() });
        }
        ranges.insert(&app.name, first..units.len());
    }
    sorted(units)
}

/// Sorts units that may wait for any other, though not in a cycle.
pub(crate) fn sorted(mut units: Vec<Unit>) -> Vec<Unit> {
    let mut order = topological(&Vec::from_iter(units.iter().map(|unit| unit.after.clone())));
    // A unit moves into the stage of the latest one that it waits for.
    for &index in &order {
        let stated = units[index].stage;
        units[index].stated_stage.get_or_insert(stated);
        units[index].stage = units[index].after.iter().map(|at| units[*at].stage).fold(units[index].stage, i64::max);
    }
    order.sort_by_key(|index| units[*index].stage);
    let new_indexes: HashMap<usize, usize> = order.iter().copied().zip(0..).collect();
    let moved = |index: &usize| {
        let unit = std::mem::take(&mut units[*index]);
        let after: BTreeSet<_> = unit.after.iter().map(|at| new_indexes[at]).collect();
        Unit { after: after.into_iter().collect(), ..unit }
    };
    order.iter().map(moved).collect()
}

/// The indexes of the apps, each after its dependencies and otherwise in the order of the file.
fn dependencies_first(project: &Project) -> Vec<usize> {
    let indexes: HashMap<&str, usize> = project.apps.iter().map(|app| app.name.as_str()).zip(0..).collect();
    let waits_of = |app: &App| app.depends_on.iter().filter_map(|name| indexes.get(name.as_str()).copied()).collect();
    topological(&Vec::from_iter(project.apps.iter().map(|app| waits_of(app))))
}

/// The indexes of `waits`, each after those that it lists and otherwise in their order. There must be no cycle.
fn topological(waits: &[Vec<usize>]) -> Vec<usize> {
    let mut dependents = vec![Vec::new(); waits.len()];
    for (index, earlier) in waits.iter().enumerate() {
        for &at in earlier {
            dependents[at].push(index);
        }
    }
    let mut missing: Vec<_> = waits.iter().map(Vec::len).collect();
    let mut free: BTreeSet<_> = (0..missing.len()).filter(|index| missing[*index] == 0).collect();
    let mut order = Vec::new();
    while let Some(index) = free.pop_first() {
        order.push(index);
        for &dependent in &dependents[index] {
            missing[dependent] -= 1;
            if missing[dependent] == 0 {
                free.insert(dependent);
            }
        }
    }
    order
}

/// The targets of a dependency that `unit` waits for.
///
/// Only the targets in the unit's own context count, if there are any. A unit in stage 2 then waits for those in stages
/// 1 and 2. If the dependency begins in stage 3, the unit waits for that one.
pub(crate) fn awaited_targets(unit: &Unit, mut targets: Vec<usize>, units: &[Unit]) -> Vec<usize> {
    if targets.iter().any(|at| units[*at].context == unit.context) {
        targets.retain(|at| units[*at].context == unit.context);
    }
    let first_stage = targets.iter().map(|at| units[*at].stage).min().unwrap_or_default();
    targets.retain(|at| units[*at].stage <= first_stage.max(unit.stage));
    targets
}

/// The units at `chosen`, in that order. Each waits for the chosen ones that it waited for, even by way of others.
pub(super) fn select(units: &[Unit], chosen: &[usize]) -> Vec<Unit> {
    let new_indexes: HashMap<usize, usize> = chosen.iter().copied().zip(0..).collect();
    let mut waits: Vec<BTreeSet<usize>> = Vec::with_capacity(units.len());
    for unit in units {
        let mut own = BTreeSet::new();
        for at in &unit.after {
            match new_indexes.get(at) {
                Some(new_index) => own.extend([new_index]),
                None => own.extend(&waits[*at]),
            }
        }
        waits.push(own);
    }
    chosen.iter().map(|at| Unit { after: waits[*at].iter().copied().collect(), ..units[*at].clone() }).collect()
}

/// All units that the one at `index` waits for, directly or not.
pub(super) fn ancestors(units: &[Unit], index: usize) -> BTreeSet<usize> {
    let mut found = BTreeSet::new();
    let mut pending = vec![index];
    while let Some(next) = pending.pop() {
        for &at in &units[next].after {
            if found.insert(at) {
                pending.push(at);
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use windlass_manifest::FileName;
    use windlass_manifest::yaml::{self, Dialect};

    use super::*;

    fn project(apps: &str) -> Project {
        let apps = apps.replace("{app: ", "{source: ., name: ");
        let text = format!("{{apiVersion: windlass.dev/v1, kind: Project, apps: [{apps}]}}");
        Project::read(&yaml::parse(&text, FileName::new("p"), Dialect::Settings).unwrap()[0]).unwrap()
    }

    fn shown(units: &[Unit]) -> String {
        let show = |unit: &Unit| {
            let after: String = unit.after.iter().map(|at| format!("<{}", units[*at])).collect();
            format!("{}:{unit}{after}", unit.stage)
        };
        units.iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn units_wait_for_earlier_stages_and_for_the_dependencies_that_serve_them() {
        let staged = "targets: [{name: p, context: p, stage: 2}, {name: s, context: s}]";
        let one_cluster = "targets: [{name: s, namespace: s}, {name: p, namespace: p, stage: 2}]";
        let level = "targets: [{name: e, context: e}, {name: u, context: u}]";
        for (apps, want) in [
            ("{app: a, dependsOn: [b]}, {app: b}, {app: c}".into(), "1:b 1:a<b 1:c"),
            (format!("{{app: a, dependsOn: [b], {staged}}}, {{app: b}}"), "1:b 1:a/s<b 2:a/p<b<a/s"),
            (
                format!("{{app: a, dependsOn: [b], {staged}}}, {{app: b, {staged}}}"),
                "1:b/s 1:a/s<b/s 2:b/p<b/s 2:a/p<a/s<b/p",
            ),
            (
                format!("{{app: a, dependsOn: [b], {one_cluster}}}, {{app: b, {one_cluster}}}"),
                "1:b/s 1:a/s<b/s 2:b/p<b/s 2:a/p<b/s<a/s<b/p",
            ),
            (format!("{{app: a, dependsOn: [b], {level}}}, {{app: b, {level}}}"), "1:b/e 1:b/u 1:a/e<b/e 1:a/u<b/u"),
            (format!("{{app: a, dependsOn: [b]}}, {{app: b, {level}}}"), "1:b/e 1:b/u 1:a<b/e<b/u"),
            (format!("{{app: a, context: p, dependsOn: [b]}}, {{app: b, {staged}}}"), "1:b/s 2:b/p<b/s 2:a<b/p"),
        ] {
            assert_eq!(shown(&units(&project(&apps))), want, "{apps}");
        }
    }

    #[test]
    fn a_narrowed_run_keeps_the_order_across_what_it_leaves_out() {
        let units = units(&project("{app: a}, {app: b, dependsOn: [a]}, {app: c, dependsOn: [b]}"));
        assert_eq!(shown(&select(&units, &[0, 2])), "1:a 1:c<a");
        assert_eq!(ancestors(&units, 2), BTreeSet::from([0, 1]));
    }
}
