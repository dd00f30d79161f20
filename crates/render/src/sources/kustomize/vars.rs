//! `vars`: `$(NAME)` stands for a field of an object, as it is at the end of the build.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use windlass_manifest::{Diagnostic, Node, Text, Value};

use super::config::{Config, Leaf, Use};
use super::fields::{Fields, Word};
use super::layer::Layer;
use super::resource::{Gvk, Id, Resource};
use super::resources::Resources;
use super::transform::path;
use super::{Build, Result, scalar, selector};
use crate::bounds::{Tally, weight};

pub struct Var {
    name: Word,
    field: Word,
}

pub fn add(vars: &mut Vec<Var>, var: Var) -> Result<()> {
    if let Some(first) = vars.iter().find(|known| known.name.text == var.name.text) {
        let mut problem = var.name.error(format!("the var `{}` is declared twice", var.name.text));
        problem.notes.extend(first.name.position.map(|position| format!("the other declaration is at {position}")));
        return Err(problem.hint("vars are global to a build; `replacements` are not"));
    }
    vars.push(var);
    Ok(())
}

/// Ties each var to its object, which may be renamed afterwards.
pub fn declare(kustomization: &Fields, layer: &mut Layer) -> Result<()> {
    for entry in kustomization.children("vars", "name objref fieldref")? {
        let name = entry.word("name")?;
        let object = entry.child("objref", "apiVersion group version kind name namespace")?;
        let object = object.ok_or_else(|| entry.error("this var has no `objref`"))?;
        let api_version = object.text("apiVersion")?;
        let mut gvk = selector::read_gvk(&object)?;
        if !api_version.is_empty() {
            let stated = Gvk::new(&api_version, &gvk.kind);
            gvk = Gvk { group: if stated.group.is_empty() { gvk.group } else { stated.group }, ..stated };
        }
        let wanted = object.text("name")?;
        let namespace = object.text("namespace")?;
        let is_meant =
            |id: &Id| id.gvk == gvk && id.name == wanted && (namespace.is_empty() || id.namespace == namespace);
        match layer.resources.find(Some(&wanted), |resource| resource.ids().any(is_meant))[..] {
            [] => {}
            [index] => layer.resources.edit(index, |resource| {
                resource.vars.push(name.text.clone());
                Ok(())
            })?,
            _ => return Err(object.error("several objects match this `objref`").hint("add the namespace")),
        }
        let field = entry.child("fieldref", "fieldPath")?.map(|field| field.word("fieldPath")).transpose()?;
        let field =
            field.filter(|field| !field.is_empty()).unwrap_or(Word { text: "metadata.name".into(), ..name.clone() });
        add(&mut layer.vars, Var { name, field })?;
    }
    Ok(())
}

pub fn expand(build: &Build, vars: &[Var], resources: &mut Resources, config: &Config) -> Result<()> {
    if vars.is_empty() {
        return Ok(());
    }
    let sources: HashMap<&Text, &Resource> =
        resources.iter().flat_map(|it| it.vars.iter().map(move |name| (name, it))).collect();
    let value =
        |var: &Var| Ok((var.name.text.clone(), (var.value(sources.get(&var.name.text).copied())?, false.into())));
    let values = Values { by_name: vars.iter().map(value).collect::<Result<_>>()?, size: &build.limits.size };
    resources.edit_all(|resource| {
        for spec in config.specs(Use::Vars) {
            spec.visit(resource, Leaf::Existing, |field| values.expand_field(field))?;
        }
        resource.refresh(&build.schemas);
        Ok(())
    })?;
    for Var { name, .. } in
        vars.iter().filter(|var| values.by_name.get(&var.name.text).is_some_and(|(_, used)| !used.load(Relaxed)))
    {
        let warning = Diagnostic::warning(format!("the var `{}` is used nowhere", name.text)).at(name.position);
        build.warn(warning.hint("vars are replaced only in the fields that `varReference` lists"));
    }
    Ok(())
}

impl Var {
    fn value(&self, source: Option<&Resource>) -> Result<Node> {
        let name = &self.name.text;
        let source =
            source.ok_or_else(|| self.name.error(format!("no object matches the `objref` of the var `{name}`")))?;
        // An index may be written `ports[0]`.
        let steps = path::split(&self.field).into_iter().flat_map(|step| {
            let indexed = step.strip_suffix(']').and_then(|step| step.rsplit_once('['));
            match indexed.filter(|(_, index)| index.parse::<usize>().is_ok()) {
                Some((field, index)) => vec![field.to_owned(), index.to_owned()],
                None => vec![step],
            }
        });
        let found = path::lookup(&source.node, &steps.collect::<Vec<_>>()).ok().flatten();
        let found =
            found.ok_or_else(|| self.field.error(format!("{} has no field `{}`", source.id, self.field.text)))?;
        Ok(match &found.value {
            Value::Null | Value::String(_) => scalar::text(found).into(),
            value => value.clone().into(),
        })
    }
}

struct Values<'a> {
    /// Each with whether it has been used.
    by_name: HashMap<Text, (Node, AtomicBool)>,
    size: &'a Tally,
}

impl Values<'_> {
    fn expand_field(&self, field: &mut Node) -> Result<()> {
        match &mut field.value {
            Value::Map(map) => {
                for (_, value) in map.iter_mut() {
                    self.expand_string(value)?;
                }
            }
            Value::List(items) => {
                if let Some(other) = items.iter().find(|item| item.as_str().is_none()) {
                    let hint = format!("with `vars`, {}", other.advice_for_string());
                    return Err(scalar::unexpected("a string", other).hint(hint));
                }
                for item in items.make_mut() {
                    self.expand_string(item)?;
                }
            }
            _ => self.expand_string(field)?,
        }
        Ok(())
    }

    fn get(&self, name: &str) -> Option<&Node> {
        let (value, used) = self.by_name.get(name)?;
        used.store(true, Relaxed);
        Some(value).filter(|value| scalar::is_scalar(value))
    }

    fn expand_string(&self, node: &mut Node) -> Result<()> {
        let Some(mut rest) = node.as_str().filter(|text| text.contains('$')) else { return Ok(()) };
        let whole =
            rest.strip_prefix("$(").and_then(|inner| inner.strip_suffix(')')).filter(|name| !name.contains(')'));
        if let Some(value) = whole.and_then(|name| self.get(name)) {
            *node = Node::new(value.value.clone(), node.position);
            return self.size.add(weight(node), node.position);
        }
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once('$') {
            expanded.push_str(before);
            let reference = after.strip_prefix('(').and_then(|inner| inner.split_once(')'));
            rest = match reference {
                Some((name, after)) => {
                    let text = self.get(name).map_or_else(|| format!("$({name})").into(), scalar::text);
                    self.size.add(text.len(), node.position)?;
                    expanded.push_str(&text);
                    after
                }
                None => {
                    expanded.push('$');
                    after.strip_prefix('$').unwrap_or(after)
                }
            };
        }
        *node = Node::new(Value::String((expanded + rest).into()), node.position);
        Ok(())
    }
}
