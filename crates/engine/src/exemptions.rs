//! Puts a plan's exemptions on the app's own webhooks, and takes them off again.
//!
//! They are put on without the lock, which the webhook may be refusing. That is safe: each write is pinned to the
//! version that it was worked out from, changes nothing that is declared, and is undone by whichever run comes next.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep};
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{App, DryRun, Exemption, PodsFirst, Rejection};

use crate::cluster::{Cluster, Mode};
use crate::execute::await_pods;
use crate::planning::Planned;

/// A manager of its own keeps an apply of the configuration from taking the exemption for a field that it has dropped.
const FIELD_MANAGER: &str = "windlass-exemption";
/// The annotation whose change makes the controller of a workload try again at once.
const RETRIED: &str = "windlass.dev/retried";
/// How long the server may take to heed a changed configuration, and a controller to create exempt pods.
const TAKES_EFFECT_WITHIN: Duration = Duration::from_secs(20);
const POLL_EVERY: Duration = Duration::from_millis(100);
const MOST_CONFLICTS: usize = 10;

/// The exemptions that one run has to take off when it ends.
#[derive(Default)]
pub struct Exemptions {
    all: Vec<Exemption>,
    has_written: bool,
}

impl Exemptions {
    /// Puts the plan's exemptions in force. Returns whether any was new, in which case the plan has to be made again.
    pub async fn grant(&mut self, cluster: &Cluster, planned: &Planned) -> Result<bool, Diagnostic> {
        let exemptions = &planned.plan.exemptions;
        self.all.extend(exemptions.iter().cloned());
        let mut is_any_new = false;
        for exemption in exemptions {
            let edited = edit(cluster, &exemption.configuration, |live| exemption.added_to(live)).await;
            is_any_new |= edited.map_err(|why| failed("get the run past", exemption, &why))?;
            self.has_written |= is_any_new;
        }
        for exemption in exemptions {
            await_effect(cluster, exemption).await;
        }
        join_all(exemptions.iter().flat_map(|it| &it.stalled).map(|workload| prod(cluster, workload))).await;
        Ok(is_any_new)
    }

    /// Whether this run has put an exemption on, and has not only found one there.
    pub fn has_written(&self) -> bool {
        self.has_written
    }

    /// Waits for the exempt pods to be created, for a run that does not wait for their health.
    pub async fn await_pods(&self, cluster: &Cluster) {
        let workloads = self.all.iter().flat_map(|exemption| exemption.workloads.clone()).collect();
        let pods = PodsFirst { workloads, until_ready: false };
        // The run's outcome is settled, and the next plan shows a workload that still lacks its pods.
        let _ = await_pods(cluster, &pods, Instant::now() + TAKES_EFFECT_WITHIN, |_| {}).await;
    }

    /// Takes every exemption off, and returns a warning for each that stays.
    pub async fn end(&self, cluster: &Cluster) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for exemption in &self.all {
            if let Err(why) = edit(cluster, &exemption.configuration, Exemption::removed_from).await {
                let text = failed("take the exemption off", exemption, &why).message;
                warnings.push(Diagnostic::warning(text).hint("the next apply takes it off"));
            }
        }
        warnings
    }
}

fn failed(what: &str, exemption: &Exemption, why: &Rejection) -> Diagnostic {
    Diagnostic::error(format!("cannot {what} {}: {}", exemption.configuration.id(), why.message))
}

/// Changes the webhooks of a configuration, unless it is gone or another app's by now. Returns whether it has written.
async fn edit(cluster: &Cluster, planned: &Object, change: impl Fn(&Object) -> Object) -> Result<bool, Rejection> {
    let id = planned.id();
    let mut conflicts = 0;
    loop {
        let Some(live) = cluster.get(&id, "v1").await? else { return Ok(false) };
        let changed = change(&live);
        let is_taken = App::marked_on(planned).zip(App::marked_on(&live)).is_some_and(|(then, now)| then != now);
        let is_exempting = changed != Exemption::removed_from(&live);
        if live.metadata("uid") != planned.metadata("uid") || (is_taken && is_exempting) {
            return Ok(false);
        }
        if changed == live {
            // The conflict may have been with this very write, if its first answer was lost.
            return Ok(conflicts > 0);
        }
        let patch = json!({"metadata": {"resourceVersion": live.metadata("resourceVersion")},
            "webhooks": changed.get("webhooks")});
        match cluster.merge_patch(&id, "v1", &patch.into(), FIELD_MANAGER).await {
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
