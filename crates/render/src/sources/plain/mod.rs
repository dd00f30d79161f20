//! Manifests as they are: files, directories of them, and standard input.

mod filter;
mod ignored;
mod walk;

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, Object};

use crate::bounds::{Guard, Tally};
use crate::io::fence::Fence;
use crate::io::files;
use crate::reader::Reader;
use crate::sources::detect;
use crate::transforms::sops;
use crate::{Rendered, all, objects};
pub(crate) use filter::Filter;
pub(crate) use ignored::Ignored;
use walk::{Manner, Walk};

/// Argo CD passes over a file that has this anywhere.
const SKIP_MARK: &str = "+argocd:skip-file-rendering";

type Outcome = Result<Rendered, Vec<Diagnostic>>;

pub(crate) fn render(path: &Path, reader: &Reader) -> Outcome {
    if path.starts_with("http:") || path.starts_with("https:") {
        let problem = Diagnostic::error("manifests are not read from a URL");
        return Err(problem.hint("download the file, or list the URL under `resources` in a kustomization").into());
    }
    let read = |file: &Path| objects_of(file, documents(reader.text_as_it_stands(file)?, files::name(file), reader));
    if !path.is_dir() {
        return read(path);
    }
    read_each(
        Walk { root: path, manner: Manner::Plain, filter: &Filter::default(), fence: &reader.fence },
        &reader.guard,
        read,
    )
}

/// Reads a directory as Argo CD does, which runs jsonnet files and passes over those that hold no objects.
pub(crate) fn render_directory(
    root: &Path,
    filter: &Filter,
    reader: &Reader,
    run_jsonnet: impl Fn(&Path) -> Outcome + Sync,
) -> Outcome {
    read_each(Walk { root, manner: Manner::ArgoCd, filter, fence: &reader.fence }, &reader.guard, |file| {
        if files::has_extension(file, &["jsonnet"]) {
            return run_jsonnet(file);
        }
        let text = reader.text_as_it_stands(file)?;
        if text.contains(SKIP_MARK) {
            return Ok(Rendered::default());
        }
        let is_foreign = |it: &Node| it.get("kind").is_none() && it.get("metadata").is_none() && !sops::is_opaque(it);
        match documents(text, files::name(file), reader) {
            Ok(documents) if !documents.is_empty() && documents.iter().all(is_foreign) => {
                let warning = Diagnostic::warning("a file that holds no Kubernetes object is left out");
                let warnings = vec![warning.at(files::whole(file)).hint("name it under `exclude`")];
                Ok(Rendered { warnings, ..Rendered::default() })
            }
            documents => objects_of(file, documents),
        }
    })
}

/// The resources of the kustomization that Flux makes up for a directory, and warnings.
pub(crate) fn list_for_flux(
    root: &Path,
    filter: &Filter,
    fence: &Fence,
) -> Result<(Vec<PathBuf>, Vec<Diagnostic>), Vec<Diagnostic>> {
    let found = Walk { root, manner: Manner::Flux, filter, fence }.run();
    if found.errors.is_empty() { Ok((found.paths, found.warnings)) } else { Err(found.errors) }
}

pub(crate) fn render_stdin(reader: &Reader) -> Outcome {
    objects::from_documents(documents(files::read_stdin()?, FileName::new(files::STDIN), reader)?).map(only)
}

/// Reads the objects of a file, of a directory, or else of standard input, in their order.
///
/// Nothing is decrypted, expanded or merged, so an object may come twice.
pub fn read_as_they_stand(path: Option<&Path>) -> Result<Vec<Object>, Vec<Diagnostic>> {
    let parse = |text: String, name| objects::from_documents_leniently(yaml::parse(&text, name, Dialect::Kubectl)?);
    let read = |file: &Path| parse(files::read_text(file)?, files::name(file));
    match path {
        None => parse(files::read_stdin()?, FileName::new(files::STDIN)),
        Some(root) if root.is_dir() => {
            let walk = Walk { root, manner: Manner::Plain, filter: &Filter::default(), fence: &Fence::default() };
            let guard = Guard::default();
            Ok(guard.conclude(read_each(walk, &guard, |file| read(file).map(only)))?.objects)
        }
        Some(file) => read(file),
    }
}

fn read_each(walk: Walk, guard: &Guard, read: impl Fn(&Path) -> Outcome + Sync) -> Outcome {
    let walk::Found { paths, errors, warnings } = walk.run();
    let size = Tally::new(guard);
    let read_and_count = |file: &PathBuf| {
        guard.check()?;
        let part = read(file)?;
        size.add_trees(part.objects.iter().map(|object| &object.0))?;
        Ok(part)
    };
    let mut results: Vec<_> = paths.par_iter().map(read_and_count).collect();
    if !errors.is_empty() {
        results.insert(0, Err(errors));
    }
    let mut whole = Rendered { warnings, ..Rendered::default() };
    for part in all(results)? {
        whole.objects.extend(part.objects);
        whole.warnings.extend(part.warnings);
    }
    Ok(whole)
}

fn documents(text: String, name: FileName, reader: &Reader) -> Result<Vec<Node>, Diagnostic> {
    reader.sops.open_objects(text, name)?.parse(Dialect::Kubectl)
}

fn objects_of(path: &Path, documents: Result<Vec<Node>, Diagnostic>) -> Outcome {
    let objects = documents.map_err(Vec::from).and_then(objects::from_documents);
    objects.map(only).map_err(|problems| match detect::marked_by(path) {
        Some((marker, kind)) if path.ends_with(marker) => misread(path, kind, "name its directory instead".into()),
        Some((marker, kind)) => misread(path, kind, format!("rename it to {marker}, and name its directory")),
        None => problems,
    })
}

fn only(objects: Vec<Object>) -> Rendered {
    Rendered { objects, ..Rendered::default() }
}

fn misread(path: &Path, kind: detect::Kind, hint: String) -> Vec<Diagnostic> {
    Diagnostic::error(format!("this file is part of {kind}, not a manifest")).at(files::whole(path)).hint(hint).into()
}
