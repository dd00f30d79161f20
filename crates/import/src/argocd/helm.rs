//! A source's `helm`.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use windlass_fetch::address;
use windlass_formats::Written;
use windlass_formats::project::{Place, ReadAs, Source, ValuesFile};
use windlass_formats::values::{AnyMap, Scalar};
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node};
use windlass_render::files;
use windlass_render::kustomize::clean;

use super::environment::Environment;
use super::source::fits_path;
use crate::nodes::{self, given};
use crate::reader::within;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Helm {
    release_name: String,
    namespace: String,
    value_files: Vec<Written<String>>,
    ignore_missing_value_files: bool,
    values: Written<String>,
    values_object: Option<Written<AnyMap>>,
    parameters: Vec<Parameter>,
    file_parameters: Vec<Parameter>,
    skip_crds: bool,
    skip_schema_validation: bool,
    kube_version: String,
    api_versions: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Parameter {
    name: String,
    value: Option<Scalar>,
    force_string: bool,
    path: String,
}

impl Helm {
    pub fn apply_to(&self, source: &mut Source, environment: &Environment) -> Result<(), Diagnostic> {
        let sources = environment.sources;
        source.imported.release_namespace = given(&self.namespace);
        source.imported.read_as = Some(ReadAs::Chart);
        source.release_name = given(&self.release_name).or_else(|| Some(sources.document.name().into()));
        source.skip_crds = self.skip_crds;
        source.imported.skips_schema = self.skip_schema_validation;
        source.kube_version = given(&self.kube_version);
        source.api_versions = self.api_versions.clone();
        source.values = self.values()?;
        for name in &self.value_files {
            let files = &mut source.imported.values_files;
            for file in self.files_named(name, environment).map_err(|problem| problem.at(name.position()))? {
                // A file is read once, at its first place.
                if files.iter().all(|earlier| (&earlier.place, &earlier.path) != (&file.place, &file.path)) {
                    files.push(file);
                }
            }
        }
        for parameter in &self.file_parameters {
            let (place, path) = locate(&environment.expand(&parameter.path)?, environment)?;
            let target_path = Some(parameter.name.clone());
            source.imported.strongest_files.push(ValuesFile { place, path, is_optional: false, target_path });
        }
        let is_overridden = |it: &Parameter| self.file_parameters.iter().any(|file| file.name == it.name);
        for parameter in self.parameters.iter().filter(|parameter| !is_overridden(parameter)) {
            let value = environment.expand(parameter.value.as_ref().map_or("", |value| &value.0))?;
            let flags = if parameter.force_string { &mut source.set_string } else { &mut source.set };
            flags.push(format!("{}={}", parameter.name, escaped(&value)));
        }
        Ok(())
    }

    /// `valuesObject` takes the place of `values`. The two are not merged.
    fn values(&self) -> Result<Option<Written<AnyMap>>, Diagnostic> {
        if self.values_object.is_some() {
            return Ok(self.values_object.clone());
        }
        if self.values.starts_with(windlass_render::SOPS_MARK) {
            return Err(self.values.error("helm.values is encrypted").hint("`plan` and `render --decrypt` read it"));
        }
        let position = self.values.position();
        // Helm ends the last line of a file, which shows in a block of text.
        let text = format!("{}\n", self.values.strip_suffix('\n').unwrap_or(&self.values));
        let documents = yaml::parse(&text, FileName::new("helm.values"), Dialect::Settings).map_err(|problem| {
            let line = problem.position.map_or(0, |at| at.line);
            problem.note(format!("on line {line} of helm.values")).at(position)
        })?;
        let mut values: Node = documents.into_iter().next().unwrap_or_default();
        if !values.is_null() && values.as_map().is_none() {
            return Err(self.values.error(format!("helm.values must hold a map, not {}", values.type_name())));
        }
        files::relocate(&mut values, position);
        Ok(nodes::any_map(values))
    }

    /// The files that an entry of `valueFiles` stands for. Those of a pattern come in the order of their names.
    fn files_named(&self, name: &str, environment: &Environment) -> Result<Vec<ValuesFile>, Diagnostic> {
        // This is the mark of the plugin helm-secrets. Here an encrypted file needs none.
        let name = name.strip_prefix("secrets://").unwrap_or(name);
        let (place, path) = locate(name, environment)?;
        let is_optional = self.ignore_missing_value_files;
        let file_at = |path: PathBuf| ValuesFile { place: place.clone(), path, is_optional, target_path: None };
        let pattern = path.to_string_lossy();
        if !pattern.contains(['*', '?', '[']) {
            return Ok(vec![file_at(path.clone())]);
        }
        if place == Place::Chart {
            return Err(Diagnostic::error("a pattern cannot name files within a remote chart").hint("list the files"));
        }
        let is_plain = |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(['*', '?', '[']);
        let start: PathBuf = path.iter().take_while(is_plain).collect();
        let root = environment.sources.reader.folder(&place)?;
        let below = root.locate(&start).and_then(|directory| root.inside(&directory).all_files()).unwrap_or_default();
        let mut found: Vec<_> = below.iter().map(|file| start.join(file)).collect();
        found.retain(|file| fits_path(&pattern, &file.to_string_lossy()));
        if found.is_empty() && !is_optional {
            return Err(Diagnostic::error(format!("no file of values matches {name}")));
        }
        // A file that is also named by itself keeps that place in the order.
        let named: Vec<_> = self.value_files.iter().filter_map(|other| locate(other, environment).ok()).collect();
        found.retain(|file| !named.contains(&(place.clone(), file.clone())));
        Ok(found.into_iter().map(file_at).collect())
    }
}

/// A path starts in the chart; after `/`, in its repository; and after `$NAME/`, in the source with that `ref`.
fn locate(name: &str, environment: &Environment) -> Result<(Place, PathBuf), Diagnostic> {
    let sources = environment.sources;
    if let Some((alias, path)) = name.strip_prefix('$').and_then(|rest| rest.split_once('/'))
        && !alias.trim_start_matches('{').starts_with("ARGOCD_")
    {
        let source = sources.all.iter().find(|source| source.alias == alias);
        let source =
            source.ok_or_else(|| Diagnostic::error(format!("no source of the Application has `ref: {alias}`")))?;
        return Ok((sources.place_of(source), within(environment.expand(path)?)));
    }
    let name = environment.expand(name)?;
    if name.contains("://") {
        let problem =
            Diagnostic::error(format!("values are not read from an address, as {} is", address::shown(&name)));
        return Err(problem.hint("keep the file in git, and name it through a source with a `ref`"));
    }
    let start = environment.place.map_or(PathBuf::new(), |_| within(&environment.source.path));
    let path = clean(&start.join(&name));
    if path.starts_with(Path::new("..")) {
        return Err(Diagnostic::error(format!("{name} leads out of the repository")));
    }
    Ok((environment.place.cloned().unwrap_or(Place::Chart), within(path)))
}

/// To helm a comma starts the next assignment, unless it is in a list.
fn escaped(value: &str) -> String {
    if value.starts_with('{') && value.ends_with('}') {
        value.to_owned()
    } else {
        value.replace("\\,", ",").replace(',', "\\,")
    }
}
