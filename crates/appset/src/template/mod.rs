//! Renders the strings of a set, in the default dialect or as Go templates.

mod execute;
mod functions;
mod parse;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use windlass_manifest::{Diagnostic, Node, Position, Value as Yaml};

use self::execute::{Failure, MissingKey};
pub use self::functions::normalize;
use self::parse::Template;
use crate::fields;
use crate::limits::{Budget, STEP, check_size};
use crate::value::Value;

pub struct Renderer {
    /// It is absent in the default dialect.
    missing_key: Option<MissingKey>,
    /// The Go templates, by their source.
    parsed: RefCell<HashMap<String, Rc<Template>>>,
    budget: Budget,
}

impl Renderer {
    pub fn new(spec: &Node) -> Result<Self, Diagnostic> {
        let mut missing_key = None;
        if fields::flag(spec, "goTemplate")? {
            missing_key = Some(MissingKey::NoValue);
            for option in fields::list(spec, "goTemplateOptions")? {
                missing_key = Some(match fields::string(option, "an option")? {
                    "missingkey=default" | "missingkey=invalid" => MissingKey::NoValue,
                    "missingkey=zero" => MissingKey::Zero,
                    "missingkey=error" => MissingKey::Error,
                    other => {
                        return Err(Diagnostic::error(format!("{other:?} is not an option of Go templates"))
                            .at(option.position)
                            .hint("use missingkey=error, missingkey=zero or missingkey=default"));
                    }
                });
            }
        }
        Ok(Self { missing_key, parsed: RefCell::default(), budget: Budget::default() })
    }

    pub fn is_go(&self) -> bool {
        self.missing_key.is_some()
    }

    /// Counts work against the set's limit.
    pub fn spend(&self, bytes: usize) -> Result<(), Diagnostic> {
        self.budget.spend(bytes).map_err(Diagnostic::error)
    }

    /// Renders every string and key of a tree on its own. Entries that are null are dropped, as Argo CD drops them.
    pub fn tree(&self, node: &Node, data: &Value) -> Result<Node, Diagnostic> {
        self.spend(STEP)?;
        let value = match &node.value {
            Yaml::String(source) if source.contains("{{") => {
                Yaml::String(self.text(source, node.position, data)?.into())
            }
            Yaml::List(items) => Yaml::List(items.iter().map(|item| self.tree(item, data)).collect::<Result<_, _>>()?),
            Yaml::Map(map) => {
                let mut entries = Vec::with_capacity(map.len());
                for (key, item) in map.iter().filter(|(_, item)| !item.is_null()) {
                    entries.push((self.text(key, item.position, data)?, self.tree(item, data)?));
                }
                Yaml::Map(entries.into_iter().collect())
            }
            _ => return Ok(node.clone()),
        };
        Ok(Node::new(value, node.position))
    }

    pub fn text(&self, source: &str, position: Option<Position>, data: &Value) -> Result<String, Diagnostic> {
        self.render(source, data, self.missing_key).map_err(|failure| failure.at(source, position))
    }

    /// Renders a string, but leaves it for a later pass if it names a parameter that `data` lacks.
    pub fn where_known(&self, node: &Node, data: &Value) -> Result<Node, Diagnostic> {
        let Some(source) = node.as_str() else { return Ok(node.clone()) };
        match self.render(source, data, self.missing_key.and(Some(MissingKey::Error))) {
            Ok(text) => Ok(Node::new(Yaml::String(text.into()), node.position)),
            Err(failure) if failure.is_missing_key => Ok(node.clone()),
            Err(failure) => Err(failure.at(source, node.position)),
        }
    }

    fn render(&self, source: &str, data: &Value, missing_key: Option<MissingKey>) -> Result<String, Failure> {
        self.budget.spend(source.len())?;
        let text = match missing_key {
            _ if !source.contains("{{") => return Ok(source.to_owned()),
            None => substitute(source, data)?,
            Some(missing_key) => execute::run(&*self.parse(source)?, data, missing_key, &self.budget)?,
        };
        self.budget.spend(text.len())?;
        Ok(text)
    }

    fn parse(&self, source: &str) -> Result<Rc<Template>, Failure> {
        if let Some(known) = self.parsed.borrow().get(source) {
            return Ok(known.clone());
        }
        self.budget.spend(source.len() * STEP)?;
        let template = Rc::new(Template::parse(source)?);
        self.parsed.borrow_mut().insert(source.to_owned(), template.clone());
        Ok(template)
    }
}

/// The default dialect. A name that is no parameter stays as it is written.
fn substitute(source: &str, data: &Value) -> Result<String, String> {
    let has_tag = |line: &str| line.split_once("{{").is_some_and(|(_, rest)| rest.contains("}}"));
    if !source.lines().any(has_tag) {
        return Ok(source.to_owned());
    }
    let mut text = String::new();
    let mut rest = source;
    while let Some((before, opened)) = rest.split_once("{{") {
        let (tag, after) = opened.split_once("}}").ok_or("a `{{` is never closed")?;
        text += before;
        match data.as_map().and_then(|parameters| parameters.get(tag.trim())) {
            Some(Value::String(value)) => text += value,
            _ => text.extend(["{{", tag, "}}"]),
        }
        check_size(text.len())?;
        rest = after;
    }
    Ok(text + rest)
}
