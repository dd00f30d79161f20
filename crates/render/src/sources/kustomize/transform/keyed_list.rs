//! Merges lists whose items have keys, in the order and with the losses that kustomize shows.
//!
//! With one key, the patch's items come first. With two in use, as for ports with a protocol, new items come
//! first and the others keep their order; and an item that leaves out the second key does not pair with one that
//! has it.

use std::collections::HashSet;

use windlass_manifest::{Diagnostic, Map, Node, Text};

use super::strategic_merge::{self, Directive};
use crate::sources::kustomize::schema::Shape;
use crate::sources::kustomize::{Build, Result, scalar};

/// The value of each key, empty where an item lacks it.
type Identity = Vec<Text>;

fn identity(item: &Node, keys: &[Text]) -> Identity {
    keys.iter().map(|key| scalar::text_or_empty(item.get(key))).collect()
}

/// Whether a merge without a patch leaves the list as it is, for sure.
pub fn is_regular(items: &[Node], keys: &[Text]) -> bool {
    let first_key = |item: &Node| scalar::text_or_empty(keys.first().map_or(Some(item), |key| item.get(key)));
    let mut seen: Vec<Text> = items.iter().map(first_key).collect();
    seen.sort_unstable();
    seen.first().is_none_or(|least| !least.is_empty()) && seen.windows(2).all(|pair| pair[0] != pair[1])
}

pub fn union(old: Vec<Node>, patch: &[&Node]) -> Vec<Node> {
    let mut seen = HashSet::new();
    patch
        .iter()
        .copied()
        .cloned()
        .chain(old)
        .filter(|item| !item.is_null() && seen.insert(scalar::text(item)))
        .collect()
}

/// Without an `old` list, the patch is merged with itself.
pub fn merge(
    build: &Build,
    old: Option<Vec<Node>>,
    patch: &[&Node],
    keys: &[Text],
    shape: &Shape,
) -> Result<Vec<Node>> {
    let is_fresh = old.is_none();
    let mut old = old.unwrap_or_else(|| patch.iter().copied().cloned().collect());
    if let Some(other) = patch.iter().copied().chain(&old).find(|item| !item.is_null() && item.as_map().is_none()) {
        return Err(scalar::unexpected(&format!("a map with `{}`", keys.join("` and `")), other));
    }
    let has_content = |item: &Node| item.as_map().is_some_and(|map| !map.is_empty());
    old.retain(has_content);
    let patch: Vec<&Node> = patch.iter().copied().filter(|item| has_content(item)).collect();
    let stated: Vec<Identity> = patch.iter().copied().chain(&old).map(|item| identity(item, keys)).collect();
    let in_use = keys_in_use(&stated, keys.len());
    let used = |all: &[Text]| -> Vec<Text> { in_use.iter().map(|index| all[*index].clone()).collect() };
    let keys = used(keys);
    let patch: Vec<(Identity, &Node)> = patch.into_iter().map(|item| (identity(item, &keys), item)).collect();
    let mut old: Vec<(Identity, Node)> = old.into_iter().map(|item| (identity(&item, &keys), item)).collect();
    let mut merged = Vec::new();
    for wanted in completed(&stated).iter().map(|id| used(id)) {
        let is_keyless = wanted.iter().all(Text::is_empty);
        let place = old.iter().position(|(id, _)| *id == wanted && !is_keyless);
        let change = patch.iter().find(|(id, _)| *id == wanted && !is_keyless).map(|(_, item)| *item);
        let base = if is_fresh { None } else { place.map(|place| old[place].1.clone()) };
        let replaces =
            change.map(strategic_merge::directive).transpose()? == Some(Directive::Replace) && base.is_some();
        match strategic_merge::value(build, base, change, shape)?
            .filter(|item| !item.as_map().is_some_and(Map::is_empty))
        {
            Some(item) => {
                match place {
                    Some(_) if replaces => {
                        build.warn(strategic_merge::ignored_replace(&item, "an item that is in the list"))
                    }
                    Some(place) => old[place].1 = item.clone(),
                    None => {}
                }
                merged.push((wanted, item));
            }
            None => {
                if is_fresh && let Some(place) = place {
                    old[place].1.remove_at(&["$patch"]);
                }
                old.retain(|(id, _)| !is_deleted_by(id, &wanted));
            }
        }
    }
    for (id, item) in old {
        settle(&mut merged, id, item);
    }
    warn_of_losses(build, &patch, &merged, &keys);
    Ok(merged.into_iter().map(|(_, item)| item).collect())
}

/// An item that leaves out a key cannot be deleted.
fn is_deleted_by(id: &Identity, deleted: &Identity) -> bool {
    id.iter().zip(deleted).all(|(own, gone)| !own.is_empty() && (gone.is_empty() || own == gone))
}

fn keys_in_use(stated: &[Identity], keys: usize) -> Vec<usize> {
    let used: Vec<usize> = (0..keys).filter(|index| stated.iter().any(|id| !id[*index].is_empty())).collect();
    if used.is_empty() { (0..keys).collect() } else { used }
}

/// Each identity once, its gaps filled from the others that it agrees with.
fn completed(all: &[Identity]) -> Vec<Identity> {
    let mut seen = HashSet::new();
    let completed = all.iter().map(|id| {
        let mut id = id.clone();
        if id.iter().any(Text::is_empty) {
            for other in all {
                let pairs = || id.iter().zip(other);
                if pairs().any(|(a, b)| a == b) && pairs().all(|(a, b)| a == b || a.is_empty() || b.is_empty()) {
                    id = pairs().map(|(own, other)| if own.is_empty() { other } else { own }.clone()).collect();
                }
            }
        }
        id
    });
    completed.filter(|id| seen.insert(id.clone())).collect()
}

/// Puts an item of the object's list into the result, over whatever has the keys that it has.
fn settle(merged: &mut Vec<(Identity, Node)>, id: Identity, item: Node) {
    let is_covered = |other: &Identity| id.iter().zip(other).all(|(own, other)| own.is_empty() || own == other);
    match merged.iter().position(|(other, _)| is_covered(other)) {
        Some(place) if matches!(&id[..], [only] if !only.is_empty()) => merged[place].1 = item,
        _ => {
            merged.retain(|(other, _)| !is_covered(other));
            merged.push((id, item));
        }
    }
}

fn warn_of_losses(build: &Build, patch: &[(Identity, &Node)], merged: &[(Identity, Node)], keys: &[Text]) {
    let keys = keys.join("` and `");
    for (id, item) in patch.iter().filter(|(_, item)| item.get("$patch").is_none()) {
        if !merged.iter().any(|(kept, _)| kept == id) {
            build.warn(
                Diagnostic::warning("this item of the patch is lost, as in kustomize")
                    .at(item.position)
                    .hint(format!("give `{keys}` in all items of this list, in the patch and in the object")),
            );
        }
    }
    for (_, item) in merged.iter().filter(|(id, _)| id.iter().all(Text::is_empty)) {
        build.warn(
            Diagnostic::warning(format!(
                "this item has no `{keys}`, so a patch drops the others of its list, as in kustomize"
            ))
            .at(item.position),
        );
    }
}
