//! Checks out repositories with the `git` program, so that the user's credentials and SSH setup work.
//!
//! A checkout is kept under its commit and never changed, so only the meaning of a ref is asked again.

use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, thread};

use sha2::{Digest, Sha256};
use windlass_fetch::{address, git};
use windlass_manifest::Diagnostic;

use super::Repository;
use crate::kustomize::Result;

/// An agent that follows a branch would otherwise fill its disk.
const KEPT_UNUSED_FOR: Duration = Duration::from_secs(24 * 3600);

impl Repository {
    pub fn new(url: String, reference: String) -> Self {
        Self { url, reference, submodules: true, timeout: super::TIMEOUT }
    }

    pub fn shown(&self) -> String {
        address::shown(&self.url)
    }

    pub fn checkout(&self) -> Result<PathBuf> {
        self.find_or_fetch().map_err(|why| {
            let why = address::scrub(&why.to_string(), &self.url);
            Diagnostic::error(format!("cannot fetch `{}` of {}: {why}", self.wanted(), self.shown()))
        })
    }

    fn wanted(&self) -> &str {
        if self.reference.is_empty() { "HEAD" } else { &self.reference }
    }

    fn find_or_fetch(&self) -> io::Result<PathBuf> {
        let key = hex::encode(Sha256::digest(format!("{} {}", self.submodules, self.url)));
        let cache = cache_directory()?.join(key);
        fs::create_dir_all(&cache)?;
        let cache = fs::canonicalize(cache)?;
        if let Some(known) = self.commit(&cache)?.map(|commit| cache.join(commit)).filter(|known| known.is_dir()) {
            // A cache that cannot be written is not pruned either.
            let _ = fs::File::open(&known).and_then(|directory| directory.set_modified(SystemTime::now()));
            return Ok(known);
        }
        let work = tempfile::tempdir_in(&cache)?;
        let git = |arguments: &[&str]| self.git(work.path(), arguments);
        git(&["init", "--quiet"])?;
        // Submodules with relative addresses need the remote.
        git(&["remote", "add", "--", "origin", &self.url])?;
        git(&["fetch", "--quiet", "--depth=1", "--", "origin", self.wanted()])?;
        git(&["checkout", "--quiet", "FETCH_HEAD"])?;
        if self.submodules {
            git(&["submodule", "update", "--quiet", "--init", "--recursive"])?;
        }
        let checkout = cache.join(git(&["rev-parse", "HEAD"])?.trim());
        // It holds the address, with any password in it.
        fs::remove_dir_all(work.path().join(".git"))?;
        // The build does not depend on it.
        let _ = prune(&cache);
        match fs::rename(work.path(), &checkout) {
            // Unless another run was quicker.
            Err(why) if !checkout.is_dir() => Err(why),
            _ => Ok(checkout),
        }
    }

    /// The commit that the ref stands for now, if the repository lists it.
    fn commit(&self, directory: &Path) -> io::Result<Option<String>> {
        let is_commit = |text: &str| matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let wanted = self.wanted();
        if is_commit(wanted) {
            return Ok(Some(wanted.to_lowercase()));
        }
        let listing = self.git(directory, &["ls-remote", "--", &self.url, wanted, &format!("{wanted}^{{}}")])?;
        let find =
            |name: String| listing.lines().filter_map(|line| line.split_once('\t')).find(|(_, listed)| *listed == name);
        // In git's own order of preference, and for a tag what it points to.
        let names = ["", "refs/", "refs/tags/", "refs/heads/"].into_iter();
        let found =
            names.flat_map(|prefix| ["^{}", ""].map(|peeled| format!("{prefix}{wanted}{peeled}"))).find_map(find);
        Ok(found.map(|(commit, _)| commit.to_owned()).filter(|commit| is_commit(commit)))
    }

    fn git(&self, directory: &Path, arguments: &[&str]) -> io::Result<String> {
        // Files, unlike pipes, cannot fill up or be held open by what git started.
        let (mut output, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let started =
            git::command(directory).args(arguments).stdout(output.try_clone()?).stderr(errors.try_clone()?).spawn();
        let mut child = started
            .map_err(|why| io::Error::other(format!("the `git` program is needed, and did not start: {why}")))?;
        let start = Instant::now();
        let status = loop {
            match child.try_wait()? {
                Some(status) => break status,
                None if start.elapsed() < self.timeout => thread::sleep(Duration::from_millis(2)),
                None => {
                    child.kill().and_then(|()| child.wait())?;
                    return Err(io::Error::other(format!(
                        "git did not finish in {:?}; set a longer `?timeout=`",
                        self.timeout
                    )));
                }
            }
        };
        let file = if status.success() { &mut output } else { &mut errors };
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
        let text = String::from_utf8_lossy(&bytes).trim().to_owned();
        if status.success() { Ok(text) } else { Err(io::Error::other(text)) }
    }
}

/// A checkout is moved aside first, so that nobody renders half of one.
fn prune(cache: &Path) -> io::Result<()> {
    let bin = tempfile::tempdir_in(cache)?;
    for entry in fs::read_dir(cache)? {
        let entry = entry?;
        if entry.metadata()?.modified()?.elapsed().is_ok_and(|unused_for| unused_for > KEPT_UNUSED_FOR) {
            fs::rename(entry.path(), bin.path().join(entry.file_name()))?;
        }
    }
    Ok(())
}

fn cache_directory() -> io::Result<PathBuf> {
    dirs::cache_dir()
        .map(|base| base.join("windlass/git"))
        .ok_or_else(|| io::Error::other("there is no cache directory; set XDG_CACHE_HOME"))
}
