//! The lock that gives an app one writer at a time.
//!
//! The lock is a Lease. Whoever waits for it times it on their own clock, so that clocks need not agree.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{App, Rejection, WaveId};

use crate::cluster::{Cluster, Fence, LockState, Moment};
use crate::event::{Emit, Event};
use crate::exemptions::Exemptions;
use crate::lease::{DURATION, LockTimings, duration_of, holder_of, new_identity, new_lease, renewed_for};
use crate::store::RECORD_LABEL;

/// An app's lock, held by this process. A task renews it until it is released or dropped.
pub struct Lock {
    pub(crate) fence: Fence,
    /// Dropping this tells the task to give the lock back.
    release: oneshot::Sender<()>,
    renewer: JoinHandle<()>,
    wave: watch::Sender<Option<WaveId>>,
}

/// The annotation of the Lease that says which wave its holder has come to. It goes out with the next renewal.
const WAVE: &str = "windlass.dev/wave";

/// The wave that the holder of a lock has come to.
pub(crate) fn wave_of(lease: &Object) -> Option<WaveId> {
    serde_json::from_str(lease.annotation(WAVE)?).ok()
}

pub(crate) fn lease_id(app: &App) -> ObjectId {
    ObjectId::new("coordination.k8s.io", "Lease", &app.namespace, &app.record_name())
}

/// Returns who last took the app's lock and has not given it back.
pub(crate) async fn holder(cluster: &Cluster, app: &App) -> Option<String> {
    let lease = cluster.get(&lease_id(app), "v1").await.ok()??;
    holder_of(&lease).map(String::from)
}

impl Lock {
    /// Takes the app's lock, whose namespace must exist. A holder that is alive is waited for up to `longest_wait`.
    ///
    /// If the future is dropped while its last request is under way, the Lease may be left to run out.
    pub async fn acquire(
        cluster: &Cluster,
        app: &App,
        longest_wait: Duration,
        emit: Emit<'_>,
    ) -> Result<Self, Diagnostic> {
        let cluster = cluster.urgent();
        let timings = cluster.lock_timings();
        let id = lease_id(app);
        let identity = new_identity();
        let failed = |why: Rejection| Diagnostic::error(format!("cannot lock the app: {}", why.message));
        let mut wait = LeaseWait::new(longest_wait, timings);
        // The lock is nearly always free, so the first attempt does not look before it creates the Lease.
        let mut is_first = true;
        loop {
            let is_blind = std::mem::take(&mut is_first);
            let lease = if is_blind { None } else { cluster.get(&id, "v1").await.map_err(failed)? };
            if let Some(lease) = &lease
                && wait.must_wait_for(lease, emit)?
            {
                sleep(timings.poll_every).await;
                continue;
            }
            let asked_at = Moment::now();
            let exists = lease.is_some();
            let lease = lease.unwrap_or_else(|| new_lease(&id, (RECORD_LABEL, &app.name)));
            let mut ours = renewed_for(lease, &identity, timings.duration);
            ours.remove_at(&["metadata", "annotations", WAVE]);
            let taken = if exists { cluster.update(&ours).await } else { cluster.create(&ours).await };
            match taken {
                Ok(lease) => {
                    return Ok(Self::hold(app.clone(), Renewer { cluster, timings, lease, identity }, asked_at));
                }
                // A full quota forbids a new Lease, and may yet let an existing one be taken.
                Err(rejection) if is_blind && rejection.code == 403 => {}
                // Another run was quicker to take the lock, or to give it back.
                Err(rejection) if rejection.code == 409 || (exists && rejection.is_not_found()) => {}
                Err(rejection) => return Err(failed(rejection)),
            }
        }
    }

    fn hold(app: App, mut renewer: Renewer, taken_at: Moment) -> Self {
        let (state, state_receiver) = watch::channel(LockState::Renewed(taken_at));
        let fence = Fence::new(state_receiver, renewer.timings);
        let (release, released) = oneshot::channel();
        let (cluster, watched) = (renewer.cluster.clone(), fence.clone());
        let (wave, waves) = watch::channel(None);
        let renewer = tokio::spawn(async move {
            let mut exemptions = Exemptions::default();
            let why = tokio::select! {
                why = renewer.keep_renewing(&state, &waves) => why,
                never = keep_renewable(&cluster, &app, &watched, &mut exemptions) => match never {},
                _ = released => "it was given back".into(),
            };
            state.send_replace(LockState::Lost(why));
            // If this fails, the Lease runs out by itself.
            let _ = timeout(renewer.timings.answer_within, renewer.give_back()).await;
            // The next plan shows an exemption that stays.
            exemptions.end(&cluster, false).await;
        });
        Self { fence, release, renewer, wave }
    }

    /// Lets onlookers know which wave the run has come to. That costs no write of its own.
    pub(crate) fn note_wave(&self, wave: WaveId) {
        self.wave.send_replace(Some(wave));
    }

    /// Completes once the lock is lost, with the error to report.
    pub(crate) async fn lost(&self) -> Diagnostic {
        let why = self.fence.lost().await;
        Diagnostic::error(format!("this run has lost the app's lock, and writes no more: {why}"))
    }

    pub fn is_lost(&self) -> bool {
        self.fence.is_lost()
    }

    /// Gives the lock back, and waits for the server's answer.
    pub async fn release(self) {
        drop(self.release);
        let _ = self.renewer.await;
    }
}

/// Gets the renewals past a webhook or policy of the app that begins to reject them, as one that the run has broken.
/// Without its lock the run could neither wait for that webhook nor roll back.
async fn keep_renewable(cluster: &Cluster, app: &App, fence: &Fence, exemptions: &mut Exemptions) -> Infallible {
    loop {
        sleep(cluster.lock_timings().renew_every).await;
        if fence.is_overdue() {
            exemptions.grant_to_lock(cluster, app).await;
        }
    }
}

/// Decides, from successive readings of another run's Lease, whether to wait, to take over or to give up.
struct LeaseWait {
    began: Instant,
    longest_wait: Duration,
    /// A Lease that nobody renews is waited out for up to this long, however short `longest_wait` is.
    longest_wait_for_expiry: Duration,
    /// The Lease as it was last read, and since when it has been so.
    last_read: Option<(Object, Instant)>,
    is_holder_alive: bool,
}

impl LeaseWait {
    fn new(longest_wait: Duration, timings: LockTimings) -> Self {
        let longest_wait_for_expiry = timings.duration.max(DURATION).saturating_mul(2);
        Self { began: Instant::now(), longest_wait, longest_wait_for_expiry, last_read: None, is_holder_alive: false }
    }

    /// Returns false if the Lease is free, or has gone unrenewed for the duration that is written in it.
    fn must_wait_for(&mut self, lease: &Object, emit: Emit<'_>) -> Result<bool, Diagnostic> {
        let Some(holder) = holder_of(lease) else { return Ok(false) };
        let last_read = self.last_read.take();
        if last_read.as_ref().is_none_or(|(before, _)| holder_of(before) != Some(holder)) {
            emit(Event::AwaitingLock { holder: holder.into() });
        }
        let unchanged_since = match last_read {
            Some((before, since)) if before == *lease => since,
            Some(_) => {
                self.is_holder_alive = true;
                Instant::now()
            }
            None => Instant::now(),
        };
        if unchanged_since.elapsed() >= duration_of(lease) {
            return Ok(false);
        }
        let waited = self.began.elapsed();
        if waited > self.longest_wait && (self.is_holder_alive || waited > self.longest_wait_for_expiry) {
            let hint = "nothing was changed; try again when that run has ended";
            return Err(Diagnostic::error(format!("the app is locked by {holder}")).hint(hint));
        }
        self.last_read = Some((lease.clone(), unchanged_since));
        Ok(true)
    }
}

/// The task that renews a held Lease, and deletes it at the end.
struct Renewer {
    cluster: Cluster,
    timings: LockTimings,
    lease: Object,
    identity: String,
}

impl Renewer {
    /// Renews the Lease for as long as that works, and returns why it no longer does.
    async fn keep_renewing(
        &mut self,
        state: &watch::Sender<LockState>,
        waves: &watch::Receiver<Option<WaveId>>,
    ) -> String {
        let timings = self.timings;
        let mut failing_since: Option<Instant> = None;
        loop {
            sleep(if failing_since.is_some() { timings.poll_every } else { timings.renew_every }).await;
            let asked_at = Moment::now();
            let mut renewal = renewed_for(self.lease.clone(), &self.identity, timings.duration);
            if let Some(wave) = *waves.borrow() {
                renewal.set_at(&["metadata", "annotations", WAVE], serde_json::json!(wave).to_string());
            }
            let why = match timeout(timings.answer_within, self.cluster.update(&renewal)).await {
                Ok(Ok(current)) => {
                    self.lease = current;
                    failing_since = None;
                    state.send_replace(LockState::Renewed(asked_at));
                    continue;
                }
                Ok(Err(Rejection { code: 404 | 409, .. })) if self.is_still_ours().await == Some(false) => {
                    return "another run has taken it, or it was deleted".into();
                }
                Ok(Err(rejection)) => rejection.message,
                Err(_) => "the cluster has not answered in time".into(),
            };
            let failing_for = failing_since.get_or_insert(asked_at.monotonic).elapsed();
            if failing_for > self.cluster.outage_budget().max(timings.trusted_for) {
                return format!("it could not be renewed: {why}");
            }
        }
    }

    /// Reads the Lease after a conflict: either a renewal landed whose answer was lost, or the Lease is somebody
    /// else's. Returns None if it cannot be read.
    async fn is_still_ours(&mut self) -> Option<bool> {
        match self.cluster.get(&self.lease.id(), "v1").await.ok()? {
            Some(current) if holder_of(&current) == Some(&self.identity) => {
                self.lease = current;
                Some(true)
            }
            _ => Some(false),
        }
    }

    async fn give_back(&mut self) {
        loop {
            let is_conflict = self.cluster.delete(&self.lease).await.is_err_and(|rejection| rejection.code == 409);
            if !is_conflict || self.is_still_ours().await != Some(true) {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    fn lease_of(holder: &str, seconds: u64) -> Object {
        let id = ObjectId::new("coordination.k8s.io", "Lease", "shop", "lock");
        renewed_for(new_lease(&id, (RECORD_LABEL, "shop")), holder, Duration::from_secs(seconds))
    }

    #[tokio::test(start_paused = true)]
    async fn a_dead_holder_is_waited_out_for_the_duration_in_its_lease() {
        for (own_seconds, written_seconds) in [(15, 15), (2, 15), (15, 3)] {
            let lease = lease_of("dead", written_seconds);
            let mut wait = LeaseWait::new(Duration::ZERO, LockTimings::lasting(Duration::from_secs(own_seconds)));
            while wait.must_wait_for(&lease, &drop).unwrap() {
                advance(Duration::from_secs(1)).await;
            }
            assert_eq!(wait.began.elapsed().as_secs(), written_seconds);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_living_holder_is_waited_for_only_up_to_the_limit() {
        let mut lease = lease_of("alive", 15);
        let mut wait = LeaseWait::new(Duration::from_secs(60), LockTimings::default());
        for renewal in 0..=20 {
            lease.set_at(&["metadata", "resourceVersion"], renewal.to_string());
            assert_eq!(wait.must_wait_for(&lease, &drop), Ok(true));
            advance(Duration::from_secs(3)).await;
        }
        assert_eq!(wait.must_wait_for(&lease, &drop).unwrap_err().message, "the app is locked by alive");
    }
}
