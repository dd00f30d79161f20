//! Finds Argo CD's settings among the files of the working tree.
//!
//! They are often applied by hand, so no document renders them. What is rendered wins over what is found here.

use std::path::Path;

use windlass_formats::project::Place;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, Object};
use windlass_render::{Folder, Kind, files, kind_of};

use super::{GROUP, SECRET_TYPE, is_setting, settings};
use crate::reader::Reader;

#[derive(Default)]
pub struct Found {
    pub objects: Vec<Object>,
    /// Why a file that seems to hold an AppProject cannot be read.
    pub problem: Option<Diagnostic>,
}

pub fn settings(reader: &Reader) -> Found {
    let mut found = Found::default();
    let Ok(root) = reader.folder(&Place::Base) else { return found };
    let mut paths = root.all_files().unwrap_or_default();
    paths.retain(|path| files::has_extension(Path::new(path), &["yaml", "yml", "json"]));
    for outcome in paths.iter().filter_map(|path| in_file(&root, path)) {
        match outcome {
            Ok(objects) => found.objects.extend(objects),
            Err(problem) => found.problem = Some(problem),
        }
    }
    found
}

/// A template holds none.
fn in_file(root: &Folder, path: &str) -> Option<Result<Vec<Object>, Diagnostic>> {
    let file = root.locate(Path::new(path)).ok().filter(|file| file.is_file())?;
    let text = root.read_text(&file).ok()?;
    let is_template = path.contains("templates/") && text.contains("{{");
    if is_template || !["AppProject", SECRET_TYPE, settings::CONFIG_MAP].iter().any(|word| text.contains(word)) {
        return None;
    }
    let documents = match yaml::parse(&text, files::name(&file), Dialect::Kubectl) {
        Ok(documents) => documents.into_iter().map(Object),
        Err(problem) => return (text.contains("kind: AppProject") && !text.contains("{{")).then_some(Err(problem)),
    };
    // A cluster adds Applications, and one that a kustomization holds may well be for another installation.
    let is_loose = file.parent().is_some_and(|directory| kind_of(directory) == Kind::Plain);
    let documents = documents.filter(|it| is_loose || it.label(SECRET_TYPE) != Some("cluster"));
    Some(Ok(documents.filter(|it| it.is(GROUP, "AppProject") || (is_setting(it) && it.group().is_empty())).collect()))
}
