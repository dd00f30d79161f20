//! What a reading may know and do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use windlass_fetch::{address, git};
use windlass_formats::Written;
use windlass_formats::project::{Cluster, Git};
use windlass_manifest::{Object, ObjectId};
use windlass_render::kustomize::clean;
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

/// Whether a reading may use secret values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Full,
    /// Nothing is decrypted, and a variable from a Secret is `hidden`. The apps are only fit to be printed.
    Concealed,
}

/// The clusters, as far as a reading needs them.
pub trait Live: Sync {
    /// Reads a ConfigMap, a Secret or a source. The error says why it cannot be read, as a sentence.
    fn read(&self, context: Option<&str>, id: &ObjectId) -> Result<Option<Object>, String>;
}

/// The files that the project lies among, and the repositories that they stand for.
#[derive(Clone, Debug, Default)]
pub struct WorkingTree {
    /// The directory in which the paths of the documents start.
    pub root: PathBuf,
    /// Each repository and reference that the files stand for. One without a reference is the default branch.
    pub stands_for: Vec<Git>,
    /// The default branches, while another is checked out. The files stand for them so that a pull request can be planned.
    pub under_review: Vec<Git>,
    /// The commit that the files are from, if they are in a repository.
    pub commit: Option<String>,
    /// The checkout does not say which branch is its remote's default.
    pub lacks_default_branch: bool,
}

impl WorkingTree {
    /// The tree around `directory`, which stands for the default and the current branch of each remote.
    pub fn around(directory: &Path) -> Self {
        let directory = if directory == Path::new("") { Path::new(".") } else { directory };
        let git::Remotes { urls, default_branches, current_branch, commit, root } = git::remotes_of(directory);
        let lacks_default_branch = default_branches.is_empty();
        let is_aside =
            !lacks_default_branch && current_branch.as_ref().is_some_and(|it| !default_branches.contains(it));
        let at_each_remote = |references: Vec<Option<String>>| -> Vec<Git> {
            let at = |url: &String| {
                Vec::from_iter(references.iter().map(|it| Git {
                    url: url.clone(),
                    reference: it.clone(),
                    semver: None,
                }))
            };
            urls.iter().flat_map(at).collect()
        };
        let mut stands_for = at_each_remote(Vec::from_iter(current_branch.map(Some)));
        let mut under_review = at_each_remote(default_branches.into_iter().map(Some).chain([None]).collect());
        if !is_aside {
            stands_for.append(&mut under_review);
        }
        Self { root: shortened(directory.join(root)), stands_for, under_review, commit, lacks_default_branch }
    }

    /// Whether this is the branch that is checked out in place of the default one.
    pub(crate) fn is_side_branch(&self, wanted: &Git) -> bool {
        !self.under_review.is_empty()
            && self.stands_for.first().is_some_and(|own| branch(own) == branch(wanted))
            && self.is(wanted)
    }

    /// Whether the files stand for this branch, as they never do for a range of tags.
    pub fn is(&self, wanted: &Git) -> bool {
        let is_it = |own: &Git| is_same_repository(&own.url, &wanted.url) && branch(own) == branch(wanted);
        wanted.semver.is_none() && self.stands_for.iter().chain(&self.under_review).any(is_it)
    }

    /// Whether the files are from this repository, at whatever revision.
    pub fn is_of(&self, url: &str) -> bool {
        self.stands_for.iter().any(|own| is_same_repository(&own.url, url))
    }
}

/// Takes the `..` out of a path, unless a link gives them another meaning.
fn shortened(path: PathBuf) -> PathBuf {
    let short = clean(&path);
    if short.canonicalize().ok() == path.canonicalize().ok() { short } else { path }
}

fn branch(git: &Git) -> &str {
    match git.reference.as_deref().unwrap_or_default() {
        "" => "HEAD",
        reference => reference.strip_prefix("refs/heads/").unwrap_or(reference),
    }
}

/// Whether two addresses lead to one repository. The large hosts of repositories ignore letter case.
pub fn is_same_repository(one: &str, other: &str) -> bool {
    address::place(one, Path::new("")).eq_ignore_ascii_case(&address::place(other, Path::new("")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_stands_only_for_its_own_branches() {
        let git = |url: &str, at: Option<&str>| Git { url: url.into(), reference: at.map(Into::into), semver: None };
        let own = "git@example.test:org/fleet.git";
        let tree = WorkingTree { stands_for: vec![git(own, None), git(own, Some("dev"))], ..WorkingTree::default() };
        for (url, reference, want) in [
            ("https://example.test/Org/fleet", Some("HEAD"), true),
            ("ssh://git@example.test/org/fleet.git", Some("refs/heads/dev"), true),
            (own, Some("main"), false),
            (own, Some("refs/tags/dev"), false),
            ("https://example.test/fork/fleet", None, false),
        ] {
            assert_eq!(tree.is(&git(url, reference)), want, "{url} {reference:?}");
        }
        assert!(!tree.is(&Git { semver: Some("*".into()), ..git(own, None) }));
    }
}
