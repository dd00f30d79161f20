//! A command for a canary, stored in the cluster for whoever holds the app's lock.
//!
//! A stored command names the position that it was given at, so that carrying it out twice does no more than once.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};
use windlass_manifest::{Diagnostic, Object, ObjectId, decode_data};
use windlass_plan::{App, Rejection};
use windlass_rollout::Progress;

use crate::cluster::Cluster;
use crate::store::{QUOTA_LAG, RECORD_LABEL, Store};

/// How often the Secret is read by whoever waits for it to go.
pub(super) const POLL_EVERY: Duration = Duration::from_millis(250);

/// What a canary can be told. A variant takes the place of those before it, if one of them is still waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CanaryCommand {
    Promote,
    PromoteFully,
    Supersede,
    Abort,
}

/// A command, and the position that it was given at. This is a stored format.
#[derive(Serialize, Deserialize)]
struct StoredCommand {
    #[serde(rename = "order")]
    command: CanaryCommand,
    /// When the canary started, which tells it from any other canary of the app.
    started: Timestamp,
    /// The step of each track.
    steps: Vec<usize>,
}

impl StoredCommand {
    fn read(secret: &Object) -> Option<Self> {
        serde_json::from_slice(&decode_data(secret.str_at(&["data", "order"])?)?).ok()
    }

    fn to_secret(&self, app: &App) -> Object {
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "windlass.dev/order",
            "metadata": {"name": secret_id(app).name, "namespace": app.namespace, "labels": {RECORD_LABEL: app.name}},
            "data": {"order": STANDARD.encode(json!(self).to_string())},
        });
        secret.into()
    }
}

/// Where an app's command is stored. It is in a Secret because whoever may apply may write those, and because it then
/// goes with the app.
fn secret_id(app: &App) -> ObjectId {
    ObjectId::new("", "Secret", &app.namespace, &format!("{}.order", app.record_name()))
}

pub(super) fn steps_of(progress: &Progress) -> Vec<usize> {
    progress.tracks.iter().map(|track| track.step).collect()
}

/// Stores `command` for the canary that is at `progress`, unless a stronger one is waiting for that canary.
pub(super) async fn store(
    cluster: &Cluster,
    app: &App,
    command: CanaryCommand,
    progress: &Progress,
) -> Result<(), Diagnostic> {
    let secret = StoredCommand { command, started: progress.started, steps: steps_of(progress) }.to_secret(app);
    let mut made_room_at: Option<Instant> = None;
    loop {
        if let Some(earlier) = PendingCommand::read(cluster, app).await? {
            if earlier.stored.as_ref().is_some_and(|it| it.started == progress.started && it.command > command) {
                return Ok(());
            }
            earlier.remove(cluster).await;
        }
        let created = cluster.create(&secret).await;
        if let Some(excess) = created.as_ref().err().and_then(Rejection::secrets_over_quota) {
            if made_room_at.is_none() && Store::open(cluster, app).await?.make_room_unlocked(cluster, excess).await? {
                made_room_at = Some(Instant::now());
            }
            if made_room_at.is_some_and(|at| at.elapsed() < 2 * QUOTA_LAG) {
                sleep(POLL_EVERY).await;
                continue;
            }
        }
        match created {
            // Somebody else has stored a command in the meantime.
            Err(rejection) if rejection.code == 409 && !rejection.is_repeat => sleep(POLL_EVERY).await,
            Err(rejection) if rejection.code != 409 => {
                return Err(Diagnostic::error(format!("cannot leave an order for the canary: {}", rejection.message)));
            }
            _ => return Ok(()),
        }
    }
}

/// A command that nobody has taken yet.
pub(super) struct PendingCommand {
    secret: Object,
    /// What the Secret holds, or None if that cannot be read.
    stored: Option<StoredCommand>,
}

impl PendingCommand {
    pub async fn read(cluster: &Cluster, app: &App) -> Result<Option<Self>, Diagnostic> {
        let secret = cluster.get_preferred(&secret_id(app)).await?;
        Ok(secret.map(|secret| Self { stored: StoredCommand::read(&secret), secret }))
    }

    pub fn command(&self) -> Option<CanaryCommand> {
        self.stored.as_ref().map(|stored| stored.command)
    }

    /// Applies the command to `progress`, unless it was meant for another canary or another step.
    pub fn carry_out(&self, progress: &mut Progress) {
        let Some(stored) = &self.stored else { return };
        if stored.started != progress.started {
            return;
        }
        match stored.command {
            CanaryCommand::Promote if stored.steps == steps_of(progress) && progress.is_open() => progress.promote(),
            CanaryCommand::PromoteFully => progress.promote_fully(),
            CanaryCommand::Supersede if progress.is_open() => progress.supersede(),
            CanaryCommand::Abort => progress.abort(),
            CanaryCommand::Promote | CanaryCommand::Supersede => {}
        }
    }

    /// Deletes the command, which tells its sender that it was taken. If this fails the command stays, and has no
    /// further effect.
    pub async fn remove(self, cluster: &Cluster) {
        let _ = cluster.delete(&self.secret).await;
    }
}
