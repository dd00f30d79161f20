//! `promote` and `abort`: an order is left for whoever holds the app's lock, and carried out by its author if
//! nobody does.
//!
//! An order names the position that it was given at, so that carrying it out twice does no more than once.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass_manifest::{Diagnostic, Object, ObjectId, decode_data};
use windlass_plan::App;
use windlass_rollout::{CanaryPhase, Progress};

use super::sight::read;
use super::{Driver, Journal, Problems, Setting, argo};
use crate::store::{RECORD_LABEL, existing_record, read_record};
use crate::{Cluster, Emit, Event, Lock, Summary};

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// A later one takes the place of an earlier one that is still waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CanaryCommand {
    Promote,
    PromoteFully,
    Supersede,
    Abort,
}

#[derive(Serialize, Deserialize)]
struct StoredCommand {
    order: CanaryCommand,
    started: Timestamp,
    steps: Vec<usize>,
}

pub(super) struct Pending {
    secret: Object,
    aimed: Option<StoredCommand>,
}

/// What came of an order.
#[derive(Default)]
pub struct CommandResult {
    /// The Argo Rollouts that were patched.
    pub rollouts: Vec<ObjectId>,
    /// Another process runs the canary, and has taken the order.
    pub is_handed_over: bool,
    /// This process ran the canary.
    pub summary: Option<Summary>,
}

/// It is a Secret because whoever may apply may write those, and because it then goes with the app.
fn order_id(app: &App) -> ObjectId {
    ObjectId::new("", "Secret", &app.namespace, &format!("{}.order", app.record_name()))
}

fn steps_of(progress: &Progress) -> Vec<usize> {
    progress.tracks.iter().map(|track| track.step).collect()
}

pub(super) async fn pending(cluster: &Cluster, app: &App) -> Result<Option<Pending>, Diagnostic> {
    let aimed = |secret: &Object| serde_json::from_slice(&decode_data(secret.str_at(&["data", "order"])?)?).ok();
    Ok(read(cluster, &order_id(app)).await?.map(|secret| Pending { aimed: aimed(&secret), secret }))
}

pub(super) async fn leave(cluster: &Cluster, app: &App, order: CanaryCommand, at: &Progress) -> Result<(), Diagnostic> {
    let aimed = json!(StoredCommand { order, started: at.started, steps: steps_of(at) }).to_string();
    loop {
        let earlier = pending(cluster, app).await?;
        let outranks = |it: &StoredCommand| it.started == at.started && it.order > order;
        if earlier.as_ref().and_then(|it| it.aimed.as_ref()).is_some_and(outranks) {
            return Ok(());
        }
        let metadata =
            json!({"name": order_id(app).name, "namespace": app.namespace, "labels": {RECORD_LABEL: app.name}});
        let fresh = json!({"apiVersion": "v1", "kind": "Secret", "type": "windlass.dev/order", "metadata": metadata,
                           "data": {"order": STANDARD.encode(&aimed)}});
        if let Some(earlier) = earlier {
            earlier.acknowledge(cluster).await;
        }
        match cluster.create(&fresh.into()).await {
            Err(rejection) if rejection.code == 409 && !rejection.is_repeat => tokio::time::sleep(LOOK_EVERY).await,
            Err(rejection) if rejection.code != 409 => {
                return Err(Diagnostic::error(format!("cannot leave an order for the canary: {}", rejection.message)));
            }
            _ => return Ok(()),
        }
    }
}

async fn discard(cluster: &Cluster, app: &App) {
    if let Ok(Some(order)) = pending(cluster, app).await {
        order.acknowledge(cluster).await;
    }
}

impl Pending {
    pub fn carry_out(&self, progress: &mut Progress) {
        let Some(aimed) = self.aimed.as_ref().filter(|aimed| aimed.started == progress.started) else { return };
        match aimed.order {
            CanaryCommand::Promote if aimed.steps == steps_of(progress) && progress.is_open() => progress.promote(),
            CanaryCommand::PromoteFully => progress.promote_fully(),
            CanaryCommand::Supersede if progress.is_open() => progress.supersede(),
            CanaryCommand::Abort => progress.withdraw(None, "it was aborted".into()),
            CanaryCommand::Promote | CanaryCommand::Supersede => {}
        }
    }

    /// If this fails the order stays, and has no further effect.
    pub async fn acknowledge(self, cluster: &Cluster) {
        let _ = cluster.delete(&self.secret).await;
    }
}

pub(super) fn no_canary(cluster: &Cluster, app: &App) -> Diagnostic {
    Diagnostic::error(format!("the app {} has no canary under way", app.name))
        .hint(format!("see `windlass status {}`", cluster.naming(app)))
}

/// Refuses an order that comes too late.
fn check(order: CanaryCommand, progress: Option<&Progress>, cluster: &Cluster, app: &App) -> Result<(), Diagnostic> {
    match (order, progress.and_then(|progress| progress.withdrawal.as_ref())) {
        (CanaryCommand::Abort, _) if progress.is_none_or(Progress::is_replaced) => {
            let hint = format!("to go back, use `windlass rollback {}`", cluster.naming(app));
            Err(Diagnostic::error("it is too late to abort: the originals have been updated").hint(hint))
        }
        (CanaryCommand::Promote | CanaryCommand::PromoteFully, Some(withdrawal)) => {
            let error = Diagnostic::error(format!("the canary was withdrawn: {}", withdrawal.reason));
            Err(error.hint("to start it again, apply with --retry"))
        }
        _ => Ok(()),
    }
}

/// Promotes or aborts an app's canary, and those of its Argo Rollouts. It needs no sources.
pub async fn send_command(
    cluster: &Cluster,
    app: &App,
    order: CanaryCommand,
    timeout: Duration,
    interrupt: impl Future<Output = ()>,
    emit: Emit<'_>,
) -> Result<CommandResult, Problems> {
    let record = existing_record(cluster, app).await?.1;
    let progress = record.canary.as_ref().map(|run| &run.progress);
    let rollouts = argo::send_command(cluster, &record, order).await?;
    let is_spent = |progress: &&Progress| progress.stage == CanaryPhase::Withdrawn && !rollouts.is_empty();
    let Some(progress) = progress.filter(|progress| !is_spent(progress)) else {
        return if rollouts.is_empty() {
            Err(no_canary(cluster, app).into())
        } else {
            Ok(CommandResult { rollouts, ..CommandResult::default() })
        };
    };
    check(order, Some(progress), cluster, app)?;
    leave(cluster, app, order, progress).await?;
    let mut interrupt = std::pin::pin!(interrupt);
    let is_taken = || async { matches!(pending(cluster, app).await, Ok(None)) };
    let taken = async {
        while !is_taken().await {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    };
    let locked = tokio::select! {
        lock = Lock::acquire(cluster, app, timeout, emit) => lock.map(Some),
        () = taken => Ok(None),
        () = &mut interrupt => Err(Diagnostic::error("interrupted before the order was taken")),
    };
    let lock = match locked {
        Ok(lock) => lock,
        Err(why) => {
            discard(cluster, app).await;
            return Err(why.into());
        }
    };
    let steered = async {
        let now = read_record(cluster, app).await?.map(|(_, record)| record).unwrap_or_default();
        let same = now.canary.as_ref().map(|run| &run.progress).filter(|it| it.started == progress.started);
        check(order, same, cluster, app)?;
        // The holder may take the order and give the lock back between two looks.
        let is_left_to_us = lock.is_some() && same.is_some() && !is_taken().await;
        let Some(lock) = lock.as_ref().filter(|_| is_left_to_us) else {
            return Ok(CommandResult { rollouts, is_handed_over: true, summary: None });
        };
        emit(Event::Started { steps: 0 });
        let journal = Journal::new(now.pending.map(|revision| revision.number), None);
        let setting = Setting { cluster, lock, timeout, emit, journal };
        let work = async { Driver::resume(&setting, app).await?.finish().await };
        Ok(CommandResult { rollouts, is_handed_over: false, summary: Some(setting.conclude(work, interrupt).await) })
    };
    let steered = steered.await;
    if let Some(lock) = lock {
        let own = pending(cluster, app)
            .await
            .ok()
            .flatten()
            .filter(|it| it.aimed.as_ref().is_none_or(|it| it.order == order));
        if let Some(own) = own {
            own.acknowledge(cluster).await;
        }
        lock.release().await;
    }
    steered
}
