//! The kinds of source. `detect` tells which kind a path is, and each other module turns one kind into objects.

pub(crate) mod detect;
pub(crate) mod helm;
pub mod helmfile;
pub(crate) mod jsonnet;
pub mod kustomize;
pub(crate) mod plain;
