//! A command that keeps running, such as `status --watch`.

use std::fs;
use std::process::Child;

use tempfile::NamedTempFile;

use super::{Run, eventually};

/// It is killed when dropped.
pub struct Running {
    process: Child,
    output: NamedTempFile,
}

impl Running {
    pub fn start(run: Run) -> Self {
        let output = NamedTempFile::new().unwrap();
        let file = output.as_file();
        let process = run.into_command().stdout(file.try_clone().unwrap()).stderr(file.try_clone().unwrap()).spawn();
        Self { process: process.unwrap(), output }
    }

    /// Waits until either stream has held `words`, and returns all output so far.
    #[track_caller]
    pub fn says(&self, words: &str) -> String {
        eventually(&format!("it says {words:?}"), || Some(self.output()).filter(|said| said.contains(words)))
    }

    /// Sends it Ctrl-C's signal, and returns its exit code.
    pub fn interrupt(&mut self) -> Option<i32> {
        super::signal("INT", &self.process.id().to_string());
        eventually("it has ended", || self.process.try_wait().unwrap()).code()
    }

    fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).unwrap()).into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("--- the command's output:\n{}", self.output());
        }
    }
}
