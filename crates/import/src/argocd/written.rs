//! Finds Argo CD's settings among the files of the working tree.
//!
//! They are often applied by hand, so no document renders them. What is rendered wins over what is found here.

use std::path::Path;

use windlass_formats::project::Place;
use windlass_manifest::Object;
use windlass_manifest::yaml::{self, Dialect};
use windlass_render::{Folder, Kind, files, kind_of};

use super::{GROUP, SECRET_TYPE, is_setting, settings};
use crate::reader::Reader;

/// A file that cannot be parsed, such as a template, holds none.
pub fn settings(reader: &Reader) -> Vec<Object> {
    let Ok(root) = reader.folder(&Place::Base) else { return Vec::new() };
    let mut paths = root.all_files().unwrap_or_default();
    paths.retain(|path| files::has_extension(Path::new(path), &["yaml", "yml", "json"]));
    paths.iter().flat_map(|path| in_file(&root, path).unwrap_or_default()).collect()
}

fn in_file(root: &Folder, path: &str) -> Option<Vec<Object>> {
    let file = root.locate(Path::new(path)).ok().filter(|file| file.is_file())?;
    let text = root.read_text(&file).ok()?;
    let is_template = path.contains("templates/") && text.contains("{{");
    if is_template || !["AppProject", SECRET_TYPE, settings::CONFIG_MAP].iter().any(|word| text.contains(word)) {
        return None;
    }
    let documents = yaml::parse(&text, files::name(&file), Dialect::Kubectl).ok()?.into_iter().map(Object);
    // A cluster adds Applications, and one that a kustomization holds may well be for another installation.
    let is_loose = file.parent().is_some_and(|directory| kind_of(directory) == Kind::Plain);
    let documents = documents.filter(|it| is_loose || it.label(SECRET_TYPE) != Some("cluster"));
    Some(documents.filter(|it| it.is(GROUP, "AppProject") || (is_setting(it) && it.group().is_empty())).collect())
}
