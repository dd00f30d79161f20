//! `helm template`.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, Position, Value};

use super::program::{Call, Helm, scratch};
use super::{output, output_directory};
use crate::io::{alias, files};
use crate::options::Cluster;

/// One rendering of a chart. What is left at its default is left to helm.
#[derive(Clone, Default)]
pub(crate) struct Template<'a> {
    /// Defaults to `helm`.
    pub program: Option<&'a str>,
    /// A directory or an archive, with its dependencies.
    pub chart: PathBuf,
    /// What positions and errors call the chart, if not `chart`.
    pub shown_as: Option<&'a str>,
    pub release: Option<&'a str>,
    pub name_template: Option<&'a str>,
    pub namespace: Option<&'a str>,
    pub values: Node,
    pub set: &'a [String],
    pub set_string: &'a [String],
    pub kube_version: Option<&'a str>,
    pub api_versions: Vec<&'a str>,
    pub include_crds: bool,
    pub skip_tests: bool,
    pub no_hooks: bool,
    /// The cluster that `lookup` reads.
    pub cluster: Option<&'a Cluster>,
}

impl Helm {
    /// The documents that a chart gives, in helm's order. Their positions name the template that each came from.
    pub fn template(&self, template: &Template<'_>, dialect: Dialect) -> Result<Vec<Node>, Diagnostic> {
        self.has_rendered.store(true, Ordering::Relaxed);
        let shown = template.shown_as.map_or_else(|| alias::shown(&template.chart), Into::into);
        let scratch = template.cluster.map(|_| scratch()).transpose()?;
        let directory = scratch.as_ref().map(|scratch| scratch.path().join("out"));
        if let Some(directory) = &directory
            && !self.reader.secrets.is_empty()
        {
            output_directory::divert(&template.chart, directory)?;
        }
        let call = template.call(directory.as_deref())?;
        let at = Position::whole_file(FileName::new(&shown));
        let mut text = self.run(call, "render the chart").map_err(|problem| problem.at(at))?;
        if let Some(directory) = &directory {
            text = output_directory::collect(&text, directory)?;
        }
        output::documents(&text, &shown, dialect)
    }
}

impl Template<'_> {
    fn call(&self, output_directory: Option<&Path>) -> Result<Call, Diagnostic> {
        let mut call = Call::new(self.program, "template");
        if !self.values.is_null() {
            yaml::write(&self.values, &mut call.input);
            call.option("--values", ["-"]);
        }
        call.secrets = self.secrets();
        call.option("--set", self.set).option("--set-string", self.set_string);
        call.option("--namespace", self.namespace).option("--name-template", self.name_template);
        call.option("--kube-version", self.kube_version).option("--api-versions", &self.api_versions);
        call.switch("--include-crds", self.include_crds).switch("--skip-tests", self.skip_tests);
        call.switch("--no-hooks", self.no_hooks);
        if let Some(cluster) = self.cluster {
            // Only a server dry run lets `lookup` work. Helm 4 then also validates what it would print, and refuses
            // objects that it does not own and kinds whose CRD is yet to come. What it writes to files it leaves alone.
            call.option("--dry-run", ["server"]).option("--output-dir", output_directory);
            call.option("--kubeconfig", &cluster.kubeconfig).option("--kube-context", &cluster.context);
            call.option("--kube-as-user", &cluster.as_user).option("--kube-as-group", &cluster.as_groups);
            call.switch("--is-upgrade", cluster.is_upgrade);
        }
        // helm would look up a relative path that is missing as REPO/NAME.
        let chart = std::path::absolute(&self.chart).map_err(|why| files::unreadable(&self.chart, why))?;
        call.operands(self.release.map(Path::new).into_iter().chain([&*chart]));
        Ok(call)
    }

    /// Any value may be secret, and helm repeats values in its errors.
    fn secrets(&self) -> Vec<String> {
        let assignments = self.set.iter().chain(self.set_string).flat_map(|list| list.split(','));
        let mut secrets: Vec<String> =
            assignments.map(|text| text.split_once('=').map_or(text, |(_, value)| value).to_owned()).collect();
        collect_strings(&self.values, &mut secrets);
        secrets
    }
}

fn collect_strings(node: &Node, found: &mut Vec<String>) {
    match &node.value {
        // A text of several lines may be repeated with its line breaks escaped.
        Value::String(text) => found.extend(text.lines().map(str::to_owned)),
        Value::List(items) => {
            for item in items {
                collect_strings(item, found);
            }
        }
        Value::Map(map) => {
            for (_, value) in map.iter() {
                collect_strings(value, found);
            }
        }
        _ => {}
    }
}
