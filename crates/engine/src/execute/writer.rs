//! Does the writes of one step, in order, and remembers how far it got.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};
use windlass_manifest::{Diagnostic, FieldPath, Node, Object};
use windlass_plan::{Rejection, Step, Write};

use crate::cluster::Mode;
use crate::{Cluster, Emit, Event};

const OWNERSHIP_ATTEMPTS: usize = 10;

pub(super) enum Stop {
    Rejected(Rejection),
    Failed(Diagnostic),
}

impl From<Rejection> for Stop {
    fn from(rejection: Rejection) -> Self {
        Self::Rejected(rejection)
    }
}

pub(super) struct Writer<'a> {
    pub step: &'a Step,
    /// Of the object that has this name, as far as this run knows.
    uid: Option<String>,
    done: usize,
    /// The server's answer to the last write.
    pub result: Option<Object>,
    pub is_gone: bool,
}

impl<'a> Writer<'a> {
    pub fn new(step: &'a Step, uid: Option<String>) -> Self {
        Self { step, uid, done: 0, result: None, is_gone: false }
    }

    pub fn has_written(&self) -> bool {
        self.done > 0
    }

    pub async fn advance(&mut self, cluster: &Cluster, deadline: Instant, emit: Emit<'_>) -> Result<(), Stop> {
        while let Some(write) = self.step.writes.get(self.done) {
            match write {
                Write::Delete { uid } => self.delete(cluster, self.uid.clone().or(uid.clone())).await?,
                Write::AwaitGone if self.is_gone => {}
                Write::AwaitGone => self.await_gone(cluster, deadline, emit).await?,
                Write::SettleOwnership { left_alone, adopting } => self.settle(cluster, left_alone, *adopting).await?,
                _ => self.result = Some(self.send(cluster, write).await?),
            }
            self.done += 1;
        }
        Ok(())
    }

    async fn send(&self, cluster: &Cluster, write: &Write) -> Result<Object, Stop> {
        let Step { id, version, .. } = self.step;
        let rejection = match cluster.write(id, version, write, Mode::Real).await {
            Ok(reply) => return Ok(reply.parse()?),
            Err(rejection) => rejection,
        };
        if rejection.is_repeat
            && (400..500).contains(&rejection.code)
            && !matches!(write, Write::Apply { .. })
            && let Some(live) = cluster.get(id, version).await?.filter(|live| self.step.has_made(live))
        {
            return Ok(live);
        }
        let overtaken = |what: &str| {
            let error = Diagnostic::error(format!("{id:#} was {what} by somebody else after the plan was made"));
            Stop::Failed(error.at(self.step.position()))
        };
        let names_uid = || {
            rejection.message.contains("uid mismatch") || rejection.causes.iter().any(|it| it.field == "metadata.uid")
        };
        match write {
            Write::Create(_) | Write::Post(_) if rejection.code == 409 => match cluster.get(id, version).await? {
                Some(live) if self.step.has_made(&live) => Ok(live),
                Some(_) => Err(overtaken("created")),
                None => Err(rejection.into()),
            },
            Write::Apply { .. } if names_uid() => Err(overtaken("deleted")),
            Write::Patch(_) if rejection.is_failed_guard() => Err(overtaken("changed")),
            _ => Err(rejection.into()),
        }
    }

    async fn delete(&mut self, cluster: &Cluster, uid: Option<String>) -> Result<(), Rejection> {
        if uid.is_none() {
            self.is_gone = true;
            return Ok(());
        }
        self.is_gone = match cluster.write(&self.step.id, &self.step.version, &Write::Delete { uid }, Mode::Real).await
        {
            Ok(reply) => !reply.parse::<Object>()?.is_terminating(),
            // Under another UID it is not the object that was to go.
            Err(rejection) if rejection.code == 409 && rejection.message.contains("UID") => true,
            // A 404 that does not name the object is about its version, and the object may well be there.
            Err(rejection) if rejection.message.ends_with(&format!("\"{}\" not found", self.step.id.name)) => true,
            Err(rejection) => return Err(rejection),
        };
        Ok(())
    }

    async fn await_gone(&mut self, cluster: &Cluster, deadline: Instant, emit: Emit<'_>) -> Result<(), Stop> {
        let id = &self.step.id;
        let mut pause = Duration::from_millis(25);
        loop {
            let live = cluster.get(id, &self.step.version).await?;
            let Some(live) = live.filter(|live| live.metadata("uid") == self.uid.as_deref()) else { break };
            let finalizers =
                live.items_at(&["metadata", "finalizers"]).iter().chain(live.items_at(&["spec", "finalizers"]));
            let finalizers = finalizers.filter_map(Node::as_str).collect::<Vec<_>>().join(", ");
            let reason = if finalizers.is_empty() {
                "being deleted".into()
            } else {
                format!("being deleted; held by {finalizers}")
            };
            if Instant::now() >= deadline {
                let error = Diagnostic::error(format!("{id:#} is not gone at the timeout: {reason}"));
                return Err(Stop::Failed(error.hint("see to the controller that should remove its finalizers")));
            }
            if pause >= Duration::from_millis(800) {
                emit(Event::Waiting { object: id.clone(), reason });
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
        self.is_gone = true;
        Ok(())
    }

    /// managedFields is replaced as a whole, so it is pinned to the version that it was worked out from.
    async fn settle(&mut self, cluster: &Cluster, left_alone: &[FieldPath], adopting: bool) -> Result<(), Rejection> {
        let Step { id, version, .. } = self.step;
        let mut attempts = 1;
        while let Some(live) = &self.result {
            let Some(managed_fields) = windlass_merge::settle_ownership(live, left_alone, adopting) else { break };
            let patch = json!([
                {"op": "replace", "path": "/metadata/managedFields", "value": managed_fields},
                {"op": "replace", "path": "/metadata/resourceVersion", "value": live.metadata("resourceVersion")},
            ]);
            match cluster.write(id, version, &Write::Patch(patch.into()), Mode::Real).await {
                Err(rejection) if rejection.code == 409 && attempts < OWNERSHIP_ATTEMPTS => attempts += 1,
                result => return result.map(drop),
            }
            self.result = cluster.get(id, version).await?.filter(|live| live.metadata("uid") == self.uid.as_deref());
        }
        Ok(())
    }
}
