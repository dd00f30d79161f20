//! The `git` program, which brings the user's credential helpers and SSH set-up with it.

use std::path::Path;
use std::process::{Command, Stdio};

/// A git hook sets these to the repository that it runs in.
const OF_ANOTHER_REPOSITORY: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_QUARANTINE_PATH"];

/// It never prompts, and speaks English.
pub fn command(directory: &Path) -> Command {
    let mut git = Command::new("git");
    for variable in OF_ANOTHER_REPOSITORY {
        git.env_remove(variable);
    }
    git.current_dir(directory).env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C").stdin(Stdio::null());
    // A repository's own settings could name a program for git to run.
    git.args(["--no-optional-locks", "-c", "core.fsmonitor=false"]);
    git
}
