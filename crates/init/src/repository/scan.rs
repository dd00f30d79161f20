//! One pass over the directory, which says what kind of thing lies where.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use windlass_import::Tool;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, Object};
use windlass_render::files;

use super::{KUSTOMIZATIONS, children, is_chart, kustomization_in, settings};
use crate::fields::Fields;
use crate::paths;

#[derive(Default)]
pub struct Scan {
    /// Without components.
    pub kustomizations: Vec<PathBuf>,
    pub components: Vec<PathBuf>,
    /// Without those in other charts.
    pub charts: Vec<PathBuf>,
    /// The directories that have a `main.jsonnet`.
    pub programs: Vec<PathBuf>,
    /// The files that hold objects and nothing else, outside charts.
    pub manifests: Vec<PathBuf>,
    /// The files, templates too, that have a controller deploy something.
    pub deploying: Vec<(PathBuf, Tool)>,
    /// The controllers' documents as they are written.
    pub documents: BTreeMap<PathBuf, Vec<Object>>,
    pub helmfiles: Vec<PathBuf>,
}

impl Scan {
    /// Also gives what could not be read. Links to directories are not followed.
    pub fn of(directory: &Path) -> (Self, Vec<Diagnostic>) {
        let (mut scan, mut problems) = (Self::default(), Vec::new());
        let mut pending = vec![directory.to_owned()];
        while let Some(path) = pending.pop() {
            if path.is_file() {
                problems.extend(scan.add_file(&path).err().map(|problem| unread(&path, &problem.message, &problem)));
            } else if path.is_dir() && !path.is_symlink() {
                if let Err(why) = path.read_dir() {
                    problems.push(unread(&path, &why.to_string(), &Diagnostic::error("")));
                }
                if scan.add_directory(&path) {
                    pending.extend(children(&path).into_iter().rev().filter(|it| !is_foreign(it)));
                }
            }
        }
        (scan, problems)
    }

    /// Adds the controllers' documents that the kustomizations here bring in from outside `directory`.
    pub fn add_outside<'a>(&mut self, directory: &Path, reaches: impl Iterator<Item = &'a super::Reach>) {
        let files: BTreeSet<_> =
            reaches.flat_map(|reach| &reach.files).filter(|it| !it.starts_with(directory)).collect();
        let mut outside = Self::default();
        for file in files {
            // Whoever builds with the file reports what is wrong with it.
            let _ = outside.add_file(file);
        }
        self.deploying.append(&mut outside.deploying);
        self.documents.append(&mut outside.documents);
    }

    pub fn controller_documents(&self) -> impl Iterator<Item = &Object> {
        self.documents.values().flatten()
    }

    /// Says whether to look inside.
    fn add_directory(&mut self, directory: &Path) -> bool {
        if let Some(file) = kustomization_in(directory) {
            let kustomization = Object(settings(&file));
            if kustomization.kind() == "Component" {
                self.components.push(directory.to_owned());
            } else if Tool::of(&kustomization).is_none() {
                self.kustomizations.push(directory.to_owned());
            }
        } else if is_chart(directory) {
            self.charts.push(directory.to_owned());
            // The chart `argocd-apps` makes documents of its values.
            if settings(&directory.join("Chart.yaml"))
                .list("dependencies")
                .iter()
                .any(|it| it.text("name") == "argocd-apps")
            {
                self.deploying.push((directory.join("values.yaml"), Tool::ArgoCd));
            }
            let templates = super::Reach::of(directory).files;
            let templates = templates.into_iter().filter(|file| file.starts_with(directory.join("templates")));
            self.deploying.extend(templates.filter(|it| writes_applications(it)).map(|it| (it, Tool::ArgoCd)));
            return false;
        } else if directory.join("main.jsonnet").is_file() {
            self.programs.push(directory.to_owned());
        }
        true
    }

    fn add_file(&mut self, file: &Path) -> Result<(), Diagnostic> {
        if is_helmfile(file) {
            self.helmfiles.push(file.to_owned());
            return Ok(());
        }
        if !paths::is_manifest(file) {
            return Ok(());
        }
        let text = files::read_text(file)?;
        if files::has_extension(file, &["json"]) && !text.contains("apiVersion") {
            return Ok(());
        }
        let mut objects = Vec::new();
        for document in yaml::parse(&text, files::name(file), Dialect::Kubectl)? {
            let is_list = document.text("kind").ends_with("List") && document.has("items");
            objects
                .extend(if is_list { document.list("items").to_vec() } else { vec![document] }.into_iter().map(Object));
        }
        let is_kustomization = KUSTOMIZATIONS.contains(&&*paths::file_name(file));
        if !objects.is_empty() && !is_kustomization && objects.iter().all(is_object) {
            self.manifests.push(file.to_owned());
        }
        objects.retain(|object| Tool::of(object).is_some());
        for controller in [Tool::Flux, Tool::ArgoCd] {
            if objects.iter().any(|object| Tool::deploys(object) && Tool::of(object) == Some(controller)) {
                self.deploying.push((file.to_owned(), controller));
            }
        }
        if !objects.is_empty() {
            self.documents.insert(file.to_owned(), objects);
        }
        Ok(())
    }
}

fn unread(path: &Path, why: &str, problem: &Diagnostic) -> Diagnostic {
    Diagnostic::warning(format!("cannot be read: {why}")).at(problem.position.unwrap_or_else(|| files::whole(path)))
}

fn is_helmfile(file: &Path) -> bool {
    files::has_extension(file, &["yaml", "yml", "gotmpl"])
        && (paths::file_name(file).starts_with("helmfile.") || paths::parent(file).ends_with("helmfile.d"))
}

/// What is hidden, serves tests, or was fetched or built by another tool.
fn is_foreign(path: &Path) -> bool {
    let name = paths::file_name(path);
    let is_vendored = name == "vendor"
        && ["jsonnetfile.json", "go.mod", "composer.json"].iter().any(|it| paths::parent(path).join(it).exists());
    name.starts_with('.')
        || ["node_modules", "tests", "testdata", "fixtures"].contains(&name.as_str())
        || is_vendored
        || path.join("CACHEDIR.TAG").exists()
}

/// Many tools write their settings in the shape of an object.
fn is_object(document: &Object) -> bool {
    const TOOLS: [&str; 8] = [
        "kustomize.config.k8s.io",
        "tanka.dev",
        "skaffold",
        "kind.x-k8s.io",
        "k3d.io",
        "eksctl.io",
        "backstage.io",
        "kpt.dev",
    ];
    let is_named = document.has("metadata.name") || document.has("metadata.generateName");
    let is_for_tool = TOOLS.contains(&document.group()) || document.api_version() == "builtin";
    is_named && document.has("apiVersion") && document.has("kind") && !is_for_tool
}

fn writes_applications(template: &Path) -> bool {
    let is_kind = |line: &str| {
        let kind = line.strip_prefix("kind:").map(|kind| kind.trim().trim_matches(['"', '\'']));
        matches!(kind, Some("Application" | "ApplicationSet"))
    };
    files::read_text(template).is_ok_and(|text| text.contains("argoproj.io/") && text.lines().any(is_kind))
}
