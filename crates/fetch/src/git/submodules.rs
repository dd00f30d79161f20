//! Fills the submodules of a followed repository's checkout.
//! Left empty, one would look like manifests that were deleted, and get them pruned.
//!
//! `git submodule` would tie each to one work tree, and there may be several checkouts of the one repository.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest, Sha256};
use windlass_manifest::Diagnostic;

use super::program::Failure;
use super::store::{Origin, Store, WorkTree, cannot_fetch};
use crate::address;

/// The limit on a commit's submodules, nested ones included.
const MOST_SUBMODULES: usize = 256;

/// A submodule, or the repository at the root.
struct Module {
    /// The module's address, or None if it stays empty.
    url: Option<String>,
    commit: String,
    /// The module's directory, relative to the root of the checkout.
    path: PathBuf,
}

/// Fetches and writes all submodules of `commit`, whose own files are in `checkout`.
pub(super) async fn check_out(store: &Store, commit: &str, checkout: &Path) -> Result<(), Diagnostic> {
    let root = Module { url: Some(store.url.clone()), commit: commit.into(), path: PathBuf::new() };
    let mut waiting = submodules_of(store, &root).await?;
    let mut filled = 0;
    while let Some(module) = waiting.pop() {
        if filled == MOST_SUBMODULES {
            return Err(Diagnostic::error(format!("the commit has more than {MOST_SUBMODULES} submodules")));
        }
        fill(store, checkout, &module).await.map_err(|why| in_submodule(&module.path, why))?;
        filled += 1;
        waiting.extend(submodules_of(store, &module).await?);
    }
    Ok(())
}

/// Lists the direct submodules of a module that has been fetched.
async fn submodules_of(store: &Store, parent: &Module) -> Result<Vec<Module>, Diagnostic> {
    let Some(parent_url) = &parent.url else { return Ok(Vec::new()) };
    let entries = store.git(Origin::Own).run("ls-tree", &["-r", "-z", &parent.commit]).await?;
    let links: Vec<_> =
        entries.split('\0').filter_map(|entry| entry.strip_prefix("160000 commit ")?.split_once('\t')).collect();
    let mut gitmodules = String::new();
    if !links.is_empty() && entries.contains("\t.gitmodules\0") {
        let blob = format!("{}:.gitmodules", parent.commit);
        gitmodules = store.git(Origin::Own).run("config", &["--no-includes", "-z", "--list", "--blob", &blob]).await?;
    }
    let addresses = addresses_by_path(&gitmodules);

    let mut modules = Vec::new();
    for (commit, path) in links {
        let mut module = Module { url: None, commit: commit.into(), path: parent.path.join(path) };
        if let Some(written) = addresses.get(path) {
            let Some(url) = address::of_submodule(parent_url, written) else {
                let problem = Diagnostic::error("its relative address leads off the repository's host");
                return Err(in_submodule(&module.path, problem));
            };
            module.url = Some(url);
        }
        modules.push(module);
    }
    Ok(modules)
}

/// Reads the settings of a `.gitmodules` file, as git lists them. As in a recursive clone, a submodule with
/// `update = none` is left out.
fn addresses_by_path(gitmodules: &str) -> HashMap<&str, &str> {
    let settings: HashMap<_, _> = gitmodules.split('\0').filter_map(|setting| setting.split_once('\n')).collect();
    let mut addresses = HashMap::new();
    for (key, path) in &settings {
        let Some(section) = key.strip_suffix(".path") else { continue };
        let setting = |name| settings.get(format!("{section}.{name}").as_str()).copied();
        if let Some(url) = setting("url")
            && setting("update") != Some("none")
        {
            addresses.insert(*path, url);
        }
    }
    addresses
}

/// Empties a submodule's directory, and writes the files of its commit there.
async fn fill(store: &Store, checkout: &Path, module: &Module) -> Result<(), Diagnostic> {
    let Module { url, commit, path } = module;
    let directory = checkout.join(path);
    let root = checkout.canonicalize().map_err(cannot_fill)?;
    // Where letter case does not count, a link can stand in the way.
    if !directory.canonicalize().map_err(cannot_fill)?.starts_with(root) {
        return Err(Diagnostic::error("its path leads out of the checkout"));
    }
    // The directory may hold an earlier commit's files, which `git clean` leaves alone.
    fs::remove_dir_all(&directory).map_err(cannot_fill)?;
    fs::create_dir(&directory).map_err(cannot_fill)?;
    let Some(url) = url else { return Ok(()) };

    let origin = Origin::Submodule(url);
    // One ref for each path keeps its newest commit, and lets go of the older ones.
    let kept_as = format!("refs/windlass/submodules/{}", hex::encode(Sha256::digest(&*path.to_string_lossy())));
    fetch_commit(store, &kept_as, origin, commit).await.map_err(|failure| cannot_fetch(commit, url, failure))?;
    let scratch = tempfile::tempdir_in(store.home.path()).map_err(cannot_fill)?;
    let tree = WorkTree { directory: &directory, index: &scratch.path().join("index") };
    Ok(store.write_files(tree, origin, commit).await?)
}

/// Fetches a commit into the ref `kept_as`, unless it is there already.
async fn fetch_commit(store: &Store, kept_as: &str, origin: Origin<'_>, commit: &str) -> Result<(), Failure> {
    if store.git(origin).run("rev-parse", &["--verify", kept_as]).await.is_ok_and(|kept| kept == commit) {
        return Ok(());
    }
    store.fetch_into(kept_as, origin, commit).await
}

fn cannot_fill(why: io::Error) -> Diagnostic {
    Diagnostic::error(format!("its directory cannot be filled: {why}")).caused_by(why)
}

fn in_submodule(path: &Path, problem: Diagnostic) -> Diagnostic {
    Diagnostic { message: format!("the submodule {}: {}", path.display(), problem.message), ..problem }
        .hint("if no app needs it, give it `update = none` in .gitmodules")
}
