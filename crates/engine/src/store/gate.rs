//! The ConfigMap of a release that waits at the gate of its stage. It holds the release's plan, and its approval.
//!
//! It stands apart from the record, since a first install has none. Every write is guarded by its resourceVersion, so
//! an approval is never of another release than the one that was read.

use jiff::Timestamp;
use serde_json::json;
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{App, PlanDocument, Promotion, RECORD_LABEL, WaitingRelease};

use super::packing::{bytes_at, pack, unpack};
use super::{failed, read_record};
use crate::cluster::{Cluster, Selection};
use crate::signature::Signature;

pub(crate) const GATE_LABEL: &str = "windlass.dev/gate";
const RELEASE: [&str; 2] = ["data", "release"];
const PLAN: [&str; 2] = ["binaryData", "plan"];

/// What is stored at an app's gate.
#[derive(Clone)]
pub struct StoredGate {
    object: Object,
}

pub fn gate_id(app: &App) -> ObjectId {
    ObjectId::new("", "ConfigMap", &app.namespace, &format!("{}.gate", app.record_name()))
}

pub(crate) fn release_of(gate: &Object) -> Option<WaitingRelease> {
    serde_json::from_str(gate.str_at(&RELEASE)?).ok()
}

impl StoredGate {
    pub async fn read(cluster: &Cluster, app: &App) -> Result<Option<Self>, Diagnostic> {
        let object = cluster.get(&gate_id(app), "v1").await.map_err(failed("read the app's gate"))?;
        Ok(object.map(|object| Self { object }))
    }

    /// Whether anything may be stored at the app's gate.
    pub(crate) async fn exists(cluster: &Cluster, app: &App) -> bool {
        let found = cluster.recall(&gate_id(app), "v1", Some(Selection::Records)).await;
        !found.is_ok_and(|found| found.object.is_none())
    }

    /// Like [`Self::read`], but gives nothing if another revision has begun since the release came to the gate.
    pub async fn read_current(cluster: &Cluster, app: &App) -> Result<Option<(Self, WaitingRelease)>, Diagnostic> {
        let Some(gate) = Self::read(cluster, app).await? else { return Ok(None) };
        let next = read_record(cluster, app).await?.map_or(1, |stored| stored.record.next_number());
        Ok(gate.release().filter(|release| release.next_number() == next).map(|release| (gate, release)))
    }

    /// The release. It is `None` if the ConfigMap is damaged, which approves nothing.
    pub fn release(&self) -> Option<WaitingRelease> {
        release_of(&self.object)
    }

    /// The release's plan, masked.
    pub fn plan(&self) -> Option<PlanDocument> {
        unpack(&bytes_at(&self.object, &PLAN)?)
    }

    pub fn signature(&self) -> Signature {
        Signature::of(&self.object)
    }

    /// Stores a release and its masked plan in place of `earlier`. It gives `None` if that has changed meanwhile.
    pub async fn write(
        cluster: &Cluster,
        app: &App,
        earlier: Option<Self>,
        release: &WaitingRelease,
        plan: &PlanDocument,
    ) -> Result<Option<Self>, Diagnostic> {
        let id = gate_id(app);
        // With the record's label, every plan learns of the gate from a list that it reads anyway.
        let labels = json!({GATE_LABEL: app.name, RECORD_LABEL: app.name});
        let metadata = json!({"name": id.name, "namespace": id.namespace, "labels": labels});
        let new = || json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).into();
        let mut object = earlier.map_or_else(new, |earlier| earlier.object);
        object.set_at(&PLAN, packed(plan));
        Self { object }.save(cluster, release).await
    }

    /// Stores `release` beside the same plan. It gives `None` if somebody has written the gate since it was read.
    pub async fn save(mut self, cluster: &Cluster, release: &WaitingRelease) -> Result<Option<Self>, Diagnostic> {
        self.object.set_at(&RELEASE, json!(release).to_string());
        let exists = self.object.metadata("uid").is_some();
        let written = if exists { cluster.update(&self.object).await } else { cluster.create(&self.object).await };
        match written {
            Ok(object) => Ok(Some(Self { object })),
            Err(rejection) if rejection.code == 409 || (exists && rejection.is_not_found()) => Ok(None),
            Err(rejection) => Err(failed("write the app's gate")(rejection)),
        }
    }

    /// Approves the release in the name of the handle's user. It gives `None` if the gate has changed since it was read.
    pub async fn approve(
        self,
        cluster: &Cluster,
        mut release: WaitingRelease,
        skips_soak: bool,
    ) -> Result<Option<WaitingRelease>, Diagnostic> {
        let by = cluster.author().await.unwrap_or_else(|| "unknown".into());
        let skips_soak = skips_soak || release.skips_soak();
        release.approval = Some(Promotion { by, at: Timestamp::now(), skips_soak });
        Ok(self.save(cluster, &release).await?.map(|_| release))
    }

    /// Deletes the ConfigMap, unless it has changed. One that stays does no harm once its revision has begun.
    pub async fn remove(self, cluster: &Cluster) {
        let _ = cluster.delete(&self.object).await;
    }
}

/// The plan in one part. One that is too large for that loses its changed fields.
fn packed(plan: &PlanDocument) -> String {
    let mut parts = pack(plan);
    if parts.len() > 1 {
        let mut shorter = plan.clone();
        for step in shorter.steps.iter_mut().filter(|step| !step.changes.is_empty()) {
            step.notes.push(format!("{} changed fields are too many to keep here", step.changes.len()));
            step.changes.clear();
        }
        parts = pack(&shorter);
    }
    parts.concat()
}
