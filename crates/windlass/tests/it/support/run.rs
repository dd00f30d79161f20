//! Runs a program in a pinned environment, and judges what it did.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fmt};

use serde_json::Value;

use super::cluster::NO_RELEASES;

/// A command that has not been started yet.
#[must_use = "call `run`, `succeeds`, `fails` or `spawn`"]
pub struct Run(Command);

impl Run {
    /// Runs in `home`, with no input. Of the caller's environment only PATH gets through.
    pub fn new(program: impl AsRef<OsStr>, home: &Path) -> Self {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", env::var_os("PATH").unwrap()).env("HOME", home).current_dir(home);
        command.env("WINDLASS_KUBERNETES_RELEASES", NO_RELEASES).env("WINDLASS_ETCD_RELEASES", NO_RELEASES);
        // The tests of settling ask for it. Any other would only be slower.
        command.env("WINDLASS_SETTLE", "0");
        // Collecting garbage is nearly half of what a short run of kubectl, Helm or SOPS costs.
        command.env("GOGC", "off").env("GOMEMLIMIT", "512MiB");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self(command)
    }

    /// Adds the words of `line`. For a word with a space in it, there is [`Run::arg`].
    pub fn args(mut self, line: &str) -> Self {
        self.0.args(line.split_whitespace());
        self
    }

    pub fn arg(mut self, word: impl AsRef<OsStr>) -> Self {
        self.0.arg(word);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.0.env_remove(name);
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).unwrap();
        file.rewind().unwrap();
        self.0.stdin(file);
        self
    }

    /// Returns the plain command, for what this type does not offer.
    pub fn into_command(self) -> Command {
        self.0
    }

    /// Starts the program with both outputs piped. [`Outcome::of`] waits for it.
    #[track_caller]
    pub fn spawn(mut self) -> Child {
        match self.0.spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot run {:?}: {error}; scripts/test installs the tools", self.0.get_program()),
        }
    }

    #[track_caller]
    pub fn run(self) -> Outcome {
        let words = [self.0.get_program()].into_iter().chain(self.0.get_args()).map(OsStr::to_string_lossy);
        let command = words.collect::<Vec<_>>().join(" ");
        Outcome { command, ..Outcome::of(self.spawn()) }
    }

    #[track_caller]
    pub fn succeeds(self) -> Outcome {
        self.run().exits(0)
    }

    #[track_caller]
    pub fn fails(self) -> Outcome {
        self.run().exits(1)
    }
}

/// How a program ended. Each assertion shows the command and all its output when it fails.
pub struct Outcome {
    command: String,
    /// The exit code, or `None` if a signal ended the program.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(child: Child) -> Self {
        let command = format!("process {}", child.id());
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { command, code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit code {code}\n{self}");
        self
    }

    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} on stdout\n{self}");
        self
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr\n{self}");
        self
    }

    /// Asserts that either stream holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "expected {text:?}\n{self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "did not expect {text:?}\n{self}");
        self
    }

    /// Asserts that standard output lacks `text`, which the lines of progress on standard error may hold.
    #[track_caller]
    pub fn stdout_lacks(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text), "did not expect {text:?} on stdout\n{self}");
        self
    }

    /// Standard output as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        self.parse(&self.stdout)
    }

    /// Standard output as one JSON value a line.
    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| self.parse(line)).collect()
    }

    #[track_caller]
    fn parse(&self, text: &str) -> Value {
        match serde_json::from_str(text) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON on stdout: {error}\n{self}"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { command, code, stdout, stderr } = self;
        // The cause is in stderr, and a log that is cut short would lose it behind a long plan.
        write!(f, "$ {command}\n--- exit code: {code:?}\n--- stderr:\n{stderr}\n--- stdout:\n{stdout}")
    }
}
