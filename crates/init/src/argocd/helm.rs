//! A source's `helm`.

use std::path::{Path, PathBuf};

use windlass_fetch::address::without_password;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{FileName, Node};

use super::application::with_build_environment;
use super::source::Context;
use crate::app::App;
use crate::fields::{Fields, or, when};
use crate::paths;

const KNOWN: &str = "releaseName valueFiles ignoreMissingValueFiles values valuesObject parameters skipCrds skipTests \
    kubeVersion apiVersions version";

/// `chart` is its directory, if that is in this repository.
pub fn add(context: &Context, written: &Node, chart: Option<&Path>, source: &mut Node, app: &mut App) {
    let (helm, document) = (written.field("helm"), context.document);
    app.notes.lose_unknown_in(document, &helm, "source.helm", KNOWN);
    if helm.has("fileParameters") {
        app.disable("it would lack the values of its fileParameters");
    }
    source.put("releaseName", or(helm.text("releaseName"), document.name()));
    source.put("skipCrds", when(helm.is_on("skipCrds"), true));
    source.put("kubeVersion", helm.text("kubeVersion"));
    source.put("apiVersions", helm.field("apiVersions"));
    source.put("values", values(&helm, app));
    let mut files: Vec<Node> = Vec::new();
    for name in helm.list("valueFiles").iter().filter_map(Node::as_str) {
        let name = with_build_environment(name, document, app);
        // The mark of the plugin helm-secrets. Here an encrypted file needs none.
        let name = name.strip_prefix("secrets://").unwrap_or(&name).to_owned();
        match locate(context, &name, chart, app) {
            Some(file) if file.is_file() => files.push(context.repository.name(&file).into()),
            Some(_) if helm.is_on("ignoreMissingValueFiles") => {}
            None if source.has("git") && !name.starts_with(['$', '/']) && !name.contains("://") => {
                files.extend(app.values_file_in_git(&name, context.repository));
            }
            None if name.trim_start_matches("./") == "values.yaml" => {}
            _ => app.disable(&format!("its values file {} is not in this repository", without_password(&name))),
        }
    }
    source.put("valuesFiles", files);
    for (field, is_string) in [("set", false), ("setString", true)] {
        let parameters = helm.list("parameters").iter().filter(|it| it.is_on("forceString") == is_string);
        let assignments = parameters.map(|parameter| {
            let value = with_build_environment(&parameter.text("value"), document, app);
            Node::from(format!("{}={}", parameter.text("name"), escaped(&value)))
        });
        source.put(field, assignments.collect::<Vec<_>>());
    }
}

/// `valuesObject` takes the place of `values`; the two are not merged.
fn values(helm: &Node, app: &mut App) -> Node {
    if helm.field("valuesObject").as_map().is_some() {
        return helm.field("valuesObject");
    }
    let Some(text) = helm.str_at(&["values"]) else { return helm.field("values") };
    match yaml::parse(text, FileName::new("values"), Dialect::Settings) {
        Ok(documents) => documents.into_iter().next().unwrap_or_default(),
        Err(problem) => {
            app.disable(&format!("its helm.values cannot be read: {}", problem.message));
            Node::default()
        }
    }
}

fn locate(context: &Context, name: &str, chart: Option<&Path>, app: &mut App) -> Option<PathBuf> {
    let root = &context.repository.root;
    if let Some((reference, path)) = name.strip_prefix('$').and_then(|it| it.split_once('/')) {
        let source = context.sources.iter().find(|it| it.text("ref") == reference)?;
        // A file that may be missing says nothing about the repository, but its directory does.
        let directory = path.rsplit_once('/').map_or("", |(directory, _)| directory);
        let is_here = [path, directory].iter().any(|it| context.local(source, it, app).is_some());
        return is_here.then(|| paths::within(root, path));
    }
    let chart = chart.filter(|_| !name.contains("://"))?;
    Some(if name.starts_with('/') { paths::within(root, name) } else { paths::join(chart, name) })
}

/// To helm a comma starts the next assignment, unless it is in a list.
fn escaped(value: &str) -> String {
    if value.starts_with('{') && value.ends_with('}') {
        value.to_owned()
    } else {
        value.replace("\\,", ",").replace(',', "\\,")
    }
}
