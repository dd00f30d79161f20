//! A signal ends the process only once the programs of its renders are killed.
//!
//! In a command that writes to a cluster, the first Ctrl-C or SIGTERM asks the run to stop; the second ends the process.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::{fs, process, thread};

use parking_lot::Mutex;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio::signal::unix::{Signal, SignalKind, signal};
use windlass_deploy::CancellationToken;
use windlass_manifest::Diagnostic;

use crate::output::terminal;

/// The command has its own answer to Ctrl-C and SIGTERM.
static IS_LEFT_TO_COMMAND: AtomicBool = AtomicBool::new(false);
/// The last signal that has come, or 0.
static LAST_SIGNAL: AtomicI32 = AtomicI32::new(0);
/// Held from the arrival of a signal until the process has ended by it.
static ENDING: Mutex<()> = Mutex::new(());

/// Runs a command so that a signal which ends the process stops its renders first.
pub fn without_orphans<T>(command: impl FnOnce() -> Result<T, Vec<Diagnostic>>) -> Result<T, Vec<Diagnostic>> {
    let mut signals = Signals::new(fatal_signals()).map_err(cannot_catch)?;
    let watch = move || {
        if let Some(signal) = signals
            .forever()
            .inspect(|signal| LAST_SIGNAL.store(*signal, SeqCst))
            .find(|signal| *signal == SIGHUP || !IS_LEFT_TO_COMMAND.load(SeqCst))
        {
            end_by(signal);
        }
    };
    thread::Builder::new().stack_size(256 << 10).spawn(watch).map_err(cannot_catch)?;
    let outcome = command();
    // A render that a signal has stopped is no failure to report.
    drop(ENDING.lock());
    outcome
}

/// The signals that would end the process. One that the parent has set to be ignored, as `nohup` does, stays so.
fn fatal_signals() -> Vec<c_int> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    // Only Linux tells. Elsewhere SIGHUP is left alone, since `nohup` may be at work.
    let ignored = mask.unwrap_or(1 << (SIGHUP - 1));
    [SIGHUP, SIGINT, SIGTERM].into_iter().filter(|signal| ignored & (1 << (signal - 1)) == 0).collect()
}

fn end_by(signal: c_int) -> ! {
    let _ending = ENDING.lock();
    windlass_render::stop_all_renders();
    // A shell stops its script only if the command has died of the signal. The first process of a container cannot.
    if process::id() != 1 {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    process::exit(128 + signal)
}

fn cannot_catch(why: std::io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot catch signals: {why}"))
}

/// Leaves Ctrl-C and SIGTERM to the caller from now on, which gets a stream of each.
pub fn take_over() -> Result<[Signal; 2], Diagnostic> {
    let catch = |kind| signal(kind).map_err(cannot_catch);
    let streams = [catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?];
    IS_LEFT_TO_COMMAND.store(true, SeqCst);
    Ok(streams)
}

/// Does `work`, and drops it before Ctrl-C or SIGTERM ends the process. That removes its temporary files.
pub async fn dropping_first<T>(work: impl Future<Output = T>) -> Result<T, Diagnostic> {
    let [mut interrupt, mut terminate] = take_over()?;
    let signal = tokio::select! {
        result = work => {
            IS_LEFT_TO_COMMAND.store(false, SeqCst);
            // A signal may have come while `work` was ending, and so was left to nobody.
            match LAST_SIGNAL.load(SeqCst) {
                0 => return Ok(result),
                signal => signal,
            }
        }
        _ = interrupt.recv() => SIGINT,
        _ = terminate.recv() => SIGTERM,
    };
    end_by(signal)
}

/// Catches Ctrl-C and SIGTERM from now on. The first one cancels the token.
pub fn catch() -> Result<CancellationToken, Diagnostic> {
    let [mut interrupt, mut terminate] = take_over()?;
    let stop = CancellationToken::new();
    let token = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            if stop.is_cancelled() {
                terminal::tell("Stopped at once. The same command finishes the job, once the lock has run out.\n");
                windlass_render::stop_all_renders();
                process::exit(1);
            }
            // The run may end the process as soon as it is cancelled. Holding the stream keeps this line ahead of that.
            let _stream = std::io::stderr().lock();
            stop.cancel();
            terminal::tell("Stopping; a second Ctrl-C stops at once.\n");
        }
    });
    Ok(token)
}
