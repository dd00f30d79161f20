//! Fills the submodules of a checkout. Left empty, one would look like manifests that were deleted, and get them pruned.
//!
//! `git submodule` would tie each to one work tree, and there are several checkouts of the one repository.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use windlass_fetch::address;
use windlass_manifest::Diagnostic;

use super::{NamedBy, Repository, Tree};

/// Nested ones too.
const MOST_SUBMODULES: usize = 256;

struct Module {
    /// None for one that stays empty.
    url: Option<String>,
    commit: String,
    /// From the checkout's root.
    path: PathBuf,
}

impl Repository {
    pub(super) async fn check_out_submodules(&self, checkout: &Path, commit: &str) -> Result<(), Diagnostic> {
        let root = Module { url: Some(self.url.clone()), commit: commit.into(), path: PathBuf::new() };
        let mut waiting = self.submodules_of(&root).await?;
        for _ in 0..MOST_SUBMODULES {
            let Some(module) = waiting.pop() else { break };
            self.fill(checkout, &module).await.map_err(|why| about(&module.path, why))?;
            waiting.extend(self.submodules_of(&module).await?);
        }
        match waiting.is_empty() {
            true => Ok(()),
            false => Err(Diagnostic::error(format!("the commit has more than {MOST_SUBMODULES} submodules"))),
        }
    }

    /// As in a recursive clone, those stay empty that `.gitmodules` leaves out or gives `update = none`.
    async fn submodules_of(&self, parent: &Module) -> Result<Vec<Module>, Diagnostic> {
        let Some(parent_url) = &parent.url else { return Ok(Vec::new()) };
        let entries = self.git(None, &["ls-tree", "-r", "-z", &parent.commit]).await?;
        let links: Vec<_> =
            entries.split('\0').filter_map(|entry| entry.strip_prefix("160000 commit ")?.split_once('\t')).collect();
        let file = format!("{}:.gitmodules", parent.commit);
        let listing = match !links.is_empty() && entries.contains("\t.gitmodules\0") {
            true => self.git(None, &["config", "--no-includes", "-z", "--list", "--blob", &file]).await?,
            false => String::new(),
        };
        let settings: HashMap<_, _> = listing.split('\0').filter_map(|setting| setting.split_once('\n')).collect();
        let sections: HashMap<_, _> =
            settings.iter().filter_map(|(key, path)| Some((*path, key.strip_suffix(".path")?))).collect();
        let module = |(commit, path): (&str, &str)| {
            let setting = |name| settings.get(format!("{}.{name}", sections.get(path)?).as_str());
            let (written, path) =
                (setting("url").filter(|_| setting("update") != Some(&"none")), parent.path.join(path));
            let astray = || about(&path, Diagnostic::error("its relative address leads off the repository's host"));
            let url = written.map(|it| address::of_submodule(parent_url, it).ok_or_else(astray)).transpose()?;
            Ok(Module { url, commit: commit.into(), path })
        };
        links.into_iter().map(module).collect()
    }

    async fn fill(&self, checkout: &Path, Module { url, commit, path }: &Module) -> Result<(), Diagnostic> {
        let unusable = |why| Diagnostic::error(format!("its directory cannot be filled: {why}"));
        let (directory, root) = (checkout.join(path), checkout.canonicalize().map_err(unusable)?);
        // Where letter case does not count, a link can stand in the way.
        if !directory.canonicalize().map_err(unusable)?.starts_with(root) {
            return Err(Diagnostic::error("its path leads out of the checkout"));
        }
        // It may hold an earlier commit's files, which `git clean` leaves alone.
        fs::remove_dir_all(&directory).and_then(|()| fs::create_dir(&directory)).map_err(unusable)?;
        let Some(url) = url else { return Ok(()) };
        // One ref for each path keeps its newest commit, and lets go of the older ones.
        let kept_as = format!("refs/windlass/submodules/{}", hex::encode(Sha256::digest(&*path.to_string_lossy())));
        if self.git(None, &["rev-parse", "--verify", &kept_as]).await.as_ref() != Ok(commit) {
            self.fetch_from(url, commit, &kept_as, NamedBy::Commit).await?;
        }
        let scratch = tempfile::tempdir_in(self.home.path()).map_err(unusable)?;
        let tree = Tree { directory: &directory, index: &scratch.path().join("index") };
        self.read_tree(tree, commit).await
    }
}

fn about(path: &Path, why: Diagnostic) -> Diagnostic {
    Diagnostic { message: format!("the submodule {}: {}", path.display(), why.message), ..why }
        .hint("if no app needs it, give it `update = none` in .gitmodules")
}
