//! Where an app's record, key and revisions are kept in its namespace. `docs/internals/record.md` gives the formats.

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

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::future::try_join_all;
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

use crate::cluster::{Cluster, Collection};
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
    /// The metadata of the key, the revisions and the record's further parts.
    attachments: Vec<Object>,
    /// A ConfigMap stood at the app's gate when this was read. It is no attachment, since others write it without the lock.
    pub had_gate: bool,
    /// The run that has begun to write and has not ended. Each save stores it.
    writer: Option<String>,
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
        // The key is the first thing that a run stores, so without it nothing is recent, and at most the revisions of a
        // record that was deleted by hand are in the way. A list that may not lag makes the server read all of the
        // namespace's Secrets, which a thousand new apps could not afford.
        let attachments = if stored.is_none() && is_fresh(&key) {
            list_attachments(cluster, app, "Secret", Freshness::MayLag).await?
        } else {
            let (secrets, config_maps) = futures::try_join!(
                list_attachments(cluster, app, "Secret", Freshness::Current),
                list_attachments(cluster, app, "ConfigMap", Freshness::Current)
            )?;
            [secrets, config_maps].concat()
        };
        let (gates, attachments): (Vec<_>, _) = attachments.into_iter().partition(|it| it.label(GATE_LABEL).is_some());
        let mut store = Self {
            app: app.clone(),
            head: None,
            record: Record::default(),
            key,
            attachments,
            had_gate: !gates.is_empty(),
            writer: None,
            has_run_failed: false,
            got_past: None,
            recovered: None,
            dropped: BTreeSet::new(),
            made_room_at: None,
        };
        if let Some(StoredRecord { head, record }) = stored {
            store.writer = head.str_at(&record::WRITER).map(String::from);
            store.head = Some(head);
            store.record = record;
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
        !self.exists() && self.attachments.is_empty()
    }

    /// Whether a run is at work, or was killed and has left something to clear away.
    pub fn has_leftovers(&self) -> bool {
        self.writer.is_some() || self.attachments.iter().any(|it| self.is_unreferenced(it))
    }

    /// Returns whether no run has written to the app since this was read. A run that had begun by then may have.
    pub async fn is_untouched(&self, cluster: &Cluster) -> Result<bool, Diagnostic> {
        if self.is_blank() && is_fresh(&self.key) {
            return Ok(is_fresh(&read_key(cluster, &self.app).await?));
        }
        let now = Self::open(cluster, &self.app).await?;
        let same_key = now.key == self.key || (is_fresh(&now.key) && is_fresh(&self.key));
        Ok(self.writer.is_none() && now.head == self.head && now.attachments == self.attachments && same_key)
    }

    /// Makes the next save name this run, which tells whoever plans meanwhile that the app is being written.
    pub fn begin_run(&mut self) {
        self.writer = Some(new_identity());
    }

    /// Makes the last save of a run, and deletes what the record no longer names.
    pub async fn end_run(&mut self, cluster: &Cluster, record: &Record) -> Result<(), Diagnostic> {
        self.writer = None;
        self.save(cluster, record).await?;
        self.tidy(cluster).await
    }

    fn new_object(&self, kind: &str, name: &str) -> Object {
        let metadata = json!({"name": name, "namespace": self.app.namespace, "labels": {RECORD_LABEL: self.app.name}});
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}).into()
    }

    /// Creates `objects` side by side, and remembers their metadata.
    async fn create_attachments(&mut self, cluster: &Cluster, objects: &[Object]) -> Result<(), Rejection> {
        for mut object in try_join_all(objects.iter().map(|object| cluster.create(object))).await? {
            object.remove_at(&["data"]);
            object.remove_at(&["binaryData"]);
            self.attachments.push(object);
        }
        Ok(())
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

    /// Whether `attachment` is a revision or a part that the record does not name.
    fn is_unreferenced(&self, attachment: &Object) -> bool {
        let current_set = self.head.as_ref().and_then(|head| head.str_at(&record::PART_SET));
        let is_named = |number: &str| {
            self.record.kept().any(|it| it.number.to_string() == number && it.edition == edition_of(attachment))
        };
        attachment.label(REVISION_LABEL).is_some_and(|number| !is_named(number))
            || attachment.label(PART_LABEL).is_some_and(|set| Some(set) != current_set)
    }

    /// Deletes what the record does not name: outdated revisions and parts, and those of a run that was killed.
    pub async fn tidy(&mut self, cluster: &Cluster) -> Result<(), Diagnostic> {
        let (unreferenced, named): (Vec<_>, _) =
            self.attachments.iter().cloned().partition(|it| self.is_unreferenced(it));
        try_join_all(unreferenced.iter().map(|it| cluster.delete(it)))
            .await
            .map_err(failed("delete an old revision"))?;
        self.attachments = named;
        Ok(())
    }

    /// Deletes all that is kept for the app. The record goes last, so that an interrupted removal can be found and
    /// finished.
    pub async fn remove(&mut self, cluster: &Cluster) -> Result<(), Diagnostic> {
        if self.exists() {
            self.save(cluster, &Record::default()).await?;
        }
        self.tidy(cluster).await?;
        if let Ok(Some(gate)) = StoredGate::read(cluster, &self.app).await {
            gate.remove(cluster).await;
        }
        let objects: Vec<_> = self.attachments.iter().chain(&self.head).collect();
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

enum Freshness {
    Current,
    /// The server may answer from its cache.
    MayLag,
}

/// Lists the metadata of the app's attachments of one kind. Credentials that may not list them can still plan, and the
/// check of rights keeps them from writing.
async fn list_attachments(
    cluster: &Cluster,
    app: &App,
    kind: &str,
    freshness: Freshness,
) -> Result<Vec<Object>, Diagnostic> {
    let collection = Collection::new("", "v1", kind, &app.namespace);
    let selector = format!("{RECORD_LABEL}={}", app.name);
    let listed = match freshness {
        Freshness::Current => cluster.list_metadata(&collection, Some(("labelSelector", &selector))).await,
        Freshness::MayLag => cluster.list_cached_metadata(&collection, &selector).await,
    };
    let prefix = app.record_name() + ".";
    match listed {
        Ok(labelled) => Ok(labelled.into_iter().filter(|it| it.name().starts_with(&prefix)).collect()),
        Err(rejection) if rejection.code == 403 => Ok(Vec::new()),
        Err(rejection) => Err(failed("list the app's revisions")(rejection)),
    }
}

fn key_id(app: &App) -> ObjectId {
    ObjectId::new("", "Secret", &app.namespace, &format!("{}.key", app.record_name()))
}

/// Reads the app's key, or makes a fresh one if none is stored.
async fn read_key(cluster: &Cluster, app: &App) -> Result<AppKey, Diagnostic> {
    let id = key_id(app);
    let secret = match cluster.get(&id, "v1").await {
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
