//! A child process that is killed when it passes a limit, when its render is to end, or when it is dropped.

use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use windlass_fetch::processes;
use windlass_manifest::{Diagnostic, Position};

use super::allowance::{Allowance, Program};
use super::usage::{self, LOOK_EVERY, Usage};
use super::{AtWork, Guard};

/// How much of a program's standard error is kept.
const MAX_STDERR: u64 = 1 << 20;
/// How the runtimes of Rust and Go begin the line which says that they got no memory.
const NO_MEMORY: [&str; 6] = [
    "memory allocation of ",
    "capacity overflow",
    "fatal error: out of memory",
    "fatal error: runtime: out of memory",
    "fatal error: runtime: cannot allocate memory",
    "runtime: goroutine stack exceeds ",
];

/// Why a program gave no result of its own.
pub(crate) enum Failure {
    CannotRun(io::Error),
    /// It has passed a limit, or its render is to end.
    Ended(Diagnostic),
}

impl From<io::Error> for Failure {
    fn from(why: io::Error) -> Self {
        Self::CannotRun(why)
    }
}

impl From<Diagnostic> for Failure {
    fn from(problem: Diagnostic) -> Self {
        Self::Ended(problem)
    }
}

pub(crate) struct Supervised {
    child: Child,
    stderr: Option<Receiver<Vec<u8>>>,
    allowance: Allowance,
    guard: Guard,
    /// What the program works on.
    position: Option<Position>,
    started: Instant,
    looked: Instant,
    _at_work: AtWork,
}

impl Supervised {
    /// Starts `command`, and returns it with its standard input and output.
    pub fn start(
        program: Program,
        command: &mut Command,
        guard: &Guard,
        position: Option<Position>,
    ) -> Result<(Self, ChildStdin, ChildStdout), Failure> {
        let _at_work = AtWork::begin();
        guard.check()?;
        let allowance = Allowance::of(program)?;
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (started, guard) = (Instant::now(), guard.clone());
        let mut own = Self { child, stderr: None, allowance, guard, position, started, looked: started, _at_work };
        own.limit_as_orphan();
        let (Some(stdin), Some(stdout), Some(mut stderr)) = pipes else {
            return Err(Failure::CannotRun(io::ErrorKind::BrokenPipe.into()));
        };
        own.stderr = Some(Self::in_background(move || {
            let mut kept = Vec::new();
            // What could be read is all that there is to tell.
            let _ = stderr.by_ref().take(MAX_STDERR).read_to_end(&mut kept);
            let _ = io::copy(&mut stderr, &mut io::sink());
            kept
        })?);
        Ok((own, stdin, stdout))
    }

    /// Reads or writes a pipe on a thread that nobody waits for, since a stray descendant may hold the pipe open.
    pub fn in_background<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<Receiver<T>> {
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().stack_size(256 << 10).spawn(move || drop(sender.send(work())))?;
        Ok(receiver)
    }

    /// Has the kernel end a busy child even if this process is killed, and can no longer do so itself.
    fn limit_as_orphan(&self) {
        #[cfg(target_os = "linux")]
        {
            use rustix::process::{Pid, Resource, Rlimit, prlimit};
            let seconds = Some(self.allowance.cpu.as_secs().saturating_add(1).saturating_mul(8));
            // This fails only where the limit is lower already, or the child has ended.
            let _ = prlimit(
                Some(Pid::from_child(&self.child)),
                Resource::Cpu,
                Rlimit { current: seconds, maximum: seconds },
            );
        }
    }

    /// Waits for a message while it watches the child. It returns `None` if no more will come.
    pub fn receive<T>(&mut self, messages: &Receiver<T>) -> Result<Option<T>, Diagnostic> {
        loop {
            self.look()?;
            match messages.recv_timeout(LOOK_EVERY) {
                Ok(message) => return Ok(Some(message)),
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    /// Waits for the child's end, and returns its status and its standard error.
    pub fn finish(mut self) -> Result<(ExitStatus, Vec<u8>), Failure> {
        let stderr = match self.stderr.take() {
            Some(stderr) => self.receive(&stderr)?.unwrap_or_default(),
            None => Vec::new(),
        };
        let mut pause = Duration::from_micros(100);
        let status = loop {
            if let Some(status) = self.child.try_wait()? {
                break status;
            }
            self.look()?;
            thread::sleep(pause);
            pause = LOOK_EVERY.min(pause * 2);
        };
        if !status.success() {
            let says_so = |line: &str| NO_MEMORY.iter().any(|start| line.starts_with(start));
            if String::from_utf8_lossy(&stderr).lines().any(says_so) {
                return Err(self.refuse(self.allowance.out_of_system_memory()).into());
            }
            if status.signal() == Some(Signal::KILL.as_raw()) {
                let problem = self.allowance.killed();
                return Err(self.refuse(problem).into());
            }
        }
        Ok((status, stderr))
    }

    /// Ends the render for a fault of this program.
    pub fn refuse(&self, problem: Diagnostic) -> Diagnostic {
        self.guard.refuse(problem.at(self.position))
    }

    fn look(&mut self) -> Result<(), Diagnostic> {
        self.guard.check()?;
        if self.looked.elapsed() < LOOK_EVERY {
            return Ok(());
        }
        self.looked = Instant::now();
        let Usage { cpu, memory } = Usage::of(self.child.id());
        let elapsed = self.started.elapsed();
        let problem = if memory > self.allowance.memory {
            self.allowance.out_of_memory()
        } else if usage::crowds_container(self.child.id(), memory) {
            self.allowance.out_of_system_memory()
        } else if cpu.min(elapsed) > self.allowance.cpu {
            // Neither a busy machine nor a garbage collector on many cores counts against the program.
            self.allowance.out_of_cpu()
        } else if elapsed > self.allowance.patience {
            self.allowance.out_of_patience()
        } else {
            return Ok(());
        };
        Err(self.refuse(problem))
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            processes::kill_family(self.child.id());
            let _ = self.child.wait();
        }
        usage::forget(self.child.id());
    }
}
