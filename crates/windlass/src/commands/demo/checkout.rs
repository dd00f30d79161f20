//! The directory of the sample fleet. It is a git repository too, if git is installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use windlass_manifest::Diagnostic;
use windlass_sandbox::Sandbox;

use super::{cannot, confined};

const AUTHOR: [&str; 4] = ["-c", "user.name=Windlass demo", "-c", "user.email=demo@windlass.invalid"];

pub struct Checkout<'a> {
    sandbox: &'a Sandbox,
    dir: PathBuf,
    is_repository: bool,
}

impl<'a> Checkout<'a> {
    /// Writes the files into a new directory within the sandbox's, so that they go with it.
    pub async fn create(sandbox: &'a Sandbox, name: &str, files: &[(&str, &str)]) -> Result<Self, Diagnostic> {
        let dir = sandbox.dir().join(name);
        for (name, text) in files {
            let path = dir.join(name);
            let written = fs::create_dir_all(path.parent().unwrap_or(&dir)).and_then(|()| fs::write(&path, text));
            written.map_err(cannot("write the example"))?;
        }
        let mut checkout = Self { sandbox, dir, is_repository: false };
        checkout.is_repository = checkout.git(&["-c", "init.defaultBranch=main", "init"]).await.is_ok();
        Ok(checkout)
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Puts `new` in the place of each `old` in a file, which must have one.
    pub fn edit(&self, name: &str, old: &str, new: &str) -> Result<(), Diagnostic> {
        let path = self.dir.join(name);
        let text = fs::read_to_string(&path).map_err(cannot("read the example"))?;
        if !text.contains(old) {
            return Err(Diagnostic::error(format!("cannot change the example: {name} lacks `{old}`")));
        }
        fs::write(path, text.replace(old, new)).map_err(cannot("change the example"))
    }

    pub async fn commit(&self, subject: &str) -> Result<(), Diagnostic> {
        if self.is_repository {
            self.git(&["add", "--all"]).await?;
            self.git(&["commit", "--message", subject]).await?;
        }
        Ok(())
    }

    async fn git(&self, arguments: &[&str]) -> Result<(), Diagnostic> {
        let mut git = confined("git", self.sandbox);
        git.current_dir(&self.dir).args(AUTHOR).args(arguments).stdout(Stdio::null());
        let output = git.output().await.map_err(cannot("run git"))?;
        match output.status.success() {
            true => Ok(()),
            false => Err(Diagnostic::error(format!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim()))),
        }
    }
}
