//! Which Applications go first: by the sync waves of their documents, and by the steps of RollingSync.

use std::collections::BTreeMap;
use std::ops::Range;

use windlass_manifest::Object;

use super::Heritage;
use crate::walk::{Branch, with_descendants};

type Branches = [Branch<Heritage>];

/// A parent stands before its children, so each branch knows what it waits for by the time that it is reached.
pub fn link(branches: &mut Branches) {
    for index in 0..branches.len() {
        let before = branches[index].app.after.clone();
        let mut waves: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
        for &child in &branches[index].children {
            waves.entry(rank(branches, index, child)).or_default().push(child);
        }
        let own = own_waves(&branches[index].own);
        let mut previous = Vec::new();
        for (wave, children) in waves {
            let is_set = branches[index].app.from.is_set();
            let follows_parent = is_set || own.as_ref().is_none_or(|own| wave >= own.start);
            let first = if follows_parent { vec![index] } else { before.clone() };
            for &child in &children {
                branches[child].app.after = [&previous[..], &first].concat();
            }
            let all = with_descendants(branches, children, |_, _| true);
            let parent = &mut branches[index].app;
            if !follows_parent {
                parent.after.extend(&all);
            } else if own.as_ref().is_some_and(|own| wave < own.end) {
                // Argo CD applies these along with the parent's objects, which may get healthy only through them.
                parent.behaviour.no_wait = true;
            }
            // The Applications that no step selects hold nothing up.
            if !(is_set && wave == 0) {
                previous = all;
            }
        }
    }
}

/// The wave or the step of a child. The Applications of a set are no objects of a sync, so their waves do not count.
fn rank(branches: &Branches, parent: usize, child: usize) -> i64 {
    let child = &branches[child];
    if branches[parent].app.from.is_set() { child.app.step as i64 } else { wave(child.child.document()) }
}

/// A parent's own objects are one app, which goes where the first of them would. Namespaces are looked after anyway.
fn own_waves(objects: &[Object]) -> Option<Range<i64>> {
    let waves = || objects.iter().filter(|object| !object.is("", "Namespace")).map(wave);
    Some(waves().min()?..waves().max()?.saturating_add(1))
}

fn wave(object: &Object) -> i64 {
    let wave = object.at(&["metadata", "annotations", "argocd.argoproj.io/sync-wave"]);
    wave.and_then(|it| it.as_i64().or_else(|| it.as_str()?.trim().parse().ok())).unwrap_or(0)
}
