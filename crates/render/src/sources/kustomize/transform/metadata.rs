//! Labels, annotations and numbers of replicas.

use windlass_manifest::{Node, Number, Text, Value};

use crate::sources::kustomize::config::{Config, FieldSpec, Leaf, Use, field_spec};
use crate::sources::kustomize::fields::Fields;
use crate::sources::kustomize::resource::{Gvk, Id};
use crate::sources::kustomize::resources::Resources;
use crate::sources::kustomize::{Result, scalar};

/// Where an entry of `labels` goes.
pub fn label_specs(entry: &Fields, config: &Config) -> Result<Vec<FieldSpec>> {
    let own = [FieldSpec::new(Gvk::default(), "metadata/labels", true)];
    let others: &[&[FieldSpec]] = match (entry.flag("includeSelectors")?, entry.flag("includeTemplates")?) {
        (true, _) => &[config.specs(Use::Labels), config.specs(Use::CommonLabels)],
        (false, true) => &[config.specs(Use::Labels), config.specs(Use::TemplateLabels), &own],
        (false, false) => &[config.specs(Use::Labels), &own],
    };
    let mut specs = FieldSpec::read_all(entry, "fields")?;
    others.iter().try_for_each(|more| field_spec::merge(&mut specs, more)).map_err(|it| it.at(entry.node.position))?;
    Ok(specs)
}

pub fn set_pairs(pairs: &[(Text, Node)], specs: &[FieldSpec], resources: &mut Resources) -> Result<()> {
    if pairs.is_empty() {
        return Ok(());
    }
    let set = |field: &mut Node| {
        match &mut field.value {
            Value::Null => {}
            Value::Map(map) => {
                for (key, value) in pairs {
                    let entry = map.entry(key);
                    *entry = scalar::in_place_of(entry, value.clone());
                }
            }
            _ => return Err(scalar::unexpected("a map", field)),
        }
        Ok(())
    };
    resources.edit_all(|resource| specs.iter().try_for_each(|spec| spec.visit(resource, Leaf::Map, set)))
}

pub fn set_replicas(entry: &Fields, specs: &[FieldSpec], resources: &mut Resources) -> Result<()> {
    let name = entry.word("name")?;
    let count = Node::new(Value::Number(Number::Int(entry.integer("count")?)), entry.node.position);
    let set =
        |field: &mut Node| scalar::require_scalar(field).map(|()| *field = scalar::in_place_of(field, count.clone()));
    let mut was_found = false;
    for spec in specs {
        let is_meant = |id: &Id| id.name == name.text && spec.gvk.selects(&id.gvk);
        for index in resources.find(Some(&name), |resource| resource.ids().any(is_meant)) {
            was_found = true;
            resources.edit(index, |resource| spec.visit(resource, Leaf::Scalar, set))?;
        }
    }
    if was_found {
        return Ok(());
    }
    let kinds: Vec<&str> = specs.iter().map(|spec| spec.gvk.kind.as_str()).collect();
    let scalable = resources.iter().filter(|resource| kinds.contains(&resource.id.gvk.kind.as_str()));
    let problem = name.error(format!("no {} is named `{}`", kinds.join(" or "), name.text));
    Err(problem.suggest(&name, scalable.map(|resource| resource.original_id().name.as_str())))
}
