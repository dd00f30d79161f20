//! The configuration that the files under `crds` imply. They are not CustomResourceDefinitions, but maps from
//! the names of Go types to schemas, whose `x-kubernetes-` marks say which fields are labels or references.

use windlass_manifest::{Diagnostic, Node};

use super::{Config, FieldSpec, Reference, Use, field_spec};
use crate::sources::kustomize::Result;
use crate::sources::kustomize::resource::Gvk;

/// Types that refer to each other can have more paths than could ever be listed.
const MAX_FIELDS: usize = 1_000_000;
const MAX_DEPTH: usize = 100;

pub fn from_crds(types: &Node) -> Result<Config> {
    if let Some((_, other)) = types.entries_at(&[]).find(|(_, it)| it.as_map().is_none() && !it.is_null()) {
        return Err(Diagnostic::error("`crds` takes files that map the names of types to OpenAPI schemas")
            .at(other.position)
            .hint("list a CustomResourceDefinition under `resources`, and its references under `configurations`"));
    }
    let mut reader = Reader { types, config: Config::default(), open: Vec::new(), visited: 0 };
    for (name, _) in types.entries_at(&[]) {
        let has = |field: &&str| reader.properties(name).is_some_and(|properties| properties.get(field).is_some());
        if ["apiVersion", "kind", "metadata"].iter().all(has) {
            reader.visit(&Gvk::new("", name.rsplit('.').next().unwrap_or(name)), name, "")?;
        }
    }
    Ok(reader.config.sorted())
}

struct Reader<'a> {
    types: &'a Node,
    config: Config,
    open: Vec<&'a str>,
    visited: usize,
}

impl<'a> Reader<'a> {
    fn properties(&self, name: &str) -> Option<&'a Node> {
        let (_, schema) = self.types.entries_at(&[name]).find(|(key, _)| key.eq_ignore_ascii_case("schema"))?;
        schema.get("properties")
    }

    fn visit(&mut self, kind: &Gvk, name: &'a str, parent: &str) -> Result<()> {
        let Some(properties) = self.properties(name) else { return Ok(()) };
        if self.open.contains(&name) {
            return Ok(());
        }
        self.open.push(name);
        for (field, property) in properties.entries_at(&[]) {
            self.visited += 1;
            if self.visited > MAX_FIELDS || self.open.len() > MAX_DEPTH {
                return Err(Diagnostic::error("these types have too many nested fields").at(property.position));
            }
            let path = format!("{parent}{field}");
            self.read_marks(kind, &path, property)?;
            if let Some(referred) = property.str_at(&["$ref"]) {
                self.visit(kind, referred, &format!("{path}/"))?;
            }
        }
        self.open.pop();
        Ok(())
    }

    fn read_marks(&mut self, kind: &Gvk, path: &str, property: &Node) -> Result<()> {
        let mark = |name: &str| property.str_at(&[&format!("x-kubernetes-{name}")]);
        let spec = |path: &str| vec![FieldSpec::new(kind.clone(), path, false)];
        for (name, of) in
            [("annotation", Use::Annotations), ("label-selector", Use::CommonLabels), ("identity", Use::Prefix)]
        {
            if mark(name).is_some() {
                field_spec::merge(&mut self.config.specs[of as usize], &spec(path))?;
            }
        }
        if let Some((version, kind)) = mark("object-ref-api-version").zip(mark("object-ref-kind")) {
            let target = Gvk { version: version.into(), ..Gvk::new("", kind) };
            let referrers = spec(&format!("{path}/{}", mark("object-ref-name-key").unwrap_or("name")));
            self.config.references.push(Reference { target, referrers });
        }
        Ok(())
    }
}
