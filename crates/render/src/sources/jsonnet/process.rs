//! Runs the interpreter in a child process of this very program, since it can be neither interrupted nor kept from
//! allocating. Only pipes join the two, so what SOPS has decrypted stays off the disk.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::{env, thread};

use rustix::process::{Resource, Rlimit, setrlimit};
use windlass_manifest::{Diagnostic, Position, from_json};

use super::evaluator::{self, Outcome};
use super::host::Host;
use super::protocol::{Answer, Message, Problem, Task, misunderstood, to_line};
use crate::bounds::{self, Failure, Guard, Program, Supervised};

/// The one argument of the child.
const MARK: &str = "--as-jsonnet-interpreter";
/// The running program, even if its file has been replaced or deleted.
const OWN_IMAGE: &str = "/proc/self/exe";
/// The longest message, which leaves room for escapes in a result of the largest size.
const MAX_LINE: u64 = 2 * bounds::MAX_BYTES as u64;

static CAN_SERVE: AtomicBool = AtomicBool::new(false);

/// Lets this program evaluate jsonnet in child processes of its own, within limits of time and memory.
///
/// Call it first in `main`. In such a child it does all the work, and returns the code to exit with. A program that
/// never calls it evaluates jsonnet on a thread, which nothing can end.
pub fn serve_as_interpreter() -> Option<ExitCode> {
    CAN_SERVE.store(true, Relaxed);
    (env::args_os().nth(1)? == MARK).then(|| if serve().is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn serve() -> Option<()> {
    // A failed allocation aborts, and a core dump would put decrypted values on the disk.
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).ok()?;
    let (sender, lines) = mpsc::channel();
    let listen = move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            drop(sender.send(line));
        }
        // The parent is gone, however it has ended.
        std::process::exit(1);
    };
    thread::Builder::new().spawn(listen).ok()?;
    let say = |message: &Message| io::stdout().write_all(&to_line(message)).ok();
    let task: Task = from_json(lines.recv().ok()?.as_bytes()).ok()?;
    let outcome = evaluator::evaluate(&task, move |question| {
        let exchange = || {
            say(&Message::Question(question))?;
            from_json::<Result<Answer, Problem>>(lines.recv().ok()?.as_bytes()).ok()
        };
        exchange().ok_or_else(misunderstood)?.map_err(Diagnostic::from)
    });
    say(&match outcome {
        Ok((value, traces)) => Message::Finished { value, traces: traces.into_iter().map(Problem::from).collect() },
        Err(problem) => Message::Failed(problem.into()),
    })
}

/// Evaluates the host's program, whose file is `position`.
pub(super) fn evaluate(host: &mut Host<'_>, guard: &Guard, position: Position) -> Outcome {
    let task = host.task()?;
    if !CAN_SERVE.load(Relaxed) {
        return evaluator::evaluate(&task, |question| host.answer(question));
    }
    converse(&task, host, guard, position).unwrap_or_else(|failure| match failure {
        Failure::Ended(problem) => Err(problem),
        Failure::CannotRun(why) => {
            Err(Diagnostic::error(format!("cannot start a process for jsonnet: {why}")).caused_by(why))
        }
    })
}

fn own_program() -> io::Result<PathBuf> {
    if Path::new(OWN_IMAGE).exists() { Ok(OWN_IMAGE.into()) } else { env::current_exe() }
}

fn converse(task: &Task, host: &mut Host<'_>, guard: &Guard, position: Position) -> Result<Outcome, Failure> {
    let mut command = Command::new(own_program()?);
    // In a group of its own the child gets no Ctrl-C, which would look like a fault of the program.
    command.arg0("windlass").arg(MARK).process_group(0).env("RUST_BACKTRACE", "0");
    let (mut child, mut stdin, stdout) = Supervised::start(Program::Jsonnet, &mut command, guard, Some(position))?;
    let (sender, lines) = mpsc::channel();
    Supervised::in_background(move || {
        let mut stdout = BufReader::new(stdout);
        loop {
            let mut line = Vec::new();
            let length = io::Read::take(&mut stdout, MAX_LINE).read_until(b'\n', &mut line).unwrap_or(0);
            if length == 0 || sender.send(line).is_err() {
                break;
            }
        }
    })?;
    let mut reply = to_line(task);
    // A child that no longer reads or writes has ended, and its status says why.
    while stdin.write_all(&reply).is_ok()
        && let Some(line) = child.receive(&lines)?
    {
        if line.len() as u64 == MAX_LINE {
            return Err(child.refuse(bounds::too_large()).into());
        }
        if !line.ends_with(b"\n") {
            break;
        }
        match from_json(&line).map_err(|_| misunderstood())? {
            Message::Question(question) => {
                let answer = host.answer(question);
                // A render that is to end does not wait for the interpreter to add its stack to the error.
                if let Err(problem) = &answer
                    && guard.check().is_err()
                {
                    return Err(problem.clone().into());
                }
                reply = to_line(&answer.map_err(Problem::from));
            }
            Message::Finished { value, traces } => {
                return Ok(Ok((value, traces.into_iter().map(Diagnostic::from).collect())));
            }
            Message::Failed(problem) => return Ok(Err(problem.into())),
        }
    }
    // What the child has said is not shown, since it may quote a secret.
    let (status, said) = child.finish()?;
    Ok(Err(if String::from_utf8_lossy(&said).contains("has overflowed its stack") {
        Diagnostic::error("a value of this program is nested too deeply").hint("look for a recursion that never ends")
    } else {
        Diagnostic::error(format!("cannot evaluate jsonnet: the interpreter has failed ({status})"))
    }))
}
