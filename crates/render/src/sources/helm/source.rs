//! A chart that is named as a source.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use windlass_fetch::address;
use windlass_manifest::yaml::Dialect;
use windlass_manifest::{Diagnostic, Node};

use super::chart::{Chart, is_crd_file};
use super::dependencies::Completer;
use super::program::{Scratch, no_scratch, scratch};
use super::{Helm, Remote, Template, contents, values};
use crate::io::fence::Fence;
use crate::io::{alias, files};
use crate::options::{HelmOptions, Options, Search};
use crate::reader::Reader;
use crate::{Rendered, objects};

/// Whether `path` names a chart elsewhere, rather than something on disk.
pub(crate) fn is_remote(path: &Path, options: &HelmOptions) -> bool {
    let Some(name) = path.to_str() else { return false };
    match name.split_once('/') {
        Some(("oci:", _)) => true,
        Some(("http:" | "https:", _)) => files::has_extension(path, &["tgz"]),
        Some((repo, chart)) => !repo.is_empty() && !chart.contains('/') && !Path::new(repo).exists() && is_added(repo),
        None => options.repo.is_some() && !name.starts_with('.') && !path.is_file(),
    }
}

/// Whether `helm repo add` was given this name. If not, `REPO/NAME` is a mistyped path.
fn is_added(repo: &str) -> bool {
    super::repositories::address_of(repo).is_some()
}

/// A chart and its values, fetched and read once however often it is rendered: a pipe gives its values only once.
pub(crate) struct ChartSource {
    chart: PathBuf,
    shown_as: String,
    values: Node,
    scratch: Scratch,
}

impl ChartSource {
    /// `name` is a chart in `repo`; without one, `REPO/NAME`, an OCI reference or a URL.
    pub fn remote(
        name: &str,
        repo: Option<&str>,
        values: Node,
        options: &HelmOptions,
        helm: &Helm,
    ) -> Result<Self, Diagnostic> {
        let scratch = scratch()?;
        let remote = Remote { chart: name, repo, version: options.version.as_deref(), plain_http: options.plain_http };
        let chart = helm.pull(None, remote, scratch.path())?;
        Ok(Self { chart, shown_as: address::shown(name), values, scratch })
    }

    pub fn local(path: &Path, values: Node, options: &HelmOptions, helm: &Helm) -> Result<Self, Diagnostic> {
        if options.repo.is_some() || options.version.is_some() {
            let problem = Diagnostic::error("--repo and --version are for a remote chart, and this one is local");
            return Err(problem.at(files::whole(path)).hint("leave them out, or give the chart's bare name"));
        }
        helm.reader.fence.check(path)?;
        path.metadata().map_err(|why| files::unreadable(path, why))?;
        let scratch = scratch()?;
        let chart = Completer { helm, scratch: scratch.path(), plain_http: options.plain_http }.complete(path)?;
        let values = values::merged(encrypted_defaults(path, &helm.reader)?.into_iter().chain([values]));
        Ok(Self { chart, shown_as: alias::shown(path).into_owned(), values, scratch })
    }

    /// Makes the chart a copy whose files can be read and changed, and returns the directory of that.
    pub fn unpack(&mut self, helm: &Helm) -> Result<PathBuf, Diagnostic> {
        let copy = self.scratch.path().join("unpacked");
        let is_copy_already = self.chart.starts_with(self.scratch.path());
        let fence = if is_copy_already { Fence::default() } else { helm.reader.fence.clone() };
        contents::walk(&self.chart, &fence, &|path, _| path.ends_with(".git"), &mut |path, read| {
            let file = copy.join(path);
            fs::create_dir_all(file.parent().unwrap_or(&copy))?;
            fs::write(file, read()?)
        })?;
        self.chart = copy.clone();
        Ok(copy)
    }

    /// Empties the `values.yaml` of a chart that has been unpacked.
    pub fn drop_default_values(&mut self) -> Result<(), Diagnostic> {
        self.values = Node::default();
        fs::write(self.scratch.path().join("unpacked/values.yaml"), "").map_err(no_scratch)
    }

    pub fn with_values(self, values: Node) -> Self {
        Self { values: values::merged([self.values, values]), ..self }
    }

    /// Whether the chart's text or its values have what is searched for. A chart's `crds` do not count.
    fn may_give(&self, search: &Search, flags: &HelmOptions) -> Result<bool, Diagnostic> {
        let given = format!("{} {}", self.values.to_json(), [&flags.set[..], &flags.set_string].concat().join(" "));
        let chart = Chart::read(&self.chart, &given)?;
        let texts = chart.files.iter().filter(|(path, _)| !is_crd_file(path) && !path.ends_with(".md"));
        Ok(texts.map(|(_, text)| text.as_slice()).chain([given.as_bytes()]).any(|text| search.pattern.is_match(text)))
    }

    pub fn render(&self, options: &Options, helm: &Helm) -> Result<Rendered, Vec<Diagnostic>> {
        if let Some(search) = &options.search
            && !self.may_give(search, &options.helm)?
        {
            search.has_passed_over.store(true, Ordering::Relaxed);
            return Ok(Rendered::default());
        }
        let flags = &options.helm;
        let destination = &options.destination;
        let template = Template {
            chart: self.chart.clone(),
            shown_as: Some(&self.shown_as),
            release: flags.release_name.as_deref().or(destination.app.as_deref()),
            namespace: flags.release_namespace.as_deref().or(destination.namespace.as_deref()),
            values: self.values.clone(),
            set: &flags.set,
            set_string: &flags.set_string,
            kube_version: flags.kube_version.as_deref(),
            api_versions: flags.api_versions.iter().map(String::as_str).collect(),
            include_crds: !flags.skip_crds,
            skip_tests: true,
            skips_schema: flags.skips_schema,
            ..Template::default()
        };
        let objects = objects::from_documents(helm.template(&template, Dialect::Kubectl)?)?;
        Ok(Rendered { objects, ..Rendered::default() })
    }
}

/// helm would take a chart's own values as they stand, encrypted or not.
fn encrypted_defaults(chart: &Path, reader: &Reader) -> Result<Option<Node>, Diagnostic> {
    let file = chart.join("values.yaml");
    let Ok(text) = reader.text_as_it_stands(&file) else { return Ok(None) };
    let text = reader.sops.open(text, files::name(&file))?;
    if !text.was_encrypted() {
        return Ok(None);
    }
    values::parse(&text, reader).map(Some)
}
