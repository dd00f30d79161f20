//! A chart that is named as a source.

use std::path::{Path, PathBuf};

use tempfile::TempDir;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, from_json};

use super::dependencies::Completer;
use super::program::{Call, credentials, scratch};
use super::{Helm, HelmOptions, Remote, Template};
use crate::{Options, Rendered, files, objects};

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
    let listed =
        Helm::default().run(Call::new(None, "repo list --output=json"), "list repositories").unwrap_or_default();
    let repos: Vec<Node> = from_json(listed.as_bytes()).unwrap_or_default();
    repos.iter().any(|entry| entry.str_at(&["name"]) == Some(repo))
}

/// A chart and its values, fetched and read once however often it is rendered: a pipe gives its values only once.
pub(crate) struct ChartSource {
    chart: PathBuf,
    shown_as: String,
    values: Vec<String>,
    _scratch: TempDir,
}

impl ChartSource {
    pub fn fetch(path: &Path, is_remote: bool, options: &HelmOptions, helm: &Helm) -> Result<Self, Vec<Diagnostic>> {
        let values = crate::all(options.values.iter().map(|file| Ok(read_values(file)?)))?;
        let scratch = scratch()?;
        let name = path.to_string_lossy();
        let chart = if is_remote {
            let (repo, version) = (options.repo.as_deref().filter(|_| !name.contains('/')), options.version.as_deref());
            helm.pull(None, Remote { chart: &name, repo, version, plain_http: options.plain_http }, scratch.path())?
        } else if options.repo.is_some() || options.version.is_some() {
            let problem = Diagnostic::error("--repo and --version are for a remote chart, and this one is local");
            return Err(problem.at(files::whole(path)).hint("leave them out, or give the chart's bare name").into());
        } else {
            path.metadata().map_err(|why| files::unreadable(path, &why))?;
            Completer { helm, scratch: scratch.path(), plain_http: options.plain_http }.complete(path)?
        };
        let shown_as =
            credentials(&name).map_or(name.to_string(), |secret| name.replacen(&format!("{secret}@"), "", 1));
        Ok(Self { chart, shown_as, values, _scratch: scratch })
    }

    pub fn render(&self, options: &Options, helm: &Helm) -> Result<Rendered, Vec<Diagnostic>> {
        let (flags, destination) = (&options.helm, &options.destination);
        let cluster = destination.cluster.as_ref();
        if cluster.is_some() && (flags.kube_version.is_some() || !flags.api_versions.is_empty()) {
            helm.warn(Diagnostic::warning(
                "Helm 4 asks the cluster, and then ignores --kube-version and --api-versions",
            ));
        }
        let served = cluster.into_iter().flat_map(|cluster| &cluster.api_versions);
        let template = Template {
            chart: self.chart.clone(),
            shown_as: Some(&self.shown_as),
            release: flags.release_name.as_deref().or(destination.app.as_deref()),
            namespace: destination.namespace.as_deref(),
            values: &self.values,
            set: &flags.set,
            set_string: &flags.set_string,
            kube_version: flags.kube_version.as_deref().or(cluster.map(|cluster| &*cluster.kube_version)),
            api_versions: flags.api_versions.iter().chain(served).map(String::as_str).collect(),
            include_crds: true,
            skip_tests: true,
            cluster,
            ..Template::default()
        };
        let objects = objects::from_documents(helm.template(&template, Dialect::Kubectl)?)?;
        Ok(Rendered { objects, ..Rendered::default() })
    }
}

/// Checked here because helm's errors would name our copy of the file, and may quote it.
fn read_values(file: &Path) -> Result<String, Diagnostic> {
    let is_stdin = file == Path::new("-");
    let name = if is_stdin { FileName::new(files::STDIN) } else { files::name(file) };
    let text = if is_stdin { files::read_stdin()? } else { files::read_text(file)? };
    for document in yaml::parse(&text, name, Dialect::Settings)? {
        if objects::is_encrypted(&document) {
            let problem = Diagnostic::error("these values are encrypted with SOPS").at(document.position);
            return Err(problem.hint("decrypt them first, for example: --values <(sops --decrypt FILE)"));
        }
        if document.as_map().is_none() {
            let problem = Diagnostic::error(format!("values must be a map, not {}", document.type_name()));
            return Err(problem.at(document.position).hint("write them as `key: value`"));
        }
    }
    Ok(text)
}
