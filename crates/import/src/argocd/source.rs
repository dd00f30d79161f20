//! An Application's sources: where each lies, and of what kind it is.

use std::path::Path;

use serde::Deserialize;
use windlass_formats::Written;
use windlass_formats::project::{Directory, Git, LoadRestrictor, Oci, Place, ReadAs, Source};
use windlass_formats::values::Scalar;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FieldPath, Node, Object};
use windlass_render::{Folder, Kind, files, kind_of};

use super::application::Spec;
use super::environment::Environment;
use super::helm::Helm;
use super::kustomize;
use super::settings::Settings;
use crate::nodes::{self, given, is_blank};
use crate::reader::{Reader, source_at, within};

/// A source as an Application writes it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Wanted {
    #[serde(rename = "repoURL")]
    pub repo_url: String,
    target_revision: Option<Scalar>,
    pub path: String,
    chart: String,
    #[serde(rename = "ref")]
    pub alias: String,
    helm: Helm,
    directory: Files,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Files {
    recurse: bool,
    include: String,
    exclude: String,
    jsonnet: Jsonnet,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Jsonnet {
    ext_vars: Vec<Argument>,
    tlas: Vec<Argument>,
    libs: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Argument {
    name: String,
    value: String,
    code: bool,
}

/// The sources of one Application.
pub struct Sources<'a> {
    pub reader: &'a Reader<'a>,
    pub settings: &'a Settings,
    pub document: &'a Object,
    pub spec: &'a Spec,
    pub all: &'a [Written<Wanted>],
}

impl Wanted {
    pub fn revision(&self) -> &str {
        self.target_revision.as_ref().map_or("", |revision| &revision.0)
    }
}

impl Sources<'_> {
    pub fn convert(&self) -> Result<Vec<Written<Source>>, Diagnostic> {
        let is_only_for_values = |it: &Wanted| self.all.len() > 1 && it.path.is_empty() && it.chart.is_empty();
        let mut converted = Vec::new();
        for wanted in self.all.iter().filter(|it| !is_only_for_values(it) || it.repo_url.starts_with("oci://")) {
            let mut source = self.source(wanted).map_err(|problem| {
                let position = problem.position.or(wanted.position());
                problem.at(position)
            })?;
            source.imported.may_repeat_objects = true;
            converted.push(Written::at(source, wanted.position()));
        }
        Ok(converted)
    }

    /// Where the files of a source lie.
    pub fn place_of(&self, wanted: &Wanted) -> Place {
        if !wanted.repo_url.starts_with("oci://") {
            return self.reader.place_of(git(&wanted.repo_url, wanted.revision()));
        }
        let (digest, tag) = match given(wanted.revision()) {
            Some(digest) if digest.starts_with("sha256:") => (Some(digest), None),
            tag => (None, tag),
        };
        let oci = Oci { url: wanted.repo_url.clone(), digest, tag, tag_may_be_range: true, ..Oci::default() };
        Place::Oci { oci, plain_http: self.settings.is_without_tls(&wanted.repo_url) }
    }

    fn source(&self, wanted: &Written<Wanted>) -> Result<Source, Diagnostic> {
        if wanted.repo_url.is_empty() {
            return Err(wanted.error("this source has no repoURL"));
        }
        refuse_plugin(&wanted.node)?;
        if !wanted.chart.is_empty() && !wanted.repo_url.starts_with("oci://") {
            let mut source = self.remote_chart(wanted);
            wanted.helm.apply_to(&mut source, &Environment { sources: self, source: wanted, place: None })?;
            return Ok(source);
        }
        let place = self.place_of(wanted);
        let folder = self.reader.folder(&place)?;
        let directory = folder.locate(&within(&wanted.path))?;
        if !directory.is_dir() {
            return Err(wanted.error(format!("its path {} is no directory", wanted.path)));
        }
        let wanted = &self.with_overrides(wanted, &folder, &directory)?;
        refuse_plugin(&wanted.node)?;
        let environment = Environment { sources: self, source: wanted, place: Some(&place) };
        let mut source = source_at(&place, &wanted.path);
        match kind(wanted, &directory)? {
            Kind::Chart => wanted.helm.apply_to(&mut source, &environment)?,
            Kind::Kustomization => {
                let written = nodes::field(&wanted.node, "kustomize");
                source.kustomize = nodes::any_map(kustomize::overlay(&written, &environment, &folder)?);
                source.imported.is_as_edited = true;
                source.enable_helm = self.settings.has_build_option("--enable-helm");
                let is_unrestricted = self.settings.has_build_option("LoadRestrictionsNone");
                source.load_restrictor = is_unrestricted.then_some(LoadRestrictor::LoadRestrictionsNone);
            }
            Kind::Plain | Kind::Jsonnet => wanted.directory.apply_to(&mut source, &environment)?,
        }
        Ok(source)
    }

    /// An address without a scheme is that of a registry.
    fn remote_chart(&self, wanted: &Wanted) -> Source {
        let version = given(wanted.revision()).filter(|it| it != "*" && it != "HEAD");
        let source = Source { version, ..Source::default() };
        if wanted.repo_url.contains("://") {
            return Source { chart: Some(wanted.chart.clone()), repo: Some(wanted.repo_url.clone()), ..source };
        }
        let chart = format!("oci://{}/{}", wanted.repo_url.trim_end_matches('/'), wanted.chart);
        Source { plain_http: self.settings.is_without_tls(&chart), chart: Some(chart), ..source }
    }

    /// Files beside the manifests override the settings for the tools. The Image Updater writes them.
    fn with_overrides(
        &self,
        wanted: &Written<Wanted>,
        folder: &Folder,
        directory: &Path,
    ) -> Result<Written<Wanted>, Diagnostic> {
        let mut node = wanted.node.clone();
        for name in [".argocd-source.yaml".to_owned(), format!(".argocd-source-{}.yaml", self.document.name())] {
            let file = directory.join(name);
            if !file.is_file() {
                continue;
            }
            for mut overrides in yaml::parse(&folder.read_text(&file)?, files::name(&file), Dialect::Settings)? {
                for fixed in ["repoURL", "path", "targetRevision", "chart"] {
                    overrides.remove_at(&[fixed]);
                }
                merge(&mut node, &overrides);
            }
        }
        windlass_formats::read_known(&node, FieldPath::of(&["spec", "source"]))
    }
}

impl Files {
    fn apply_to(&self, source: &mut Source, environment: &Environment) -> Result<(), Diagnostic> {
        let (include, exclude) = (given(&self.include), given(&self.exclude));
        source.directory = Some(Directory { recurse: Some(self.recurse), include, exclude, flux: false });
        source.imported.read_as = Some(ReadAs::Files);
        source.jpath = self.jsonnet.libs.iter().map(|it| within(it).to_string_lossy().into_owned()).collect();
        let Source { ext_str, ext_code, tla_str, tla_code, .. } = source;
        for (arguments, texts, codes) in
            [(&self.jsonnet.ext_vars, ext_str, ext_code), (&self.jsonnet.tlas, tla_str, tla_code)]
        {
            for argument in arguments {
                let values = if argument.code { &mut *codes } else { &mut *texts };
                values.insert(argument.name.clone(), environment.expand(&argument.value)?);
            }
        }
        Ok(())
    }
}

/// A revision that has the signs of a range of versions is one.
pub fn git(url: &str, revision: &str) -> Git {
    let is_range = revision.contains(['*', '>', '<', '~', '^', '|', ' ']) || revision.ends_with(".x");
    let revision = given(revision).filter(|revision| revision != "HEAD");
    let (reference, semver) = if is_range { (None, revision) } else { (revision, None) };
    Git { url: url.into(), reference, semver }
}

/// Whether a path fits a pattern in which `*` stops at a slash, and `**` does not.
pub fn fits_path(pattern: &str, path: &str) -> bool {
    let escaped = regex::escape(pattern).replace(r"\*\*/", "(?:.*/)?").replace(r"\*\*", ".*").replace(r"\*", "[^/]*");
    let translated = escaped.replace(r"\?", "[^/]").replace(r"\[", "[").replace(r"\]", "]").replace(r"\-", "-");
    regex::Regex::new(&format!("^{translated}$")).is_ok_and(|pattern| pattern.is_match(path))
}

/// Settings for a tool choose that tool, whatever the directory holds.
fn kind(wanted: &Written<Wanted>, directory: &Path) -> Result<Kind, Diagnostic> {
    let tools = [("helm", Kind::Chart), ("kustomize", Kind::Kustomization), ("directory", Kind::Plain)];
    let mut chosen = tools.into_iter().filter(|(field, _)| wanted.node.get(field).is_some_and(says_something));
    let found = kind_of(directory);
    match (chosen.next(), chosen.next()) {
        (Some((one, _)), Some((other, _))) => {
            Err(wanted.error(format!("a source cannot have both `{one}` and `{other}`")))
        }
        (Some((_, Kind::Kustomization)), _) if found != Kind::Kustomization => {
            Err(wanted.error("this source has settings for kustomize, and its directory has no kustomization"))
        }
        (chosen, _) => Ok(chosen.map_or(found, |(_, kind)| kind)),
    }
}

fn says_something(node: &Node) -> bool {
    node.as_map().map_or(!is_blank(node), |map| map.iter().any(|(_, value)| says_something(value)))
}

fn refuse_plugin(source: &Node) -> Result<(), Diagnostic> {
    let Some(plugin) = source.get("plugin").filter(|plugin| !plugin.is_null()) else { return Ok(()) };
    let text = format!("it is rendered by a plugin {}", plugin.str_at(&["name"]).unwrap_or("of Argo CD"));
    Err(Diagnostic::error(text).at(plugin.position).hint("plugins are not run; commit or push what it renders"))
}

/// Merges as a JSON merge patch does.
fn merge(node: &mut Node, patch: &Node) {
    if patch.as_map().is_none() || node.as_map().is_none() {
        *node = patch.clone();
        return;
    }
    for (key, value) in patch.entries_at(&[]) {
        let mut inner = nodes::field(node, key);
        merge(&mut inner, value);
        node.set_at(&[key], inner);
    }
}
