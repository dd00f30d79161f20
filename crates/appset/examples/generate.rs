//! Prints the Applications of a set, for `scripts/compare-controllers`.
//!
//! Its input is a JSON object with `set`, `files` (texts by path) and `clusters`. Its output is a JSON list.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{Read, Write, stdin, stdout};
use std::sync::Arc;

use windlass_appset::{Cluster, World, generate};
use windlass_manifest::{Diagnostic, Node, Object, from_json};

struct Input(Node);

impl World for Input {
    fn clusters(&self) -> Result<Vec<Cluster>, Diagnostic> {
        let cluster = |node: &Node| {
            let text = |key| node.str_at(&[key]).unwrap_or_default().to_owned();
            Cluster {
                name: text("name"),
                server: text("server"),
                project: text("project"),
                labels: strings(node, "labels"),
                annotations: strings(node, "annotations"),
                has_secret: node.get("labels").is_some(),
            }
        };
        Ok(self.0.items_at(&["clusters"]).iter().map(cluster).collect())
    }

    fn files(&self, _url: &str, _revision: &str) -> Result<Arc<[String]>, Diagnostic> {
        Ok(strings(&self.0, "files").into_keys().collect())
    }

    fn read(&self, _url: &str, _revision: &str, path: &str) -> Result<String, Diagnostic> {
        self.0.str_at(&["files", path]).map(str::to_owned).ok_or_else(|| Diagnostic::error("no such file"))
    }
}

fn strings(node: &Node, key: &str) -> BTreeMap<String, String> {
    node.entries_at(&[key]).map(|(key, value)| (key.to_string(), value.as_str().unwrap_or_default().into())).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut json = Vec::new();
    stdin().read_to_end(&mut json)?;
    let input = Input(from_json(&json)?);
    let set = Object(input.0.get("set").ok_or("the input has no set")?.clone());
    let generated = generate(&set, &input).map_err(|error| error.to_string())?;
    let applications: Vec<Node> = generated.into_iter().map(|it| it.application.0).collect();
    Ok(writeln!(stdout(), "{}", Node::from(applications).to_json())?)
}
