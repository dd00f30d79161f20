//! What the includes cannot cover.

use std::collections::BTreeMap;
use std::path::PathBuf;

use windlass_import::{Reading, Tool};
use windlass_manifest::{Diagnostic, ErrorKind, Object};

use super::entries::Entry;
use crate::app::first_line;
use crate::fields::Fields;
use crate::notes::{Notes, note};
use crate::plain;
use crate::repository::Repository;

const MOST_LISTED: usize = 5;

/// Lists what could be deployed, and that no document names.
pub fn unused(repository: &Repository, entries: &[Entry], notes: &mut Notes) {
    if entries.iter().any(|entry| entry.tool == Tool::Helmfile && entry.places.contains(&repository.root)) {
        return;
    }
    let mut unused = plain::paths(repository);
    unused.retain(|path| {
        let is_read =
            |entry: &Entry| entry.files.range(path.clone()..).next().is_some_and(|file| file.starts_with(path));
        !entries.iter().any(|entry| entry.covers(repository, path) || is_read(entry))
    });
    list(repository, &unused, "no included document is seen to deploy it", notes);
}

/// Says which includes would not find a document in a new file.
pub fn fixed_lists(repository: &Repository, entries: &[Entry], notes: &mut Notes) {
    for source in entries.iter().filter(|entry| entry.tool == Tool::ArgoCd).map(|entry| &entry.source) {
        let path = source.as_str().map_or_else(|| source.text("path"), Into::into);
        if repository.directory.join(&path).is_file() || source.text("directory.include").starts_with('{') {
            let text = "its include names each file, since other manifests lie around; add to it any that you create";
            notes.assumptions.push(note(&path, None, text));
        }
    }
}

/// Says the same of each path. Past the first few, they are only counted.
pub fn list(repository: &Repository, paths: &[PathBuf], text: &str, notes: &mut Notes) {
    let (named, others) = paths.split_at(paths.len().min(MOST_LISTED));
    for (index, path) in named.iter().enumerate() {
        let is_last = index + 1 == named.len() && !others.is_empty();
        let more = if is_last { format!(" and {} more", others.len()) } else { String::new() };
        notes.not_carried_over.push(note(&(repository.name(path) + &more), None, text));
    }
}

pub fn of_readings(readings: &[Reading], notes: &mut Notes) {
    let mut not_looked_at = 0;
    for app in readings.iter().flat_map(|reading| &reading.apps) {
        match app.problems.first() {
            Some(problem) if matches!(problem.kind, ErrorKind::NotLookedAt | ErrorKind::Unreachable) => {
                not_looked_at += 1
            }
            Some(problem) => {
                notes.not_carried_over.push(note(&app.from.to_string(), problem.position, first_line(problem)))
            }
            None => {}
        }
    }
    if not_looked_at > 0 {
        let text = format!(
            "{not_looked_at} of the documents need a network or a cluster, and were not followed; `windlass apps` does that"
        );
        notes.assumptions.push(Diagnostic::warning(text));
    }
    let mut by_remark: BTreeMap<(&str, &str), Vec<&Object>> = BTreeMap::new();
    for document in readings.iter().flat_map(|reading| &reading.documents) {
        if let Some(remark) = remark_on(document) {
            by_remark.entry((document.kind(), remark)).or_default().push(document);
        }
    }
    for ((kind, remark), documents) in by_remark {
        let more = if documents.len() > 1 { format!(" and {} more", documents.len() - 1) } else { String::new() };
        notes.not_carried_over.push(note(
            &format!("{kind} {}{more}", documents[0].name()),
            documents[0].position,
            remark,
        ));
    }
}

/// What the controller does with a document, and Windlass does not.
fn remark_on(document: &Object) -> Option<&'static str> {
    let has_image_updater =
        || document.entries_at(&["metadata", "annotations"]).any(|(key, _)| key.starts_with("argocd-image-updater."));
    Some(match document.group() {
        "image.toolkit.fluxcd.io" => "Windlass does not update images in git",
        "notification.toolkit.fluxcd.io" if document.kind() == "Receiver" => {
            "it has no effect; the agent takes pushes with --webhook-listen"
        }
        "source.toolkit.fluxcd.io" if document.has("spec.secretRef") || document.has("spec.certSecretRef") => {
            "its Secret is not used; git, helm and registries are reached with your own credentials"
        }
        _ if document.has("spec.decryption.secretRef") => {
            "its Secret is not used; SOPS files are decrypted with your own keys"
        }
        _ if has_image_updater() => "Windlass does not update images in git",
        _ => return None,
    })
}
