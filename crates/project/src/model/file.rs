//! Finds and reads `windlass.yaml`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use windlass_formats::project::FILE_NAME;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, Position};
use windlass_render::files;

use super::{Includes, Project, Unit, order, verbatim};
use crate::health_rules::DeclaredRules;

impl Project {
    pub fn is_file_name(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default();
        [FILE_NAME, "windlass.yml"].iter().any(|known| name.eq_ignore_ascii_case(known))
    }

    /// The project's file in `directory`, if it has one.
    pub fn find(directory: &Path) -> Option<PathBuf> {
        let listed = std::fs::read_dir(if directory == Path::new("") { Path::new(".") } else { directory }).ok()?;
        let names = listed.flatten().map(|entry| entry.file_name()).filter(|name| Self::is_file_name(name.as_ref()));
        names.min_by_key(|name| (name != FILE_NAME, name.clone())).map(|name| directory.join(name))
    }

    /// Reads the project in `file`, which messages call `shown_as`.
    ///
    /// `place` says where the file is kept. It names a project that has no `metadata.name`.
    pub fn read(file: &Path, shown_as: &Path, place: &str) -> Result<Self, Vec<Diagnostic>> {
        Self::parse(&files::read_text(file)?, file, shown_as, place)
    }

    /// Reads a project as if `file` held `text`.
    pub(crate) fn parse(text: &str, file: &Path, shown_as: &Path, place: &str) -> Result<Self, Vec<Diagnostic>> {
        let document = parse_document(text, FileName::new(&shown_as.to_string_lossy()))?;
        let written = windlass_formats::Project::read(&document)?;
        let mut units = order::units(&written);
        refuse_doubled_targets(&units)?;
        let health_rules = DeclaredRules::of_project(&written.health, text);
        let rules_of_apps: HashMap<_, _> =
            written.apps.iter().map(|app| (app.name.as_str(), health_rules.under(&app.health))).collect();
        for unit in &mut units {
            unit.health_rules = rules_of_apps.get(unit.app.as_str()).cloned().unwrap_or_default();
        }
        let name = match (written.metadata, file.file_name()) {
            (Some(metadata), _) => metadata.name.0,
            (None, Some(own_name)) if !Self::is_file_name(file) => format!("{place}/{}", own_name.to_string_lossy()),
            (None, _) => place.into(),
        };
        let base = file.parent().unwrap_or(Path::new(""));
        let includes = Includes {
            entries: written.include,
            clusters: written.clusters,
            working_tree: written.working_tree,
            ..Includes::default()
        };
        let windlass_formats::Project { prune_apps: prunes_apps, stages, notify, .. } = written;
        let file = Some((file.to_owned(), place.to_owned()));
        let project =
            Self { file, health_rules, includes, prunes_apps, stages, notify, ..Self::new(name, base, units) };
        let problems = if project.has_includes() { Vec::new() } else { project.problems_of_stages() };
        if problems.is_empty() { Ok(project) } else { Err(problems) }
    }
}

fn parse_document(text: &str, name: FileName) -> Result<Node, Vec<Diagnostic>> {
    let mut documents = yaml::parse(text, name, Dialect::Settings)?;
    for (document, spelt) in documents.iter_mut().zip(yaml::parse(text, name, Dialect::Kustomize)?) {
        verbatim::keep_vars_as_written(document, &spelt);
    }
    match &documents[..] {
        [document] => Ok(document.clone()),
        [] => {
            let problem = Diagnostic::error("the project's file is empty").at(Position::whole_file(name));
            Err(problem.hint("remove it, and `windlass init` writes a first one").into())
        }
        [_, second, ..] => {
            let problem = Diagnostic::error("a project is one document, and this is a second").at(second.position);
            Err(problem.hint("list all apps under `apps` of the first").into())
        }
    }
}

fn refuse_doubled_targets(units: &[Unit]) -> Result<(), Vec<Diagnostic>> {
    let mut places = HashMap::new();
    let mut problems = Vec::new();
    for unit in units {
        if let Some(first) = places.insert((&unit.app, &unit.context, &unit.namespace), unit) {
            problems.push(same_place(first, unit));
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

pub(crate) fn same_place(first: &Unit, second: &Unit) -> Diagnostic {
    Diagnostic::error(format!("{first} and {second} go to the same cluster and namespace"))
        .at(second.position)
        .hint("give each target its own context or namespace, or they would undo each other")
}
