//! Tells the kind of a source from the names of its files.

use std::fmt;
use std::path::Path;

use crate::io::files::has_extension;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Kustomization,
    Chart,
    Jsonnet,
    Plain,
}

/// The files that give a directory its kind. The first that is there decides.
pub(crate) const MARKERS: [(&str, Kind); 5] = [
    ("kustomization.yaml", Kind::Kustomization),
    ("kustomization.yml", Kind::Kustomization),
    ("Kustomization", Kind::Kustomization),
    ("Chart.yaml", Kind::Chart),
    ("main.jsonnet", Kind::Jsonnet),
];

pub fn kind_of(path: &Path) -> Kind {
    if path.is_dir() {
        MARKERS.iter().find(|(marker, _)| path.join(marker).is_file()).map_or(Kind::Plain, |(_, kind)| *kind)
    } else if has_extension(path, &["jsonnet", "libsonnet"]) {
        Kind::Jsonnet
    } else if has_extension(path, &["tgz"]) {
        Kind::Chart
    } else {
        Kind::Plain
    }
}

/// Returns the kind of directory that this file marks, or would if its name were in the right letter case.
pub(crate) fn marked_by(file: &Path) -> Option<(&'static str, Kind)> {
    let name = file.file_name()?;
    MARKERS.into_iter().find(|(marker, _)| name.eq_ignore_ascii_case(marker))
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kustomization => "a kustomization",
            Self::Chart => "a Helm chart",
            Self::Jsonnet => "a jsonnet program",
            Self::Plain => "plain manifests",
        })
    }
}
