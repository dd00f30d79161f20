//! The `list` generator.

use windlass_manifest::{Diagnostic, Node};

use super::Generators;
use crate::fields;
use crate::value::{Entries, Value, parse_yaml};

impl Generators<'_> {
    pub(super) fn list(&self, settings: &Node) -> Result<Vec<Entries>, Diagnostic> {
        let mut found = Vec::new();
        for element in fields::list(settings, "elements")? {
            let nested = entries(element, "an element")?;
            self.push(&mut found, if self.renderer.is_go() { nested } else { self.flat(element)? })?;
        }
        if let Some(source) = fields::given(settings, "elementsYaml") {
            let refuse = |error: Diagnostic| error.about("`elementsYaml`").at(source.position);
            let elements = parse_yaml(fields::string(source, "`elementsYaml`")?, "elementsYaml").map_err(refuse)?;
            if elements.as_list().is_none() && !elements.is_null() {
                return Err(refuse(fields::wrong_type(&elements, "its content", "a list")));
            }
            for element in elements.items_at(&[]) {
                self.push(&mut found, entries(element, "an element").map_err(refuse)?)?;
            }
        }
        Ok(found)
    }

    /// In the default dialect an element has only strings, and a map of strings named `values`.
    fn flat(&self, element: &Node) -> Result<Entries, Diagnostic> {
        let string = |node| fields::string(node, "without `goTemplate`, a parameter").map(Value::from);
        let mut parameters = Entries::new();
        for (key, node) in element.entries_at(&[]).filter(|(key, _)| *key != "values") {
            parameters.insert(key.clone(), string(node)?);
        }
        let mut values = Entries::new();
        for (key, node) in fields::entries(element, "values")? {
            values.insert(key.clone(), string(node)?);
        }
        self.add_strings(&mut parameters, "values", values);
        Ok(parameters)
    }
}

/// The entries of a map. Null has none.
pub(super) fn entries(node: &Node, what: &str) -> Result<Entries, Diagnostic> {
    if node.as_map().is_none() && !node.is_null() {
        return Err(fields::wrong_type(node, what, "a map"));
    }
    Ok(node.entries_at(&[]).map(|(key, value)| (key.clone(), Value::of_node(value))).collect())
}
