//! A chart with all that it is given, and `helm template`, which renders it without a cluster.

use std::path::{Path, PathBuf};

use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, Position};

use super::output;
use super::program::{Call, Helm};
use super::values::visit_scalars;
use crate::io::fence::Fence;
use crate::io::{alias, files};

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
    pub skips_schema: bool,
    /// kustomize or Tanka asks for the chart. It sees the cluster's version and APIs, but no release and no object.
    pub is_nested: bool,
}

impl Helm {
    /// The documents that a chart gives, in helm's order. Their positions name the template that each came from.
    pub fn template(&self, template: &Template<'_>, dialect: Dialect) -> Result<Vec<Node>, Diagnostic> {
        self.reader.reads.note(|footprint| footprint.has_chart = true);
        let shown = template.shown_as.map_or_else(|| alias::shown(&template.chart), Into::into);
        let template = &Template { shown_as: Some(&shown), ..template.clone() };
        let text = match &self.cluster {
            Some(cluster) => self.rendered_text(template, cluster),
            None => {
                if self.reader.is_scouting {
                    super::pass_over(
                        Some(&template.chart),
                        &template.settings(),
                        &self.reader.within(Fence::default()),
                    )?;
                }
                self.run(template.offline_call()?, "render the chart")
            }
        };
        let whole_chart = Position::whole_file(FileName::new(&shown));
        let text =
            text.map_err(|problem| Diagnostic { position: problem.position.or(Some(whole_chart)), ..problem })?;
        output::documents(&text, &shown, dialect)
    }
}

impl Template<'_> {
    pub(super) fn shown(&self) -> &str {
        self.shown_as.unwrap_or_default()
    }

    /// A run of helm that is given the values.
    pub(super) fn call(&self, subcommand: &'static str) -> Call {
        let mut call = Call::new(self.program, subcommand);
        if !self.values.is_null() {
            yaml::write(&self.values, &mut call.input);
            call.option("--values", ["-"]);
        }
        // Any value may be secret, and helm repeats values in its errors.
        call.secrets = self.given().iter().flat_map(|(_, text)| text.lines()).map(String::from).collect();
        call.position = self.shown_as.map(|chart| Position::whole_file(FileName::new(chart)));
        call.option("--set", self.set).option("--set-string", self.set_string);
        call.switch("--skip-schema-validation", self.skips_schema);
        call
    }

    pub(super) fn offline_call(&self) -> Result<Call, Diagnostic> {
        let mut call = self.call("template");
        call.option("--namespace", self.namespace).option("--name-template", self.name_template);
        call.option("--kube-version", self.kube_version).option("--api-versions", &self.api_versions);
        call.switch("--include-crds", self.include_crds).switch("--skip-tests", self.skip_tests);
        call.switch("--no-hooks", self.no_hooks);
        call.operands(self.release.map(Path::new).into_iter().chain([&*self.absolute_chart()?]));
        Ok(call)
    }

    /// helm would look up a relative path that is missing as REPO/NAME.
    pub(super) fn absolute_chart(&self) -> Result<PathBuf, Diagnostic> {
        std::path::absolute(&self.chart).map_err(|why| files::unreadable(&self.chart, why))
    }

    /// All that shapes the rendering but the chart and the namespace, as one text.
    ///
    /// Revisions store a digest of it, so a change to its form renders every chart anew.
    pub(super) fn settings(&self) -> String {
        let Self { release, name_template, values, set, set_string, kube_version, api_versions, .. } = self;
        let switches = [self.include_crds, self.skip_tests, self.no_hooks, self.is_nested];
        let settings = (release, name_template, values, set, set_string, kube_version, api_versions, switches);
        serde_json::to_string(&settings).unwrap_or_default()
    }

    /// The keys and values of `--set` and `--set-string`.
    fn assignments(&self) -> Vec<(String, String)> {
        let assignments = self.set.iter().chain(self.set_string).flat_map(|list| list.split(','));
        let pairs = assignments.map(|text| text.split_once('=').unwrap_or(("", text)));
        pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    /// The values that the chart is given, each with its key.
    pub(super) fn given(&self) -> Vec<(String, String)> {
        let mut given = self.assignments();
        visit_scalars(&self.values, "", &mut |key, text| given.push((key.into(), text.into())));
        given
    }
}
