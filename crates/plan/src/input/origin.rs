//! Tells from an object's position which part of a chart has rendered it.

use windlass_manifest::Object;

/// The file of a chart that the object comes from. What a chart renders has a file, and no line.
fn file_of(manifest: &Object) -> Option<String> {
    manifest.position.filter(|position| position.line == 0).map(|position| position.file.text().to_string())
}

/// Whether a chart has rendered the object.
pub fn is_from_chart(manifest: &Object) -> bool {
    file_of(manifest).is_some_and(|file| file.contains("/templates/") && !file.ends_with("sonnet"))
        || is_in_crds_folder(manifest)
}

pub fn is_in_crds_folder(manifest: &Object) -> bool {
    let Some(file) = file_of(manifest) else { return false };
    let Some((before, after)) = file.rsplit_once("/crds/") else { return false };
    !before.ends_with("/templates") && after.split('/').all(|folder| folder != "templates")
}
