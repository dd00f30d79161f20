//! Takes a sandbox down when its user ends, however that happens.
//!
//! The guard is a process that waits on a pipe. Even SIGKILL closes the other end.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::error::{Error, IoContext};

/// The sandbox goes down when this is dropped, or when this process ends.
pub struct Guard(Child);

impl Guard {
    /// `windlass` is the binary whose `sandbox guard` calls [`keep_guard`].
    pub fn new(windlass: &Path, dir: &Path) -> Result<Self, Error> {
        let mut command = Command::new(windlass);
        command.args(["sandbox", "guard", "--dir"]).arg(dir).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().map(Self).cannot("run", windlass)
    }

    /// Leaves the sandbox as it is.
    pub(crate) fn dismiss(mut self) {
        if let Some(pipe) = &mut self.0.stdin {
            // A guard that is already gone needs no dismissal.
            let _ = pipe.write_all(b"\n");
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}

/// The guard's side: takes the sandbox down if standard input ends without a dismissal.
pub fn keep_guard(dir: &Path) -> Result<(), Error> {
    if io::stdin().read_exact(&mut [0]).is_err() {
        crate::down(dir)?;
    }
    Ok(())
}
