//! Items that somebody added, or edited into another key, and that the server would refuse beside ours.

use std::collections::HashSet;

use windlass_manifest::{Map, Node, Segment, Text};

use super::Siblings;
use crate::keys::{Keyed, id_of, segment_of};
use crate::stored::is_zero;
use crate::{ListType, Repair, RepairKind, Schema};

const CONTAINERS: [&str; 2] = ["containers", "initContainers"];

pub fn repair(fields: &mut Siblings) -> Vec<Repair> {
    let mut removed = Vec::new();
    for (name, desired) in fields.desired.iter() {
        if let Some(desired) = desired.as_list()
            && !unique_fields(&fields.schema.field(name)).is_empty()
        {
            removed.extend(reassigned_fields(fields, name, desired));
            removed.extend(items_with_our_values(fields, name, desired));
        }
    }
    if CONTAINERS.iter().chain(&["volumes"]).all(|name| fields.schema.has_field(name)) {
        removed.extend(containers_of_the_same_name(fields));
        removed.extend(mounts_of_removed_volumes(fields));
    }
    if fields.schema.type_name() == "ConfigMap" {
        removed.extend(keys_in_both_maps(fields));
    }
    removed.into_iter().map(|steps| fields.repair(RepairKind::Clash, steps)).collect()
}

/// The steps from the map under repair to something removed from it.
type Steps = Vec<Segment>;

fn items<'a>(map: &'a Map, name: &str) -> &'a [Node] {
    map.get(name).and_then(Node::as_list).unwrap_or_default()
}

/// Removes the items of the list `name` that `clashes` picks and `desired` does not declare.
fn remove_items(
    holder: &mut Map,
    schema: &Schema,
    name: &str,
    desired: &[Node],
    clashes: impl Fn(&Node) -> bool,
) -> Vec<Steps> {
    let schema = schema.field(name);
    if schema.list_type() == ListType::Atomic || !items(holder, name).iter().any(&clashes) {
        return Vec::new();
    }
    let declared = Keyed::new(&schema, desired);
    let goes = |item: &Node| clashes(item) && !declared.contains(&id_of(&schema, item));
    let (gone, kept): (Vec<Node>, Vec<Node>) = items(holder, name).iter().cloned().partition(goes);
    if kept.is_empty() && schema.is_native() {
        holder.remove(name);
    } else {
        holder.insert(name, kept);
    }
    let steps = |(index, item)| vec![Segment::Field(name.into()), segment_of(&schema, item, index)];
    gone.iter().enumerate().map(steps).collect()
}

/// Besides the key, the groups of fields that no two items may share. An item without the first has no part in it.
fn unique_fields(list: &Schema) -> &'static [&'static [&'static str]] {
    let ListType::Map(keys) = list.list_type() else { return &[] };
    let has = |name| list.items().has_field(name);
    match keys.first().map_or("", Text::as_str) {
        "port" => &[&["name"], &["nodePort", "protocol"]],
        "containerPort" => &[&["name"], &["hostPort", "protocol", "hostIP"]],
        "devicePath" => &[&["name"]],
        "name" if has("port") && has("hostname") && has("allowedRoutes") => &[&["port", "protocol", "hostname"]],
        _ => &[],
    }
}

/// The values that an item has for one group of unique fields, led by the name of the group's first field.
type Claim = (&'static str, Vec<Option<String>>);

fn claims(list: &Schema, item: &Node) -> Vec<Claim> {
    let value = |field: &&str| match item.get(field) {
        Some(value) if is_zero(value) => None,
        Some(value) => Some(value.to_json()),
        None => list.items().field(field).default_value().map(Node::to_json),
    };
    let claim = |group: &&'static [&str]| {
        let first = group.first().filter(|first| value(first).is_some())?;
        Some((*first, group.iter().map(value).collect()))
    };
    unique_fields(list).iter().filter_map(claim).collect()
}

/// Takes from our own items what somebody else gave them, and the manifest now gives to another item.
fn reassigned_fields(fields: &mut Siblings, name: &str, desired: &[Node]) -> Vec<Steps> {
    let schema = fields.schema.field(name);
    let taken: HashSet<_> = desired.iter().flat_map(|item| claims(&schema, item)).collect();
    let declared = Keyed::new(&schema, desired);
    let repeated = declared.repeated();
    let mut removed = Vec::new();
    let merged = fields.merged.get_mut(name).and_then(Node::as_list_mut);
    for (index, item) in merged.into_iter().flat_map(|items| items.make_mut()).enumerate() {
        let id = id_of(&schema, item);
        // Items that share a key have nothing but what the manifest gives them.
        let Some(wanted) = declared.get(&id).filter(|_| !repeated.contains(id.as_str())) else { continue };
        for (field, _) in claims(&schema, item).into_iter().filter(|claim| taken.contains(claim)) {
            if wanted.get(field).is_none() && item.remove_at(&[field]).is_some() {
                let step = segment_of(&schema, item, index);
                removed.push(vec![Segment::Field(name.into()), step, Segment::Field(field.into())]);
            }
        }
    }
    removed
}

fn items_with_our_values(fields: &mut Siblings, name: &str, desired: &[Node]) -> Vec<Steps> {
    let schema = fields.schema.field(name);
    let declared = Keyed::new(&schema, desired);
    let ours = || items(fields.merged, name).iter().filter(|item| declared.contains(&id_of(&schema, item)));
    let taken: HashSet<_> = ours().flat_map(|item| claims(&schema, item)).collect();
    // A Service's only port may go without a name, but none of several.
    let is_unnamed = |port: &Node| schema.items().type_name() == "ServicePort" && port.get("name").is_none_or(is_zero);
    let stands_alone = ours().any(is_unnamed);
    let clashes = |item: &Node| {
        stands_alone
            || (is_unnamed(item) && !desired.is_empty())
            || claims(&schema, item).iter().any(|claim| taken.contains(claim))
    };
    remove_items(fields.merged, fields.schema, name, desired, clashes)
}

fn names<'a>(items: impl IntoIterator<Item = &'a Node>) -> HashSet<Text> {
    items.into_iter().filter_map(|item| item.str_at(&["name"])).map(Text::from).collect()
}

fn is_among(item: &Node, names: &HashSet<Text>) -> bool {
    item.str_at(&["name"]).is_some_and(|name| names.contains(name))
}

/// A container that somebody added as a sidecar, and the manifest now has as an init container, or the reverse.
fn containers_of_the_same_name(pod: &mut Siblings) -> Vec<Steps> {
    let declared = names(CONTAINERS.iter().flat_map(|list| items(pod.desired, list)));
    let remove =
        |list| remove_items(pod.merged, pod.schema, list, items(pod.desired, list), |c| is_among(c, &declared));
    CONTAINERS.into_iter().flat_map(remove).collect()
}

fn mounts_of_removed_volumes(pod: &mut Siblings) -> Vec<Steps> {
    let gone = &names(items(pod.live, "volumes")) - &names(items(pod.merged, "volumes"));
    let mut removed = Vec::new();
    if gone.is_empty() {
        return removed;
    }
    for list in CONTAINERS {
        let schema = pod.schema.field(list);
        let declared = Keyed::new(&schema, items(pod.desired, list));
        let Some(containers) = pod.merged.get_mut(list).and_then(Node::as_list_mut) else { continue };
        for (index, container) in containers.make_mut().iter_mut().enumerate() {
            let desired = declared.get(&id_of(&schema, container));
            let to_container = [Segment::Field(list.into()), segment_of(&schema, container, index)];
            let Some(container) = container.as_map_mut() else { continue };
            for uses in ["volumeMounts", "volumeDevices"] {
                let desired = desired.map_or(&[][..], |container| container.items_at(&[uses]));
                let mounts = remove_items(container, &schema.items(), uses, desired, |mount| is_among(mount, &gone));
                removed.extend(mounts.into_iter().map(|steps| [&to_container, &steps[..]].concat()));
            }
        }
    }
    removed
}

/// A ConfigMap's key is either in `data` or in `binaryData`.
fn keys_in_both_maps(config: &mut Siblings) -> Vec<Steps> {
    let mut removed = Vec::new();
    for (ours, theirs) in [("data", "binaryData"), ("binaryData", "data")] {
        let is_declared = |map, key: &str| config.desired.get(map).and_then(|entries| entries.get(key)).is_some();
        let Some(entries) = config.merged.get_mut(theirs).and_then(Node::as_map_mut) else { continue };
        let before = removed.len();
        entries.retain(|key, _| {
            let goes = is_declared(ours, key) && !is_declared(theirs, key);
            if goes {
                removed.push(vec![Segment::Field(theirs.into()), Segment::Field(key.into())]);
            }
            !goes
        });
        if entries.is_empty() && removed.len() > before {
            config.merged.remove(theirs);
        }
    }
    removed
}
