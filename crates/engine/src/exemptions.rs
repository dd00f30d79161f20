//! Puts a plan's exemptions on the app's own webhooks and policies, and takes them off again.
//!
//! They are put on without the lock, which the webhook may be refusing. That is safe: each write is pinned to the
//! version that it was worked out from, changes nothing that is declared, and is undone by whichever run comes next.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep};
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{App, DryRun, Exemption, Goal, PodsFirst, Record, Rejection, Request, Rollback, Write};

use crate::canary::CanaryCommand;
use crate::cluster::{Cluster, Mode};
use crate::execute::await_pods;
use crate::lock::lease_id;
use crate::planning::{Planned, make_plan};
use crate::store::{StoredRecord, read_manifests, read_record};

/// A manager of its own keeps an apply of the configuration from taking the exemption for a field that it has dropped.
const FIELD_MANAGER: &str = "windlass-exemption";
/// The annotation whose change makes the controller of a workload try again at once.
const RETRIED: &str = "windlass.dev/retried";
/// How long the server may take to heed a changed configuration, and a controller to create exempt pods.
const TAKES_EFFECT_WITHIN: Duration = Duration::from_secs(20);
const POLL_EVERY: Duration = Duration::from_millis(100);
const MOST_CONFLICTS: usize = 10;

/// The exemptions that one run has to take off when it ends.
pub struct Exemptions {
    /// The id that tells this run's exemptions from those of any other.
    run: String,
    all: Vec<Exemption>,
}

impl Default for Exemptions {
    fn default() -> Self {
        Self { run: format!("{:08x}", getrandom::u32().unwrap_or_default()), all: Vec::new() }
    }
}

impl Exemptions {
    /// A rejection names one webhook, so a plan may show a second only once the first is out of the way.
    pub const MOST_ROUNDS: usize = 5;

    /// Puts the plan's exemptions in force. Returns whether any was new, in which case the plan has to be made again.
    pub async fn grant(&mut self, cluster: &Cluster, planned: &Planned) -> Result<bool, Diagnostic> {
        self.put_on(cluster, &planned.plan.exemptions).await
    }

    async fn put_on(&mut self, cluster: &Cluster, exemptions: &[Exemption]) -> Result<bool, Diagnostic> {
        self.all.extend(exemptions.iter().cloned());
        let mut is_any_new = false;
        for exemption in exemptions {
            let owner = App::marked_on(&exemption.configuration);
            let add = |live: &Object| {
                let is_taken = owner.is_some() && App::marked_on(live).is_some_and(|now| Some(now) != owner);
                if is_taken { live.clone() } else { exemption.added_to(live, &self.run) }
            };
            let edited = edit(cluster, &exemption.configuration, add).await;
            is_any_new |= edited.map_err(|why| failed("get the run past", exemption, &why))?;
        }
        for exemption in exemptions {
            await_effect(cluster, exemption).await;
        }
        join_all(exemptions.iter().flat_map(|it| &it.stalled).map(|workload| prod(cluster, workload))).await;
        Ok(is_any_new)
    }

    /// Puts in force what a command for the app's canary needs, and returns the warnings that say so.
    ///
    /// An abort gets the exemptions of a rollback, and a promotion those of an apply of the canary's revision. A failure
    /// here is no error: the command may succeed all the same, and otherwise says why it does not.
    pub async fn grant_to_command(&mut self, cluster: &Cluster, app: &App, command: CanaryCommand) -> Vec<Diagnostic> {
        let Ok(Some(StoredRecord { record, .. })) = read_record(cluster, app).await else { return Vec::new() };
        let back = record.last.as_ref().filter(|_| command == CanaryCommand::Abort);
        let mut warnings = Vec::new();
        if record.inventory.keys().any(Exemption::is_possible_on)
            && let (Some(canary), Some(revision)) = (&record.canary, back.or(record.pending.as_ref()))
            && let Ok(Some(manifests)) = read_manifests(cluster, app, revision).await
        {
            let rollback = back.map(|last| Rollback { to: last.number, is_full: true });
            let request = Request { rollback, preview: true, ..Request::new(app.clone(), Goal::Apply, canary.options) };
            for _ in 0..Self::MOST_ROUNDS {
                let Ok(planned) = make_plan(cluster, &request, &manifests).await else { break };
                let granted = self.grant(cluster, &planned).await;
                if !matches!(granted, Ok(true)) {
                    warnings.extend(granted.err().map(|why| Diagnostic::warning(why.message)));
                    break;
                }
                warnings.extend(planned.plan.exemptions.into_iter().flat_map(|exemption| exemption.warnings));
            }
        }
        warnings
    }

    /// Exempts the app's lock from a webhook or policy of the app that rejects its renewal.
    ///
    /// A dry run asks which one that is, since a renewal may not wait for as long as a webhook takes to fail.
    pub(crate) async fn grant_to_lock(&mut self, cluster: &Cluster, app: &App) {
        let Ok(Some(StoredRecord { record, .. })) = read_record(cluster, app).await else { return };
        let live = read_guards(cluster, &record).await;
        let id = lease_id(app);
        if !live.is_empty()
            && let Ok(Some(lease)) = cluster.get(&id, "v1").await
            && let Err(rejection) = cluster.write(&id, "v1", &Write::Put(lease), Mode::DryRun).await
        {
            let needed: Vec<_> = live.iter().filter_map(|live| Exemption::of_lock(app, live, &rejection)).collect();
            // If this fails, the loss of the lock is reported with its cause.
            let _ = self.put_on(cluster, &needed).await;
        }
    }

    /// Waits for the exempt pods, for a run that does not wait for their health. Until they are ready, their status and
    /// their Service's endpoints have yet to be written.
    pub async fn await_pods(&self, cluster: &Cluster) {
        let workloads = self.all.iter().flat_map(|exemption| exemption.workloads.clone()).collect();
        let pods = PodsFirst { workloads, until_ready: true };
        // The run's outcome is settled, and the next plan shows a workload that still lacks its pods.
        let _ = await_pods(cluster, &pods, Instant::now() + TAKES_EFFECT_WITHIN, |_| {}).await;
    }

    /// Takes the run's exemptions off, and returns a warning for each that stays.
    ///
    /// A run that has had the lock also takes off those that it has found, which a killed run has left.
    pub async fn end(&self, cluster: &Cluster, has_had_lock: bool) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for exemption in &self.all {
            let end = |live: &Object| exemption.ended_on(live, &self.run, has_had_lock);
            if let Err(why) = edit(cluster, &exemption.configuration, end).await {
                let text = failed("take the exemption off", exemption, &why).message;
                warnings.push(Diagnostic::warning(text).hint("the next apply takes it off"));
            }
        }
        warnings
    }
}

/// Sends a write of the record's ConfigMap, past any webhook or policy of the app that rejects it.
///
/// Returns the answer, and the rejection that it has got past, if any.
pub(crate) async fn write_record<T, F: Future<Output = Result<T, Rejection>>>(
    cluster: &Cluster,
    app: &App,
    record: &Record,
    write: impl Fn() -> F,
) -> Result<(T, Option<Rejection>), Rejection> {
    let mut exemptions = Exemptions::default();
    let mut got_past = None;
    let deadline = Instant::now() + TAKES_EFFECT_WITHIN;
    let result = loop {
        let rejection = match write().await {
            Ok(written) => break Ok((written, got_past)),
            Err(rejection) => rejection,
        };
        let live = read_guards(cluster, record).await;
        let needed: Vec<_> = live.iter().filter_map(|live| Exemption::of_record(app, live, &rejection)).collect();
        if needed.is_empty() || Instant::now() >= deadline || exemptions.put_on(cluster, &needed).await.is_err() {
            break Err(rejection);
        }
        got_past = Some(rejection);
        sleep(POLL_EVERY).await;
    };
    // The next plan shows an exemption that stays.
    exemptions.end(cluster, false).await;
    result
}

/// Reads the webhook configurations and policies that the record lists.
async fn read_guards(cluster: &Cluster, record: &Record) -> Vec<Object> {
    let ids = record.inventory.keys().filter(|id| Exemption::is_possible_on(id));
    join_all(ids.map(|id| cluster.get_preferred(id))).await.into_iter().flatten().flatten().collect()
}

fn failed(what: &str, exemption: &Exemption, why: &Rejection) -> Diagnostic {
    Diagnostic::error(format!("cannot {what} {}: {}", exemption.configuration.id(), why.message))
}

/// Changes the conditions of a configuration or policy, unless it is gone. Returns whether it has written.
async fn edit(cluster: &Cluster, planned: &Object, change: impl Fn(&Object) -> Object) -> Result<bool, Rejection> {
    let id = planned.id();
    let mut conflicts = 0;
    loop {
        let Some(live) = cluster.get(&id, planned.version()).await? else { return Ok(false) };
        let changed = change(&live);
        if live.metadata("uid") != planned.metadata("uid") {
            return Ok(false);
        }
        if changed == live {
            // The conflict may have been with this very write, if its first answer was lost.
            return Ok(conflicts > 0);
        }
        match cluster.merge_patch(&id, planned.version(), &Exemption::patch(&changed), FIELD_MANAGER).await {
            Err(rejection) if rejection.code == 409 && conflicts < MOST_CONFLICTS => conflicts += 1,
            result => return result.map(|()| true),
        }
    }
}

/// Waits until the server no longer calls the webhooks about what is exempt. If it goes on, the write says so.
async fn await_effect(cluster: &Cluster, exemption: &Exemption) {
    let deadline = Instant::now() + TAKES_EFFECT_WITHIN;
    for DryRun { id, version, write, .. } in &exemption.probes {
        while let Err(rejection) = cluster.write(id, version, write, Mode::DryRun).await
            && exemption.is_against(&rejection)
            && Instant::now() < deadline
        {
            sleep(POLL_EVERY).await;
        }
    }
}

/// Makes the controller of a workload try again now. If this fails, it still does so in its own time.
async fn prod(cluster: &Cluster, workload: &ObjectId) {
    let patch = json!({"metadata": {"annotations": {RETRIED: Timestamp::now()}}}).into();
    let version = cluster.preferred_version(&workload.group_kind());
    let _ = cluster.merge_patch(workload, &version, &patch, FIELD_MANAGER).await;
}
