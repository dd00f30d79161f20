//! One writer an app: a Lease, timed on the clock of whoever waits for it, so that clocks need not agree.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde_json::json;
use tokio::sync::{RwLock, RwLockReadGuard, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{App, Rejection};

use crate::cluster::failure;
use crate::store::RECORD_LABEL;
use crate::{Cluster, Emit, Event};

pub(crate) const DURATION: Duration = Duration::from_secs(15);
/// The holder stops writing this long after its last renewal, well before a waiter takes over.
const TRUSTED_FOR: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
/// How long a renewal, the release, or the last writes of an interrupted run are waited for.
const ANSWER_WITHIN: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// A time on both clocks: the monotonic one stands still while a laptop sleeps, and the other can be set back.
#[derive(Clone, Copy)]
struct Moment(Instant, SystemTime);

impl Moment {
    fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn age(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

#[derive(Clone, Copy)]
enum LockState {
    /// When the last renewal that succeeded was sent.
    Renewed(Moment),
    Lost(&'static str),
}

/// Lets writes through only while the lock can be relied on.
#[derive(Clone)]
pub(crate) struct Fence {
    state: watch::Receiver<LockState>,
    /// Each write in flight holds it for reading.
    traffic: Arc<RwLock<()>>,
}

impl Fence {
    fn new(state: watch::Receiver<LockState>) -> Self {
        Self { state, traffic: Arc::default() }
    }

    /// While a renewal is overdue this waits, since the next one shows whether anybody has taken over.
    pub async fn pass(&self) -> Result<RwLockReadGuard<'_, ()>, Rejection> {
        let passage = self.traffic.read().await;
        let is_settled = |it: &LockState| !matches!(it, LockState::Renewed(at) if at.age() >= TRUSTED_FOR);
        match self.state.clone().wait_for(is_settled).await.map(|state| *state) {
            Ok(LockState::Renewed(_)) => Ok(passage),
            _ => Err(failure("this run does not hold the app's lock, and writes no more".into())),
        }
    }

    /// Holds back new writes, and waits for the answers to those in flight.
    pub async fn drain(&self) {
        let _ = timeout(ANSWER_WITHIN, self.traffic.write()).await;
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

fn duration_of(lease: &Object) -> Duration {
    let seconds = lease.i64_at(&["spec", "leaseDurationSeconds"]).and_then(|seconds| seconds.try_into().ok());
    seconds.map_or(DURATION, Duration::from_secs)
}

/// Who last took the app's lock and has not given it back.
pub(crate) async fn holder(cluster: &Cluster, app: &App) -> Option<String> {
    holder_of(&cluster.get(&lease_id(app), "v1").await.ok()??).map(String::from)
}

pub(crate) fn renewed(mut lease: Object, holder: &str) -> Object {
    let now = format!("{:.6}", Timestamp::now());
    let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now});
    lease.set_at(&["spec"], spec);
    lease
}

/// New with each call: containers share host names and process numbers.
pub(crate) fn identity() -> String {
    let user = std::env::var("USER").unwrap_or_else(|_| "windlass".into());
    let (host, run) = (gethostname::gethostname(), getrandom::u32().unwrap_or_default());
    format!("{user}@{} (process {}, run {run:08x})", host.to_string_lossy(), std::process::id())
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
        let (mut watched, mut is_alive): (Option<(Object, Instant)>, _) = (None, false);
        loop {
            let lease = cluster.get(&id, "v1").await.map_err(failed)?;
            if let Some((lease, holder)) = lease.as_ref().and_then(|lease| Some((lease, holder_of(lease)?))) {
                if watched.as_ref().is_none_or(|(before, _)| holder_of(before) != Some(holder)) {
                    emit(Event::AwaitingLock { holder: holder.into() });
                }
                is_alive |= watched.as_ref().is_some_and(|(before, _)| before != lease);
                let since =
                    watched.take().filter(|(before, _)| before == lease).map_or_else(Instant::now, |(_, since)| since);
                if since.elapsed() < duration_of(lease) {
                    // A lease that nobody renews is worth waiting out, however short the timeout.
                    if began.elapsed() > patience && (is_alive || began.elapsed() > DURATION * 2) {
                        let hint = "nothing was changed; try again when that run has ended";
                        return Err(Diagnostic::error(format!("the app is locked by {holder}")).hint(hint));
                    }
                    watched = Some((lease.clone(), since));
                    sleep(LOOK_EVERY).await;
                    continue;
                }
            }
            let (asked_at, exists) = (Moment::now(), lease.is_some());
            let taken = match lease {
                Some(lease) => cluster.update(&renewed(lease, &me)).await,
                None => cluster.create(&renewed(new_lease(&lease_id(app), (RECORD_LABEL, &app.name)), &me)).await,
            };
            match taken {
                Ok(lease) => return Ok(Self::keep(Keeper { cluster, lease, me }, asked_at)),
                // Another run was quicker to take it, or to give it back.
                Err(rejection) if rejection.code == 409 || (exists && rejection.is_not_found()) => {}
                Err(rejection) => return Err(failed(rejection)),
            }
        }
    }

    fn keep(mut keeper: Keeper, taken_at: Moment) -> Self {
        let (state, watched) = watch::channel(LockState::Renewed(taken_at));
        let (stop, stopped) = oneshot::channel();
        let keeper = tokio::spawn(async move {
            let why = tokio::select! { why = keeper.renew(&state) => why, _ = stopped => "it was given back" };
            state.send_replace(LockState::Lost(why));
            // If this fails, the lease runs out by itself.
            let _ = timeout(ANSWER_WITHIN, keeper.give_back()).await;
        });
        Self { fence: Fence::new(watched), stop, keeper }
    }

    /// A fence that lets no write through.
    pub(crate) fn closed_fence() -> Fence {
        Fence::new(watch::channel(LockState::Lost("it was never taken")).1)
    }

    /// Completes once the lock is lost.
    pub(crate) async fn lost(&self) -> Diagnostic {
        let mut state = self.fence.state.clone();
        let why = match state.wait_for(|it| matches!(it, LockState::Lost(_))).await.map(|it| *it) {
            Ok(LockState::Lost(why)) => why,
            _ => "it is no longer renewed",
        };
        Diagnostic::error(format!("this run has lost the app's lock, and writes no more: {why}"))
    }

    /// A write may be the first to meet the loss of the lock. Then that loss is the cause of its `problems`.
    pub(crate) async fn cause_of(&self, problems: Vec<Diagnostic>) -> Vec<Diagnostic> {
        if self.is_lost() { self.lost().await.into() } else { problems }
    }

    pub fn is_lost(&self) -> bool {
        matches!(*self.fence.state.borrow(), LockState::Lost(_))
    }

    pub async fn release(self) {
        drop(self.stop);
        let _ = self.keeper.await;
    }
}

struct Keeper {
    cluster: Cluster,
    lease: Object,
    me: String,
}

impl Keeper {
    /// Renews for as long as it can, and returns why it cannot.
    async fn renew(&mut self, state: &watch::Sender<LockState>) -> &'static str {
        let mut failing_since: Option<Instant> = None;
        loop {
            sleep(if failing_since.is_some() { LOOK_EVERY } else { RENEW_EVERY }).await;
            let asked_at = Moment::now();
            match timeout(ANSWER_WITHIN, self.cluster.update(&renewed(self.lease.clone(), &self.me))).await {
                Ok(Ok(current)) => {
                    (self.lease, failing_since) = (current, None);
                    state.send_replace(LockState::Renewed(asked_at));
                    continue;
                }
                Ok(Err(Rejection { code: 404 | 409, .. })) if self.is_still_ours().await == Some(false) => {
                    return "another run has taken it, or it was deleted";
                }
                _ => {}
            }
            if failing_since.get_or_insert(asked_at.0).elapsed() > self.cluster.patience().max(TRUSTED_FOR) {
                return "it could not be renewed";
            }
        }
    }

    /// After a conflict: either a renewal landed whose answer was lost, or the lease is somebody else's.
    async fn is_still_ours(&mut self) -> Option<bool> {
        let current = self.cluster.get(&self.lease.id(), "v1").await.ok()?;
        let ours = current.filter(|current| holder_of(current) == Some(&self.me));
        Some(ours.map(|current| self.lease = current).is_some())
    }

    async fn give_back(&mut self) {
        while self.cluster.delete(&self.lease).await.is_err_and(|rejection| rejection.code == 409)
            && self.is_still_ours().await == Some(true)
        {}
    }
}

pub(crate) fn new_lease(id: &ObjectId, (label, value): (&str, &str)) -> Object {
    let metadata = json!({"name": id.name, "namespace": id.namespace, "labels": {label: value}});
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}).into()
}
