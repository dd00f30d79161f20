//! Label selectors, for clusters, for parameters and for the steps of RollingSync.

use windlass_manifest::{Diagnostic, Node};

use crate::fields;

/// It selects what meets all its requirements.
#[derive(Default)]
pub struct Selector<'a>(Vec<Requirement<'a>>);

struct Requirement<'a> {
    key: &'a str,
    /// Without values, any value will do.
    values: Option<Vec<&'a str>>,
    is_negated: bool,
}

impl<'a> Selector<'a> {
    pub fn read(node: Option<&'a Node>) -> Result<Self, Diagnostic> {
        let Some(node) = node.filter(|node| !node.is_null()) else { return Ok(Self::default()) };
        fields::check_known(node, "a selector", &["matchLabels", "matchExpressions"])?;
        let mut selector = Self::of_expressions(node)?;
        for (key, value) in fields::entries(node, "matchLabels")? {
            let value = fields::string(value, "a label's value")?;
            selector.0.push(Requirement { key, values: Some(vec![value]), is_negated: false });
        }
        Ok(selector)
    }

    /// Reads only the `matchExpressions` of `node`.
    pub fn of_expressions(node: &'a Node) -> Result<Self, Diagnostic> {
        fields::list(node, "matchExpressions")?.iter().map(Requirement::read).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches<'b>(&self, label: impl Fn(&str) -> Option<&'b str>) -> bool {
        self.0.iter().all(|Requirement { key, values, is_negated }| {
            let is_found = label(key).is_some_and(|value| values.as_ref().is_none_or(|values| values.contains(&value)));
            is_found != *is_negated
        })
    }
}

impl<'a> Requirement<'a> {
    fn read(node: &'a Node) -> Result<Self, Diagnostic> {
        fields::check_known(node, "an expression", &["key", "operator", "values"])?;
        let key = fields::string(fields::required(node, "key")?, "`key`")?;
        let operator = fields::text(node, "operator")?;
        let values = fields::strings(node, "values")?;
        let refuse = |message: String| Err(Diagnostic::error(message).at(node.position));
        let values = match (operator, values.is_empty()) {
            ("In" | "NotIn", false) => Some(values),
            ("Exists" | "DoesNotExist", true) => None,
            ("In" | "NotIn", true) => return refuse(format!("`{operator}` needs `values`")),
            ("Exists" | "DoesNotExist", false) => return refuse(format!("`{operator}` takes no `values`")),
            _ => return refuse(format!("the operator {operator:?} is none of In, NotIn, Exists and DoesNotExist")),
        };
        Ok(Self { key, values, is_negated: matches!(operator, "NotIn" | "DoesNotExist") })
    }
}
