//! Runs generators. Each gives a list of maps of parameters.

mod clusters;
mod combine;
mod git;
mod glob;
mod list;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use windlass_manifest::{Diagnostic, Node};

use crate::selector::Selector;
use crate::template::Renderer;
use crate::value::{Entries, Value, flatten};
use crate::{Cluster, World, fields, limits};

#[derive(Clone, Copy)]
enum Kind {
    List,
    Clusters,
    Git,
    Matrix,
    Merge,
}

/// Each kind with its name and its fields.
const KINDS: [(Kind, &str, &[&str]); 5] = [
    (Kind::List, "list", &["elements", "elementsYaml", "template"]),
    (Kind::Clusters, "clusters", &["selector", "values", "flatList", "template"]),
    (
        Kind::Git,
        "git",
        &[
            "repoURL",
            "revision",
            "directories",
            "files",
            "pathParamPrefix",
            "values",
            "requeueAfterSeconds",
            "template",
        ],
    ),
    (Kind::Matrix, "matrix", &["generators", "template"]),
    (Kind::Merge, "merge", &["generators", "mergeKeys", "template"]),
];

pub struct Generator {
    kind: Kind,
    pub settings: Node,
}

/// The generators of one entry of `generators`, which is nearly always one. Those nested in them are checked too,
/// so that one that is not supported is refused even where it would not run.
pub fn read(entry: &Node) -> Result<Vec<Generator>, Diagnostic> {
    read_at_depth(entry, 0)
}

fn read_at_depth(entry: &Node, depth: usize) -> Result<Vec<Generator>, Diagnostic> {
    let map = entry.as_map().ok_or_else(|| fields::wrong_type(entry, "a generator", "a map"))?;
    let mut generators = Vec::new();
    for (name, settings) in map.iter().filter(|(name, _)| *name != "selector") {
        let Some((kind, _, known)) = KINDS.iter().find(|(_, known, _)| name == known) else {
            return Err(Diagnostic::error(format!("the generator `{}` is not supported", name.escape_debug()))
                .at(settings.position)
                .hint("Windlass has list, clusters, git, matrix and merge; write what it gives into a list or a file")
                .suggest(name, KINDS.map(|(_, name, _)| name)));
        };
        fields::check_known(settings, &format!("the generator `{name}`"), known)?;
        if depth > 1 && matches!(kind, Kind::Matrix | Kind::Merge) {
            return Err(Diagnostic::error("matrix and merge may be nested only one level deep").at(settings.position));
        }
        for child in fields::list(settings, "generators")? {
            if read_at_depth(child, depth + 1)?.len() > 1 {
                return Err(Diagnostic::error(format!("an entry of `{name}` has several generators"))
                    .at(child.position)
                    .hint("start each with a `-`"));
            }
        }
        generators.push(Generator { kind: *kind, settings: settings.clone() });
    }
    if generators.is_empty() {
        return Err(Diagnostic::error("this entry names no generator").at(entry.position));
    }
    Ok(generators)
}

/// What generators need to run, and what they have read, since a matrix runs its second child many times.
pub struct Generators<'a> {
    world: &'a dyn World,
    renderer: &'a Renderer,
    clusters: OnceCell<Result<Vec<Cluster>, Diagnostic>>,
    /// By URL and revision.
    repositories: RefCell<HashMap<(String, String), Rc<git::Repository>>>,
}

impl<'a> Generators<'a> {
    pub fn new(world: &'a dyn World, renderer: &'a Renderer) -> Self {
        Self { world, renderer, clusters: OnceCell::new(), repositories: RefCell::default() }
    }

    /// The maps of parameters that `generator` gives and `selector` selects.
    pub fn run(&self, generator: &Generator, selector: Option<&Node>) -> Result<Vec<Entries>, Diagnostic> {
        let selector = Selector::read(selector)?;
        let Generator { kind, settings } = generator;
        let found = match kind {
            Kind::List => self.list(settings),
            Kind::Clusters => self.clusters(settings),
            Kind::Git => self.git(settings),
            Kind::Matrix => self.matrix(settings),
            Kind::Merge => self.merge(settings),
        };
        let mut found = found.map_err(|error| {
            let position = error.position.or(settings.position);
            error.at(position)
        })?;
        if !selector.is_empty() {
            found.retain(|parameters| {
                let flat = flatten(parameters);
                selector.matches(|key| flat.get(key).map(|value| value.as_str()))
            });
        }
        Ok(found)
    }

    /// Adds one map to a generator's results, within the limits.
    fn push(&self, found: &mut Vec<Entries>, parameters: Entries) -> Result<(), Diagnostic> {
        for (key, value) in &parameters {
            let size = value.size().map_err(Diagnostic::error)?;
            self.renderer.spend(key.len() + size)?;
        }
        found.push(parameters);
        limits::check_count(found.len())
    }

    /// Adds the generator's `values`, which are rendered with its other parameters.
    fn with_values(&self, mut parameters: Entries, settings: &Node) -> Result<Entries, Diagnostic> {
        let data = Value::from(parameters.clone());
        let mut values = Entries::new();
        for (key, node) in fields::entries(settings, "values")?.into_iter().filter(|(_, node)| !node.is_null()) {
            let source = fields::string(node, "a generator's value")?;
            values.insert(key.clone(), self.renderer.text(source, node.position, &data)?.into());
        }
        if !values.is_empty() {
            self.add_strings(&mut parameters, "values", values);
        }
        Ok(parameters)
    }

    /// Adds a map of strings under `name`. In the default dialect, each string gets a dotted key.
    fn add_strings(&self, parameters: &mut Entries, name: &str, strings: Entries) {
        if self.renderer.is_go() {
            parameters.insert(name.into(), Value::StringMap(Rc::new(strings)));
        } else {
            parameters.extend(strings.into_iter().map(|(key, value)| (format!("{name}.{key}").into(), value)));
        }
    }
}
