//! Where an app's record, key and revisions are kept in its namespace. `docs/internals/record.md` gives the formats.

mod attachments;
mod gate;
mod packing;
mod record;
mod recovery;
mod report;
mod revisions;
mod room;
mod secret_names;
mod summary;
mod suspension;

use std::collections::BTreeSet;

use attachments::{Attachments, Freshness, list_attachments};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
pub(crate) use gate::{GATE_LABEL, release_of};
pub use gate::{StoredGate, gate_id};
pub(crate) use packing::{bytes_at, unpack};
pub(crate) use record::{StoredRecord, app_of_record, existing_record, no_such_app, read_record};
pub use recovery::is_installed_without_record;
pub(crate) use recovery::{record_or_revisions, revisions_left, search_by_label};
pub(crate) use report::report_of;
pub use report::set_report;
pub(crate) use revisions::{read_last_objects, read_manifests, revision_part_id};
pub(crate) use room::QUOTA_LAG;
pub(crate) use secret_names::{has_secret_values, learn_secret_names, read_secret_revisions};
use serde_json::json;
pub use summary::{RecordSummary, record_summary};
pub(crate) use suspension::suspension_of;
pub use suspension::{resume, suspend};
use tokio::time::Instant;
use windlass_manifest::{Diagnostic, Object, ObjectId};
pub(crate) use windlass_plan::RECORD_LABEL;
use windlass_plan::{App, AppKey, Manifests, Record, Rejection};

use crate::cluster::{Cluster, Selection};
use crate::lease::new_identity;

const REVISION_LABEL: &str = "windlass.dev/revision";
const EDITION_LABEL: &str = "windlass.dev/edition";
const PART_LABEL: &str = "windlass.dev/part";

/// All that is kept for one app, as this run last read or wrote it.
#[derive(Clone)]
pub(crate) struct Store {
    pub app: App,
    /// The record's ConfigMap as it was last read or written, whose version guards the next write.
    head: Option<Object>,
    pub record: Record,
    pub key: AppKey,
    /// When the record was read, if there was one.
    pub read_at: Option<Instant>,
    attachments: Attachments,
    /// The run that has begun to write and has not ended. Each save stores it.
    writer: Option<String>,
    /// The writer is this run.
    has_begun_run: bool,
    /// The run has failed, and says so past any webhook or policy of the app that rejects the record.
    pub has_run_failed: bool,
    /// The name of the webhook or policy that the failure has had to be stored past.
    pub got_past: Option<String>,
    /// Set if `record` was rebuilt and is not stored yet: the newest manifests that are left, or else empty ones.
    pub recovered: Option<Manifests>,
    /// The revisions that have made room under a quota. No save names them again.
    dropped: BTreeSet<u64>,
    made_room_at: Option<Instant>,
}

/// Describes the failure to do `what`. The server's message is left out where it could quote a Secret.
pub(crate) fn failed(what: &str) -> impl Fn(Rejection) -> Diagnostic {
    move |rejection| match rejection.missing_right() {
        Some(right) => Diagnostic::error(format!("missing permission to {what}: {right}"))
            .hint("grant it, or use other credentials"),
        None if matches!(rejection.code, 400 | 422) => {
            let denial = rejection.denier().map(|denier| format!("{denier} has denied it"));
            Diagnostic::error(format!("cannot {what}: {}", denial.unwrap_or(rejection.reason)))
        }
        None => Diagnostic::error(format!("cannot {what}: {}", rejection.message)),
    }
}

impl Store {
    pub async fn open(cluster: &Cluster, app: &App) -> Result<Self, Diagnostic> {
        let (stored, key) = futures::try_join!(read_record(cluster, app), read_key(cluster, app))?;
        let mut store = Self {
            app: app.clone(),
            head: None,
            record: Record::default(),
            key,
            read_at: None,
            attachments: Attachments::default(),
            writer: None,
            has_begun_run: false,
            has_run_failed: false,
            got_past: None,
            recovered: None,
            dropped: BTreeSet::new(),
            made_room_at: None,
        };
        if let Some(StoredRecord { head, record, read_at }) = stored {
            store.writer = head.str_at(&record::WRITER).map(String::from);
            store.head = Some(head);
            store.record = record;
            store.read_at = Some(read_at);
        }
        if !store.exists() && is_fresh(&store.key) {
            store.look_for_old_revisions(cluster).await?;
        } else if !store.exists() || store.writer.is_some() || store.has_parts() {
            store.list_attachments(cluster).await?;
        }
        Ok(store)
    }

    /// Whether the app has a record.
    pub fn exists(&self) -> bool {
        self.head.is_some()
    }

    pub fn record_summary(&self) -> RecordSummary {
        match &self.head {
            Some(head) => RecordSummary::of(head, &self.record),
            None => RecordSummary::default(),
        }
    }

    /// Whether nothing at all is kept for the app. A first install that was killed early has left a key, but no record.
    pub fn is_blank(&self) -> bool {
        !self.exists() && self.attachments.known.is_empty()
    }

    /// Whether a run is at work, or was killed and has left something to clear away.
    pub fn has_leftovers(&self) -> bool {
        self.writer.is_some() || self.has_unreferenced()
    }

    /// Returns whether no run has written to the app since this was read. A run that had begun by then may have.
    pub async fn is_untouched(&self, cluster: &Cluster) -> Result<bool, Diagnostic> {
        if self.is_blank() && is_fresh(&self.key) {
            return Ok(is_fresh(&read_key(cluster, &self.app).await?));
        }
        let now = Self::open(cluster, &self.app).await?;
        let same_key = now.key == self.key || (is_fresh(&now.key) && is_fresh(&self.key));
        let same_attachments = now.attachments.known == self.attachments.known;
        Ok(self.writer.is_none() && now.head == self.head && same_attachments && same_key)
    }

    /// Makes the next save name this run, which tells whoever plans meanwhile that the app is being written.
    pub fn begin_run(&mut self) {
        if !std::mem::replace(&mut self.has_begun_run, true) {
            self.writer = Some(new_identity());
        }
    }

    /// Makes the last save of a run, and deletes what the record no longer names.
    pub async fn end_run(&mut self, cluster: &Cluster, record: &Record) -> Result<(), Diagnostic> {
        self.has_begun_run = false;
        if !self.leaves_unreferenced(record) {
            self.writer = None;
            self.save(cluster, record).await?;
            return self.tidy(cluster).await;
        }
        // The record names this run until all is deleted, so that the run after a kill knows to look for leftovers.
        self.save(cluster, record).await?;
        self.clear_up(cluster).await
    }

    /// Deletes what the stored record does not name, and then makes that name no run.
    pub async fn clear_up(&mut self, cluster: &Cluster) -> Result<(), Diagnostic> {
        self.tidy(cluster).await?;
        (self.writer, self.has_begun_run) = (None, false);
        self.save_writer(cluster).await
    }

    fn new_object(&self, kind: &str, name: &str) -> Object {
        let metadata = json!({"name": name, "namespace": self.app.namespace, "labels": {RECORD_LABEL: self.app.name}});
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}).into()
    }

    /// Stores the app's key, unless it is stored already.
    pub async fn save_key(&mut self, cluster: &Cluster) -> Result<(), Diagnostic> {
        let AppKey::Fresh(key) = self.key else { return Ok(()) };
        let mut secret = self.new_object("Secret", &key_id(&self.app).name);
        secret.set_at(&["type"], "windlass.dev/key");
        secret.set_at(&["data", "key"], STANDARD.encode(key));
        self.create_attachments(cluster, &[secret]).await.map_err(failed("store the app's key"))?;
        self.key = AppKey::Stored(key);
        Ok(())
    }

    /// Deletes all that is kept for the app. The record goes last, so that an interrupted removal can be found and
    /// finished.
    pub async fn remove(&mut self, cluster: &Cluster) -> Result<(), Diagnostic> {
        self.list_attachments(cluster).await?;
        if self.exists() {
            self.save(cluster, &Record::default()).await?;
        }
        self.tidy(cluster).await?;
        if let Ok(Some(gate)) = StoredGate::read(cluster, &self.app).await {
            gate.remove(cluster).await;
        }
        let objects: Vec<_> = self.attachments.known.iter().chain(&self.head).collect();
        for object in objects {
            cluster.delete(object).await.map_err(failed("remove the app's record"))?;
        }
        Ok(())
    }
}

/// The edition of the revision that an attachment is a part of.
fn edition_of(attachment: &Object) -> Option<u32> {
    attachment.label(EDITION_LABEL)?.parse().ok()
}

/// Whether these credentials may read what is stored for the app in Secrets.
pub async fn may_read_revisions(cluster: &Cluster, app: &App) -> bool {
    !matches!(read_key(cluster, app).await, Ok(AppKey::Unreadable))
}

/// Whether the key was made just now, and is not stored.
fn is_fresh(key: &AppKey) -> bool {
    matches!(key, AppKey::Fresh(_))
}

fn key_id(app: &App) -> ObjectId {
    ObjectId::new("", "Secret", &app.namespace, &format!("{}.key", app.record_name()))
}

/// Reads the app's key, or makes a fresh one if none is stored.
async fn read_key(cluster: &Cluster, app: &App) -> Result<AppKey, Diagnostic> {
    let id = key_id(app);
    let secret = match cluster.recall(&id, "v1", Some(Selection::Keys)).await.map(|recalled| recalled.object) {
        Ok(Some(secret)) => secret,
        Ok(None) => return fresh_key(),
        Err(rejection) if rejection.code == 403 => return Ok(AppKey::Unreadable),
        Err(rejection) => return Err(failed("read the app's key")(rejection)),
    };
    match bytes_at(&secret, &["data", "key"]).and_then(|bytes| bytes.try_into().ok()) {
        Some(key) => Ok(AppKey::Stored(key)),
        None => Err(Diagnostic::error(format!("the app's key {id:#} is damaged"))
            .hint("delete it; the next apply makes a new one, runs the hooks, and restarts the users of Secrets")),
    }
}

fn fresh_key() -> Result<AppKey, Diagnostic> {
    let mut key = [0; 32];
    getrandom::fill(&mut key).map_err(|why| Diagnostic::error(format!("cannot make a key: {why}")).caused_by(why))?;
    Ok(AppKey::Fresh(key))
}
