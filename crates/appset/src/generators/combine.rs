//! The `matrix` and `merge` generators, which combine the results of others.

use std::collections::BTreeMap;

use windlass_manifest::{Diagnostic, Node};

use super::{Generators, read};
use crate::fields;
use crate::value::{Entries, Value, Winner, merge};

impl Generators<'_> {
    pub(super) fn matrix(&self, settings: &Node) -> Result<Vec<Entries>, Diagnostic> {
        let [first, second] = fields::list(settings, "generators")? else {
            return Err(Diagnostic::error("a matrix needs exactly two generators").hint("nest a matrix for a third"));
        };
        let mut found = Vec::new();
        for outer in self.child(first, first)? {
            let rendered =
                if outer.is_empty() { second.clone() } else { self.render_child(second, &outer.clone().into())? };
            for inner in self.child(&rendered, second)? {
                self.push(&mut found, self.pair(&outer, inner)?)?;
            }
        }
        Ok(found)
    }

    /// Runs a nested generator. Its selector is taken as it was `written`, since Argo CD does not render it.
    fn child(&self, entry: &Node, written: &Node) -> Result<Vec<Entries>, Diagnostic> {
        let mut found = Vec::new();
        for generator in read(entry)? {
            found.extend(self.run(&generator, written.get("selector"))?);
        }
        Ok(found)
    }

    /// Renders the second child of a matrix with one map of the first.
    fn render_child(&self, entry: &Node, data: &Value) -> Result<Node, Diagnostic> {
        let mut rendered = entry.clone();
        for (kind, settings) in entry.entries_at(&[]) {
            for (key, node) in settings.entries_at(&[]).filter(|(key, _)| *key != "template") {
                let mut field = node.clone();
                if let ("values", Some(values)) = (key.as_str(), field.as_map_mut()) {
                    for (_, value) in values.iter_mut() {
                        *value = self.renderer.where_known(value, data)?;
                    }
                } else if let ("generators", Some(children)) = (key.as_str(), field.as_list_mut()) {
                    for child in children.make_mut() {
                        *child = self.render_child(child, data)?;
                    }
                } else {
                    field = self.renderer.tree(node, data)?;
                }
                rendered.set_at(&[kind, key], field);
            }
        }
        Ok(rendered)
    }

    fn pair(&self, outer: &Entries, mut inner: Entries) -> Result<Entries, Diagnostic> {
        if self.renderer.is_go() {
            merge(&mut inner, outer, Winner::Second);
            return Ok(inner);
        }
        let mut pair = Entries::new();
        for (key, value) in outer.iter().chain(&inner) {
            let text = Value::from(value.to_string());
            if pair.insert(key.clone(), text.clone()).is_some_and(|earlier| earlier != text) {
                return Err(Diagnostic::error(format!("the generators of a matrix give different values for {key:?}"))
                    .hint("rename one of them; a git generator has `pathParamPrefix` for that"));
            }
        }
        Ok(pair)
    }

    pub(super) fn merge(&self, settings: &Node) -> Result<Vec<Entries>, Diagnostic> {
        let keys = fields::strings(settings, "mergeKeys")?;
        if keys.is_empty() {
            return Err(Diagnostic::error("a merge needs `mergeKeys`"));
        }
        let Some((first, others @ [_, ..])) = fields::list(settings, "generators")?.split_first() else {
            return Err(Diagnostic::error("a merge needs at least two generators"));
        };
        let mut merged = self.by_keys(first, &keys)?;
        for other in others {
            for (key, overlay) in self.by_keys(other, &keys)? {
                match merged.get_mut(&key) {
                    Some(base) if self.renderer.is_go() => merge(base, &overlay, Winner::Second),
                    Some(base) => base.extend(overlay),
                    None => {}
                }
            }
        }
        Ok(merged.into_values().collect())
    }

    /// A child's maps, by the JSON of their values for `keys`.
    fn by_keys(&self, entry: &Node, keys: &[&str]) -> Result<BTreeMap<String, Entries>, Diagnostic> {
        let mut maps = BTreeMap::new();
        for parameters in self.child(entry, entry)? {
            let value_of = |key: &&str| ((*key).into(), parameters.get(*key).cloned().unwrap_or_default());
            let identity = Value::from(keys.iter().map(value_of).collect::<Entries>()).to_node().to_json();
            self.renderer.spend(identity.len())?;
            if maps.insert(identity.clone(), parameters).is_some() {
                return Err(Diagnostic::error(format!("a generator of a merge gives {identity} twice"))
                    .at(entry.position)
                    .hint("choose `mergeKeys` that tell its results apart"));
            }
        }
        Ok(maps)
    }
}
