//! The ValueAddTransformer: sets a field, or adds a part to the path in it.

use windlass_manifest::Node;

use crate::sources::kustomize::config::{FieldSpec, Leaf};
use crate::sources::kustomize::fields::{Fields, Rules, Word};
use crate::sources::kustomize::layer::Context;
use crate::sources::kustomize::resource::Gvk;
use crate::sources::kustomize::resources::Resources;
use crate::sources::kustomize::selector::Selector;
use crate::sources::kustomize::{Result, scalar};

use super::names::Namespace;

pub fn apply(context: &Context, plugin: &Fields, resources: &mut Resources) -> Result<()> {
    let mut value = plugin.word("value")?;
    if value.is_empty() {
        value.text = context.root.real.file_name().unwrap_or_default().to_string_lossy().as_ref().into();
    }
    let file = plugin.word("targetFilePath")?;
    let document = match (file.is_empty(), plugin.list("targets")?.is_empty()) {
        (true, false) => plugin.node.clone(),
        (false, true) => context.build.loader.settings(context.root, &file)?,
        _ => return Err(plugin.error("this plugin needs either `targets` or `targetFilePath`, and not both")),
    };
    for target in Fields::new(&document, Rules::Plugin, "")?.children("targets", "")? {
        let selector = target.child("selector", "")?.as_ref().map(Selector::read).transpose()?.unwrap_or_default();
        let spec = FieldSpec::read(Gvk::default(), &target.word("fieldPath")?, true)?;
        let place = usize::try_from(target.integer("filePathPosition")?);
        let place = place.map_err(|_| target.error("`filePathPosition` cannot be negative"))?;
        let namespace = Namespace::new(value.clone());
        for index in selector.select(resources) {
            resources.edit(index, |resource| {
                match spec.path.as_str() {
                    "metadata/namespace" => namespace.move_object(resource, &[])?,
                    _ => spec.visit(resource, Leaf::Scalar, |field| add(field, &value, place))?,
                }
                resource.refresh(&context.build.schemas);
                Ok(())
            })?;
        }
    }
    Ok(())
}

/// `place` counts the parts of a path from 1; at 0, the value replaces the field.
fn add(field: &mut Node, value: &Word, place: usize) -> Result<()> {
    scalar::require_scalar(field)?;
    let old = if place == 0 { Default::default() } else { scalar::text(field) };
    let mut parts: Vec<&str> = old.split('/').filter(|part| !part.is_empty()).collect();
    parts.insert(place.saturating_sub(1).min(parts.len()), value);
    let root = if old.starts_with('/') { "/" } else { "" };
    *field = scalar::retyped(field, &format!("{root}{}", parts.join("/")), value.position);
    Ok(())
}
