//! Manifests as they are: files, directories of them, and standard input.

mod walk;

use std::path::Path;

use rayon::prelude::*;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Object, Severity};

use crate::{Rendered, all, detect, files, objects};

pub(crate) fn render(path: &Path) -> Result<Rendered, Vec<Diagnostic>> {
    if path.starts_with("http:") || path.starts_with("https:") {
        let problem = Diagnostic::error("manifests are not read from a URL");
        return Err(problem.hint("download the file, or list the URL under `resources` in a kustomization").into());
    }
    if !path.is_dir() {
        return Ok(Rendered { objects: read_file(path)?, ..Rendered::default() });
    }
    let walk::Found { files, problems } = walk::manifests_in(path);
    let (errors, warnings): (Vec<_>, _) = problems.into_iter().partition(|it| it.severity == Severity::Error);
    let mut results: Vec<_> = files.par_iter().map(|file| read_file(file)).collect();
    if !errors.is_empty() {
        results.insert(0, Err(errors));
    }
    let objects = all(results)?.into_iter().flatten().collect();
    Ok(Rendered { objects, warnings, ..Rendered::default() })
}

pub(crate) fn render_stdin() -> Result<Rendered, Vec<Diagnostic>> {
    Ok(Rendered { objects: read(&files::read_stdin()?, FileName::new(files::STDIN))?, ..Rendered::default() })
}

fn read_file(path: &Path) -> Result<Vec<Object>, Vec<Diagnostic>> {
    read(&files::read_text(path)?, files::name(path)).map_err(|problems| match detect::marked_by(path) {
        Some((marker, kind)) if path.ends_with(marker) => misread(path, kind, "name its directory instead".into()),
        Some((marker, kind)) => misread(path, kind, format!("rename it to {marker}, and name its directory")),
        None => problems,
    })
}

fn misread(path: &Path, kind: detect::Kind, hint: String) -> Vec<Diagnostic> {
    Diagnostic::error(format!("this file is part of {kind}, not a manifest")).at(files::whole(path)).hint(hint).into()
}

fn read(text: &str, name: FileName) -> Result<Vec<Object>, Vec<Diagnostic>> {
    objects::from_documents(yaml::parse(text, name, Dialect::Kubectl)?)
}
