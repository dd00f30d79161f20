//! The first Ctrl-C or SIGTERM asks the run to stop; the second ends the process.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use windlass_manifest::Diagnostic;

use crate::output::terminal;

#[derive(Clone)]
pub struct Signals(pub CancellationToken);

impl Signals {
    pub fn catch() -> Result<Self, Diagnostic> {
        let catch = |kind| signal(kind).map_err(|why| Diagnostic::error(format!("cannot catch signals: {why}")));
        let (mut interrupt, mut terminate) = (catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?);
        let receiver = CancellationToken::new();
        let sender = receiver.clone();
        tokio::spawn(async move {
            loop {
                tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
                if sender.is_cancelled() {
                    terminal::tell("Stopped at once. The same command finishes the job, once the lock has run out.\n");
                    std::process::exit(1);
                }
                sender.cancel();
                terminal::tell("Stopping; a second Ctrl-C stops at once.\n");
            }
        });
        Ok(Self(receiver))
    }

    pub fn has_come(&self) -> bool {
        self.0.is_cancelled()
    }

    pub async fn first(&self) {
        self.0.cancelled().await;
    }

    pub async fn or_stop<T>(
        &self,
        work: impl Future<Output = Result<T, Vec<Diagnostic>>>,
    ) -> Result<T, Vec<Diagnostic>> {
        tokio::select! {
            biased;
            () = self.first() => Err(Diagnostic::error("interrupted before anything was changed").into()),
            result = work => result,
        }
    }
}
