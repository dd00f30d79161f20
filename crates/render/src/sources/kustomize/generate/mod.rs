//! Generators, and how what they make meets the objects that are there already.

pub mod data;
mod hash;
pub mod helm;
pub mod slips;

use rayon::prelude::*;
use windlass_manifest::{Map, Node, Text, Value};

use super::fields::Word;
use super::layer::Context;
use super::resource::Resource;
use super::resources::Resources;
use super::{Result, scalar};
use data::Kind;
pub use hash::add_hashes;

/// A generated object and its `behavior`.
pub struct Generated {
    pub resource: Resource,
    pub behavior: Word,
}

/// Runs the generators that are fields of the kustomization.
pub fn run(context: &Context, resources: &mut Resources) -> Result<()> {
    let shared = context.fields.child("generatorOptions", data::OPTIONS)?;
    for (field, plugin, kind) in [
        ("configMapGenerator", "ConfigMapGenerator", Kind::ConfigMap),
        ("secretGenerator", "SecretGenerator", Kind::Secret),
    ] {
        let entries = context.fields.children(field, kind.fields())?;
        let generate = |entry| data::generate(context, kind, entry, shared.as_ref(), None);
        // Only the wait for sops is worth other threads.
        let all: Vec<_> = match context.build.loader.reader.sops.decrypts() {
            true => entries.par_iter().map(generate).collect(),
            false => entries.iter().map(generate).collect(),
        };
        for generated in all {
            let mut generated = generated?;
            generated.resource.history.origin = context.build.metadata.origin(|| context.origin(plugin));
            absorb(context, resources, generated)?;
        }
    }
    for mut generated in helm::of_kustomization(context)? {
        generated.resource.history.origin = context.build.metadata.origin(|| context.origin(helm::PLUGIN));
        absorb(context, resources, generated)?;
    }
    Ok(())
}

pub fn absorb(context: &Context, resources: &mut Resources, generated: Generated) -> Result<()> {
    let Generated { mut resource, behavior } = generated;
    context.build.limits.admit(&mut resource)?;
    let id = &resource.id;
    match (&resources.find_id(id)[..], &*behavior) {
        ([], "merge" | "replace") => Err(behavior
            .error(format!("there is no {id} to {}", behavior.text))
            .hint("it must come from `resources`, and have this name and namespace there or in its base")),
        ([], _) => resources.push(resource),
        ([index], "merge" | "replace") => resources.edit(*index, |old| {
            take_over(old, resource, &*behavior == "merge");
            old.refresh(&context.build.schemas);
            Ok(())
        }),
        ([_], _) => {
            Err(resource.error(format!("{id} is there already")).hint("add `behavior: merge` or `behavior: replace`"))
        }
        _ => Err(resource.error(format!("several objects are or were {id}"))),
    }
}

/// Replaces `old` with `new`. Only the old identity, labels and annotations stay, and in a merge the old data.
fn take_over(old: &mut Resource, mut new: Resource, merges_data: bool) {
    for field in ["labels", "annotations"] {
        underlay(&mut new.node, &old.node, &["metadata", field], scalar::text);
    }
    new.set_name(old.id.name.clone(), old.name_position());
    match old.node.at(&["metadata", "namespace"]) {
        Some(namespace) if !old.namespace().is_empty() => {
            new.node.set_at(&["metadata", "namespace"], namespace.clone())
        }
        _ => drop(new.node.remove_at(&["metadata", "namespace"])),
    }
    if merges_data {
        for field in ["data", "binaryData"] {
            underlay(&mut new.node, &old.node, &[field], |value| scalar::text_or_empty(Some(value)));
        }
    }
    old.node = new.node;
    old.history.needs_hash &= new.history.needs_hash;
    if !merges_data {
        old.history.origin = new.history.origin;
    }
}

/// Adds the entries that only `old` has at `path`, as strings.
fn underlay(new: &mut Node, old: &Node, path: &[&str], text: fn(&Node) -> Text) {
    let string = |value: &Node| match value.spelling.has_typed_key() {
        true => value.clone(),
        false => scalar::string(text(value), value.position),
    };
    let entries = old.entries_at(path).chain(new.entries_at(path));
    let map: Map = entries.map(|(key, value)| (key.clone(), string(value))).collect();
    if map.is_empty() {
        new.remove_at(path);
    } else {
        new.set_at(path, Node::new(Value::Map(map), new.position));
    }
}
