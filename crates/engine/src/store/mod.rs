//! Where an app's record, key and revisions are kept in its namespace. `docs/record.md` gives the formats.

mod packing;
mod record;
mod revisions;
mod suspension;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::future::try_join_all;
use packing::bytes_at;
pub(crate) use record::{assemble_record, existing_record, no_such_app, read_record};
pub(crate) use revisions::{read_manifests, read_revision};
use serde_json::json;
pub(crate) use suspension::suspension_of;
pub use suspension::{resume, suspend};
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{App, AppKey, Record, Rejection};

use crate::cluster::Collection;
use crate::{Cluster, RecordSummary, lock};

/// On everything that is kept for an app; its value is the app's name.
pub(crate) const RECORD_LABEL: &str = "windlass.dev/record";
const REVISION_LABEL: &str = "windlass.dev/revision";
const PART_LABEL: &str = "windlass.dev/part";

#[derive(Clone)]
pub(crate) struct Store {
    pub app: App,
    /// The record's ConfigMap as it was last read or written, whose version guards the next write.
    head: Option<Object>,
    pub record: Record,
    pub key: AppKey,
    /// The metadata of the key, the revisions and the record's further parts.
    attachments: Vec<Object>,
    /// The run that has begun to write and has not ended. Each save stores it.
    writer: Option<String>,
}

/// The server's words are left out where they could quote a Secret.
fn failed(what: &str) -> impl Fn(Rejection) -> Diagnostic {
    move |rejection| match rejection.missing_right() {
        Some(right) => Diagnostic::error(format!("missing permission to {what}: {right}"))
            .hint("grant it, or use other credentials"),
        None if matches!(rejection.code, 400 | 422) => {
            Diagnostic::error(format!("cannot {what}: {}", rejection.reason))
        }
        None => Diagnostic::error(format!("cannot {what}: {}", rejection.message)),
    }
}

impl Store {
    pub async fn open(cluster: &Cluster, app: &App) -> Result<Self, Diagnostic> {
        let (found, key) = futures::try_join!(read_record(cluster, app), read_key(cluster, app))?;
        // The key is the first thing that a run stores, so without it nothing is recent, and at most the revisions of a
        // record that was deleted by hand are in the way. A list that may not lag makes the server read all of the
        // namespace's Secrets, which a thousand new apps could not afford.
        let (secrets, config_maps) = if found.is_none() && matches!(key, AppKey::Fresh(_)) {
            (list_attachments(cluster, app, "Secret", true).await?, Vec::new())
        } else {
            let [secrets, config_maps] =
                ["Secret", "ConfigMap"].map(|kind| list_attachments(cluster, app, kind, false));
            futures::try_join!(secrets, config_maps)?
        };
        let (head, record) = found.map_or_else(Default::default, |(head, record)| (Some(head), record));
        let writer = head.as_ref().and_then(|head| head.str_at(&record::WRITER)).map(String::from);
        Ok(Self { app: app.clone(), head, record, key, attachments: [secrets, config_maps].concat(), writer })
    }

    pub fn exists(&self) -> bool {
        self.head.is_some()
    }

    pub fn record_summary(&self) -> RecordSummary {
        self.head.as_ref().map(|head| RecordSummary::of(head, &self.record)).unwrap_or_default()
    }

    /// A first install that was killed early has left its key, but no record.
    pub fn is_blank(&self) -> bool {
        !self.exists() && self.attachments.is_empty()
    }

    /// Whether a run is at work, or was killed and has left something to clear away.
    pub fn is_untidy(&self) -> bool {
        self.writer.is_some() || self.attachments.iter().any(|it| self.is_spare(it))
    }

    /// Whether no run has written to the app since this was read. One that had begun by then may have.
    pub async fn is_untouched(&self, cluster: &Cluster) -> Result<bool, Diagnostic> {
        let is_keyless = |key: &AppKey| matches!(key, AppKey::Fresh(_));
        if self.is_blank() && is_keyless(&self.key) {
            return Ok(is_keyless(&read_key(cluster, &self.app).await?));
        }
        let now = Self::open(cluster, &self.app).await?;
        let same_key = now.key == self.key || (is_keyless(&now.key) && is_keyless(&self.key));
        Ok(self.writer.is_none() && now.head == self.head && now.attachments == self.attachments && same_key)
    }

    /// Makes the next save tell those who plan meanwhile that the app is moving.
    pub fn begin_run(&mut self) {
        self.writer = Some(lock::identity());
    }

    /// The last save of a run.
    pub async fn end_run(&mut self, cluster: &Cluster, record: &Record) -> Result<(), Diagnostic> {
        self.writer = None;
        self.save(cluster, record).await?;
        self.tidy(cluster).await
    }

    fn new_object(&self, kind: &str, name: &str) -> Object {
        let metadata = json!({"name": name, "namespace": self.app.namespace, "labels": {RECORD_LABEL: self.app.name}});
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}).into()
    }

    fn note_attachments(&mut self, created: impl IntoIterator<Item = Object>) {
        for mut object in created {
            object.remove_at(&["data"]);
            object.remove_at(&["binaryData"]);
            self.attachments.push(object);
        }
    }

    pub async fn save_key(&mut self, cluster: &Cluster) -> Result<(), Diagnostic> {
        let AppKey::Fresh(key) = self.key else { return Ok(()) };
        let mut secret = self.new_object("Secret", &key_id(&self.app).name);
        secret.set_at(&["type"], "windlass.dev/key");
        secret.set_at(&["data", "key"], STANDARD.encode(key));
        let created = cluster.create(&secret).await.map_err(failed("store the app's key"))?;
        self.note_attachments([created]);
        self.key = AppKey::Stored(key);
        Ok(())
    }

    fn is_spare(&self, attachment: &Object) -> bool {
        let current_set = self.head.as_ref().and_then(|head| head.str_at(&record::PART_SET));
        let is_named = |number: &str| self.record.kept().any(|revision| revision.number.to_string() == number);
        attachment.label(REVISION_LABEL).is_some_and(|number| !is_named(number))
            || attachment.label(PART_LABEL).is_some_and(|set| Some(set) != current_set)
    }

    /// Deletes what the record does not name: outdated revisions and parts, and those of a run that was killed.
    pub async fn tidy(&mut self, cluster: &Cluster) -> Result<(), Diagnostic> {
        let (spare, named): (Vec<_>, _) = self.attachments.iter().cloned().partition(|it| self.is_spare(it));
        try_join_all(spare.iter().map(|it| cluster.delete(it))).await.map_err(failed("delete an old revision"))?;
        self.attachments = named;
        Ok(())
    }

    /// The record goes last, so that an interrupted removal can be found and finished.
    pub async fn remove(&mut self, cluster: &Cluster) -> Result<(), Diagnostic> {
        if self.exists() {
            self.save(cluster, &Record::default()).await?;
        }
        self.tidy(cluster).await?;
        for object in self.attachments.iter().chain(&self.head) {
            cluster.delete(object).await.map_err(failed("remove the app's record"))?;
        }
        Ok(())
    }
}

/// Credentials that may not list them can still plan, and the check of rights keeps them from writing.
async fn list_attachments(cluster: &Cluster, app: &App, kind: &str, may_lag: bool) -> Result<Vec<Object>, Diagnostic> {
    let (collection, prefix) = (Collection::new("", "v1", kind, &app.namespace), app.record_name() + ".");
    let selector = format!("{RECORD_LABEL}={}", app.name);
    let listed = match may_lag {
        true => cluster.glance(&collection, &selector).await,
        false => cluster.list_metadata(&collection, Some(("labelSelector", &selector))).await,
    };
    match listed {
        Ok(labelled) => Ok(labelled.into_iter().filter(|it| it.name().starts_with(&prefix)).collect()),
        Err(rejection) if rejection.code == 403 => Ok(Vec::new()),
        Err(rejection) => Err(failed("list the app's revisions")(rejection)),
    }
}

fn key_id(app: &App) -> ObjectId {
    ObjectId::new("", "Secret", &app.namespace, &format!("{}.key", app.record_name()))
}

async fn read_key(cluster: &Cluster, app: &App) -> Result<AppKey, Diagnostic> {
    let id = key_id(app);
    match cluster.get(&id, "v1").await {
        Ok(Some(secret)) => bytes_at(&secret, &["data", "key"])
            .and_then(|key| key.try_into().ok())
            .map(AppKey::Stored)
            .ok_or_else(|| {
                Diagnostic::error(format!("the app's key {id:#} is damaged")).hint(
                    "delete it; the next apply makes a new one, runs the hooks, and restarts the users of Secrets",
                )
            }),
        Ok(None) => {
            let mut key = [0; 32];
            getrandom::fill(&mut key).map_err(|why| Diagnostic::error(format!("cannot make a key: {why}")))?;
            Ok(AppKey::Fresh(key))
        }
        Err(rejection) if rejection.code == 403 => Ok(AppKey::Unreadable),
        Err(rejection) => Err(failed("read the app's key")(rejection)),
    }
}
