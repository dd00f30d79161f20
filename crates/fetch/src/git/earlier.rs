//! An earlier commit of the user's clone, and how the working tree differs from it.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use windlass_manifest::Diagnostic;

use super::program::{DEFAULT_TIMEOUT, Failure, Git};

/// What a path was at the earlier commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Was {
    Missing,
    File,
    Link,
    Directory,
    /// It was a submodule, whose commit this clone does not have.
    Unknown,
}

/// A commit with its submodules. All paths are relative to `root`.
pub struct Earlier {
    /// The top of the clone, as an absolute path without links.
    pub root: PathBuf,
    pub commit: String,
    /// The names in each directory.
    directories: HashMap<OsString, HashMap<OsString, Was>>,
    /// The files and links that are, or may be, different in the working tree.
    edited: HashSet<OsString>,
    /// The directory and the commit of the repository, and then of each submodule that the clone has.
    modules: Vec<(PathBuf, String)>,
}

/// The files of an earlier commit. They are removed when this is dropped.
pub struct EarlierFiles {
    pub root: PathBuf,
    _home: TempDir,
}

impl Earlier {
    /// Reads `reference` in the clone that holds `directory`.
    pub async fn read(directory: &Path, reference: &str) -> Result<Self, Diagnostic> {
        let (root, commit) = resolve(directory, reference).await?;
        let (directories, edited, modules) = Default::default();
        let mut earlier = Self { root, commit: commit.clone(), directories, edited, modules };
        let mut submodules = earlier.add_module(PathBuf::new(), commit).await?;
        while let Some((path, commit)) = submodules.pop() {
            // Without its own `.git`, git would answer for the repository around it.
            let is_there = earlier.root.join(&path).join(".git").exists();
            if is_there && let Ok(nested) = earlier.add_module(path.clone(), commit).await {
                earlier.insert(&path, Was::Directory);
                submodules.extend(nested);
            }
        }
        Ok(earlier)
    }

    pub fn was(&self, path: &Path) -> Was {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Was::Directory };
        self.directories.get(parent.as_os_str()).and_then(|names| names.get(name)).copied().unwrap_or(Was::Missing)
    }

    pub fn entries_of(&self, directory: &Path) -> impl Iterator<Item = (&OsStr, Was)> {
        self.directories.get(directory.as_os_str()).into_iter().flatten().map(|(name, was)| (name.as_os_str(), *was))
    }

    /// Whether a file or a link that the commit has may be different in the working tree.
    pub fn is_edited(&self, path: &Path) -> bool {
        // Attributes decide how the files below them are checked out, such as with which line ends.
        let has_other_attributes =
            |directory: &Path| self.edited.contains(directory.join(".gitattributes").as_os_str());
        self.edited.contains(path.as_os_str()) || path.ancestors().skip(1).any(has_other_attributes)
    }

    /// What a file held, unless it was no such file.
    pub async fn content_of(&self, file: &Path) -> Option<Vec<u8>> {
        let (module, commit) = self.modules.iter().rfind(|(module, _)| file.starts_with(module))?;
        let object = format!("{commit}:{}", file.strip_prefix(module).ok()?.to_str()?);
        self.git(module).output("cat-file", &["--filters", &object]).await.ok()
    }

    /// Writes all files of the commit into a temporary directory.
    pub async fn check_out(&self) -> Result<EarlierFiles, Diagnostic> {
        let failed = |why: std::io::Error| {
            let message = format!("cannot make a directory for the files of {}: {why}", self.commit);
            Diagnostic::error(message).hint("set TMPDIR").caused_by(why)
        };
        let home = tempfile::Builder::new().prefix("windlass-since-").tempdir().map_err(failed)?;
        let root = home.path().canonicalize().map_err(failed)?.join("files");
        for (number, (module, commit)) in self.modules.iter().enumerate() {
            let directory = root.join(module);
            std::fs::create_dir_all(&directory).map_err(failed)?;
            let git = self.git(module).config("core.sparseCheckout=false").config("core.splitIndex=false");
            let git = git.config("core.hooksPath=/dev/null").env("GIT_WORK_TREE", directory);
            let git = git.env("GIT_INDEX_FILE", root.with_file_name(format!("{number}.index")));
            git.run("read-tree", &["--no-recurse-submodules", "--reset", "-u", commit]).await?;
        }
        Ok(EarlierFiles { root, _home: home })
    }

    fn git(&self, module: &Path) -> Git {
        Git::new(&self.root.join(module), DEFAULT_TIMEOUT)
    }

    /// Notes the files of a repository's commit, and returns its submodules with their commits.
    async fn add_module(&mut self, module: PathBuf, commit: String) -> Result<Vec<(PathBuf, String)>, Failure> {
        // With this setting, a file that has only been touched is no difference.
        let git = self.git(&module).config("diff.autoRefreshIndex=true");
        let listing = ["-r", "-t", "-z", &commit];
        let diff = ["--name-only", "-z", "--no-renames", "--no-ext-diff", "--ignore-submodules=all", &commit, "--"];
        let (tree, differing, index) = tokio::try_join!(
            git.output("ls-tree", &listing),
            git.output("diff", &diff),
            git.output("ls-files", &["-v", "-z"]),
        )?;
        let within = |path: &[u8]| module.join(OsStr::from_bytes(path));

        let mut submodules = Vec::new();
        for line in lines(&tree) {
            let Some(tab) = line.iter().position(|byte| *byte == b'\t') else { continue };
            let path = within(&line[tab + 1..]);
            let description = String::from_utf8_lossy(&line[..tab]);
            let was = match description.split(' ').collect::<Vec<_>>()[..] {
                [_, "tree", _] => Was::Directory,
                ["120000", ..] => Was::Link,
                [_, "commit", id] => {
                    submodules.push((path.clone(), id.to_owned()));
                    Was::Unknown
                }
                _ => Was::File,
            };
            self.insert(&path, was);
        }
        // Git does not look at a file that is marked `assume-unchanged` or `skip-worktree`. All others have an `H`.
        let unwatched = lines(&index).filter(|line| !line.starts_with(b"H")).filter_map(|line| line.get(2..));
        self.edited.extend(lines(&differing).chain(unwatched).map(|path| within(path).into_os_string()));
        self.modules.push((module, commit));
        Ok(submodules)
    }

    fn insert(&mut self, path: &Path, was: Was) {
        if let (Some(parent), Some(name)) = (path.parent(), path.file_name()) {
            self.directories.entry(parent.into()).or_default().insert(name.into(), was);
        }
    }
}

fn lines(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|line| !line.is_empty())
}

/// Returns the top of the clone, and the commit that `reference` stands for.
async fn resolve(directory: &Path, reference: &str) -> Result<(PathBuf, String), Diagnostic> {
    let unknown = Diagnostic::error(format!("git knows no commit `{}` here", reference.escape_debug()));
    // Git would take it for a flag.
    if reference.starts_with('-') {
        return Err(unknown.hint("name a branch, a tag or a commit"));
    }
    let git = Git::new(directory, DEFAULT_TIMEOUT);
    let arguments = ["--verify", "--quiet", &format!("{reference}^{{commit}}")];
    let (clone, commit) = tokio::join!(
        git.run("rev-parse", &["--is-inside-work-tree", "--is-shallow-repository", "--show-cdup"]),
        git.run("rev-parse", &arguments),
    );
    let no_clone = || {
        Diagnostic::error(format!("{} is in no working tree of git, so it has no earlier version", directory.display()))
            .hint("run this in a clone, or leave out --since")
    };
    let clone = clone.map_err(|failure| match failure {
        Failure::Exited { stderr } if stderr.contains("not a git repository") => no_clone(),
        other => other.into(),
    })?;
    let mut answers = clone.lines();
    if answers.next() != Some("true") {
        return Err(no_clone());
    }
    let hint = match answers.next() {
        Some("true") => "this clone is shallow; fetch the commit first, as with `git fetch --depth 1 origin COMMIT`",
        _ => "name a branch, a tag or a commit that has been fetched, such as origin/main",
    };
    let commit = commit.ok().filter(|id| id.bytes().all(|digit| digit.is_ascii_hexdigit()));
    let root = directory.join(answers.next().unwrap_or_default()).canonicalize();
    Ok((root.map_err(|why| no_clone().caused_by(why))?, commit.ok_or_else(|| unknown.hint(hint))?))
}
