//! One writer an app: a Lease, timed on the clock of whoever waits for it, so that clocks need not agree.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{App, Rejection};

use crate::store::RECORD_LABEL;
use crate::{Cluster, Emit, Event};

const DURATION: Duration = Duration::from_secs(15);
/// The holder stops writing this long after its last renewal, well before a waiter takes over.
const TRUSTED_FOR: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Says whether the lock can still be relied on.
#[derive(Clone)]
pub(crate) struct Fence(Arc<Mutex<Instant>>);

impl Fence {
    pub fn is_held(&self) -> bool {
        Instant::now() < *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn hold_until(&self, end: Instant) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = end;
    }
}

pub struct Lock {
    pub(crate) fence: Fence,
    stop: oneshot::Sender<()>,
    keeper: JoinHandle<()>,
}

fn lease_id(app: &App) -> ObjectId {
    ObjectId::new("coordination.k8s.io", "Lease", &app.namespace, &app.record_name())
}

fn holder_of(lease: &Object) -> Option<&str> {
    lease.str_at(&["spec", "holderIdentity"]).filter(|holder| !holder.is_empty())
}

/// Who last took the app's lock and has not given it back.
pub(crate) async fn holder(cluster: &Cluster, app: &App) -> Option<String> {
    holder_of(&cluster.get(&lease_id(app), "v1").await.ok()??).map(String::from)
}

fn renewed(mut lease: Object, holder: &str) -> Object {
    let now = format!("{:.6}", Timestamp::now());
    let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now});
    lease.set_at(&["spec"], spec);
    lease
}

fn identity() -> String {
    let user = std::env::var("USER").unwrap_or_else(|_| "windlass".into());
    format!("{user}@{} (process {})", gethostname::gethostname().to_string_lossy(), std::process::id())
}

impl Lock {
    pub(crate) async fn acquire(
        cluster: &Cluster,
        app: &App,
        patience: Duration,
        emit: Emit<'_>,
    ) -> Result<Self, Diagnostic> {
        let (cluster, id, me, began) = (cluster.urgent(), lease_id(app), identity(), Instant::now());
        let failed = |why: Rejection| Diagnostic::error(format!("cannot lock the app: {}", why.message));
        let mut watched: Option<(Object, Instant)> = None;
        loop {
            let lease = cluster.get(&id, "v1").await.map_err(failed)?;
            if let Some((lease, holder)) = lease.as_ref().and_then(|lease| Some((lease, holder_of(lease)?))) {
                if watched.as_ref().is_none_or(|(before, _)| holder_of(before) != Some(holder)) {
                    emit(Event::AwaitingLock { holder: holder.into() });
                }
                let since =
                    watched.take().filter(|(before, _)| before == lease).map_or_else(Instant::now, |(_, since)| since);
                if since.elapsed() < DURATION {
                    // A lease that nobody renews is worth waiting out, however short the timeout.
                    if began.elapsed() > patience && since > began + LOOK_EVERY {
                        let hint = "nothing was changed; try again when that run has ended";
                        return Err(Diagnostic::error(format!("the app is locked by {holder}")).hint(hint));
                    }
                    watched = Some((lease.clone(), since));
                    sleep(LOOK_EVERY).await;
                    continue;
                }
            }
            let asked_at = Instant::now();
            let taken = match lease {
                Some(lease) => cluster.update(&renewed(lease, &me)).await,
                None => cluster.create(&renewed(new_lease(app), &me)).await,
            };
            match taken {
                Ok(lease) => return Ok(Self::keep(cluster, lease, me, asked_at)),
                Err(rejection) if rejection.code == 409 => {}
                Err(rejection) => return Err(failed(rejection)),
            }
        }
    }

    fn keep(cluster: Cluster, mut lease: Object, me: String, taken_at: Instant) -> Self {
        let fence = Fence(Arc::new(Mutex::new(taken_at + TRUSTED_FOR)));
        let (stop, mut stopped) = oneshot::channel();
        let renewing = fence.clone();
        let keeper = tokio::spawn(async move {
            while timeout(RENEW_EVERY, &mut stopped).await.is_err() {
                let asked_at = Instant::now();
                match timeout(RENEW_EVERY, cluster.update(&renewed(lease.clone(), &me))).await {
                    Ok(Ok(current)) => {
                        lease = current;
                        renewing.hold_until(asked_at + TRUSTED_FOR);
                    }
                    // Either a renewal landed whose answer was lost, or somebody else holds the lease now.
                    Ok(Err(rejection)) if matches!(rejection.code, 404 | 409) => {
                        match cluster.get(&lease.id(), "v1").await {
                            Ok(Some(current)) if holder_of(&current) == Some(&me) => lease = current,
                            Ok(_) => return renewing.hold_until(asked_at),
                            Err(_) => {}
                        }
                    }
                    _ => {}
                }
            }
            renewing.hold_until(Instant::now());
            // If this fails, the lease runs out by itself.
            let _ = timeout(RENEW_EVERY, cluster.delete(&lease)).await;
        });
        Self { fence, stop, keeper }
    }

    /// A fence that lets no write through.
    pub(crate) fn closed_fence() -> Fence {
        Fence(Arc::new(Mutex::new(Instant::now())))
    }

    pub async fn release(self) {
        drop(self.stop);
        let _ = self.keeper.await;
    }
}

fn new_lease(app: &App) -> Object {
    let metadata = json!({"name": app.record_name(), "namespace": app.namespace, "labels": {RECORD_LABEL: app.name}});
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}).into()
}
