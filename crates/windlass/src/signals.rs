//! The first Ctrl-C or SIGTERM asks the run to stop; the second ends the process.

use tokio::signal::unix::{SignalKind, signal};
use windlass_deploy::CancellationToken;
use windlass_manifest::Diagnostic;

use crate::output::terminal;

/// Catches the two signals from now on. The first one cancels the token.
pub fn catch() -> Result<CancellationToken, Diagnostic> {
    let catch = |kind| signal(kind).map_err(|why| Diagnostic::error(format!("cannot catch signals: {why}")));
    let mut interrupt = catch(SignalKind::interrupt())?;
    let mut terminate = catch(SignalKind::terminate())?;
    let stop = CancellationToken::new();
    let token = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            if stop.is_cancelled() {
                terminal::tell("Stopped at once. The same command finishes the job, once the lock has run out.\n");
                windlass_render::stop_all_renders();
                std::process::exit(1);
            }
            // The run may end the process as soon as it is cancelled. Holding the stream keeps this line ahead of that.
            let _stream = std::io::stderr().lock();
            stop.cancel();
            terminal::tell("Stopping; a second Ctrl-C stops at once.\n");
        }
    });
    Ok(token)
}
