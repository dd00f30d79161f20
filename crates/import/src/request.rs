//! What a reading may know and do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use windlass_formats::Written;
use windlass_formats::project::{Cluster, Git};
use windlass_manifest::{Object, ObjectId};
use windlass_render::{Cache, Stop};

/// The surroundings of a project's includes.
pub struct Request<'a> {
    /// The directory of the project's file.
    pub base: &'a Path,
    pub tree: &'a WorkingTree,
    pub clusters: &'a [Written<Cluster>],
    /// The variables of the command line, which win over those of a Kustomization.
    pub vars: &'a BTreeMap<String, String>,
    pub access: Access,
    pub live: &'a dyn Live,
    /// The directory outside which nothing may be read. Only the agent has one.
    pub confine_to: Option<&'a Path>,
    pub cache: Cache,
    pub stop: Stop,
}

/// How far a reading goes for what is not in the working tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Full,
    /// Nothing is decrypted, and a variable from a Secret is `hidden`. The apps are only fit to be printed.
    Concealed,
    /// Nothing is fetched or decrypted, and no cluster is asked. What needs any of that has a problem.
    Offline,
}

/// The clusters, as far as a reading needs them.
pub trait Live: Sync {
    /// Reads a ConfigMap or a Secret. The error says why it cannot be read, as a sentence.
    fn read(&self, context: Option<&str>, id: &ObjectId) -> Result<Option<Object>, String>;
}

/// The files that the project lies among, and the repositories that they stand for.
#[derive(Clone, Debug, Default)]
pub struct WorkingTree {
    /// The directory in which the paths of the documents start.
    pub root: PathBuf,
    /// Each repository and reference that the files stand for. One without a reference is the default branch.
    pub stands_for: Vec<Git>,
}
