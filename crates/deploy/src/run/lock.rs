//! The one place where an app's lock is taken.

use std::pin::pin;
use std::time::Duration;

use tokio::time::timeout;
use windlass_engine::Lock;
use windlass_manifest::Diagnostic;
use windlass_project::Location;

use super::Emitter;

/// How long the answer to a request for the lock is waited for, once the lock is no longer wanted.
const LAST_ANSWER_WITHIN: Duration = Duration::from_secs(1);

/// Waits for the app's lock for up to `longest_wait`, or until `give_up` completes.
///
/// A request that is in flight by then may still take the lock. So even then the result may hold one, which the caller
/// has to release.
pub(super) async fn acquire(
    location: &Location,
    longest_wait: Duration,
    emitter: &Emitter,
    give_up: impl Future<Output = ()>,
) -> Result<Option<Lock>, Diagnostic> {
    let emit = |event: windlass_engine::Event| emitter.emit(event);
    let mut acquiring = pin!(Lock::acquire(&location.cluster, &location.app, longest_wait, &emit));
    tokio::select! {
        lock = &mut acquiring => lock.map(Some),
        () = give_up => Ok(timeout(LAST_ANSWER_WITHIN, acquiring).await.ok().and_then(Result::ok)),
    }
}
