//! Where an app's record, key and revisions are kept in its namespace. `docs/record.md` gives the formats.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use futures::future::try_join_all;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{App, AppKey, RECORD_FORMAT, Record, Rejection, Revision};

use crate::Cluster;
use crate::cluster::Collection;

/// On everything that is kept for an app; its value is the app's name.
pub(crate) const RECORD_LABEL: &str = "windlass.dev/record";
const REVISION_LABEL: &str = "windlass.dev/revision";
/// A Secret or ConfigMap holds 1 MiB.
const PART_SIZE: usize = 1000 * 1024;
const LARGEST_UNPACKED: u64 = 1 << 30;

#[derive(Clone)]
pub(crate) struct Store {
    pub app: App,
    /// The ConfigMap as it was last read or written, whose version guards the next write.
    config_map: Option<Object>,
    pub record: Record,
    pub key: AppKey,
}

fn pack(value: &impl Serialize) -> Vec<u8> {
    let json = serde_json::to_vec(value).unwrap_or_default();
    let mut packed = Vec::new();
    // Reading from memory into memory cannot fail.
    let _ = GzEncoder::new(json.as_slice(), Compression::new(3)).read_to_end(&mut packed);
    packed
}

fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Option<T> {
    let mut json = Vec::new();
    GzDecoder::new(packed).take(LARGEST_UNPACKED).read_to_end(&mut json).ok()?;
    windlass_manifest::from_json(&json).ok()
}

fn bytes_at(object: &Object, path: &[&str]) -> Option<Vec<u8>> {
    STANDARD.decode(object.str_at(path)?).ok()
}

/// Never an empty record in place of an unreadable one: that would orphan every object.
pub(crate) fn parse_record(config_map: &Object) -> Result<Record, Diagnostic> {
    let place = format!("{:#}", config_map.id());
    match config_map.str_at(&["data", "format"]).and_then(|format| format.parse::<u32>().ok()) {
        Some(format) if format > RECORD_FORMAT => {
            let text = format!("the record {place} has format {format}, and this version reads up to {RECORD_FORMAT}");
            Err(Diagnostic::error(text).hint("upgrade Windlass"))
        }
        format => format.and_then(|_| unpack(&bytes_at(config_map, &["binaryData", "record"])?)).ok_or_else(|| {
            Diagnostic::error(format!("the record {place} is damaged")).hint(
                "restore it from a backup, or delete it and apply again: the manifests' objects are then adopted, \
                 and any others must be removed by hand",
            )
        }),
    }
}

pub(crate) async fn read_record(cluster: &Cluster, app: &App) -> Result<Option<(Object, Record)>, Diagnostic> {
    let id = ObjectId::new("", "ConfigMap", &app.namespace, &app.record_name());
    let config_map = cluster.get(&id, "v1").await.map_err(failed("read the app's record"))?;
    config_map.map(|config_map| parse_record(&config_map).map(|record| (config_map, record))).transpose()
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
        let (config_map, record) =
            found.map_or_else(Default::default, |(config_map, record)| (Some(config_map), record));
        Ok(Self { app: app.clone(), config_map, record, key })
    }

    pub fn exists(&self) -> bool {
        self.config_map.is_some()
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        let same_key = self.key == other.key || matches!((&self.key, &other.key), (AppKey::Fresh(_), AppKey::Fresh(_)));
        self.config_map == other.config_map && same_key
    }

    fn new_object(&self, kind: &str, name: &str) -> Object {
        let metadata = json!({"name": name, "namespace": self.app.namespace, "labels": {RECORD_LABEL: self.app.name}});
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}).into()
    }

    pub async fn save(&mut self, cluster: &Cluster, record: &Record) -> Result<(), Diagnostic> {
        if self.exists() && *record == self.record {
            return Ok(());
        }
        let mut config_map =
            self.config_map.clone().unwrap_or_else(|| self.new_object("ConfigMap", &self.app.record_name()));
        config_map.set_at(&["data", "format"], RECORD_FORMAT.to_string());
        config_map.set_at(&["binaryData", "record"], STANDARD.encode(pack(record)));
        let saved = if self.exists() { cluster.update(&config_map).await } else { cluster.create(&config_map).await };
        self.config_map = Some(saved.map_err(failed("write the app's record"))?);
        self.record = record.clone();
        Ok(())
    }

    pub async fn save_key(&mut self, cluster: &Cluster) -> Result<(), Diagnostic> {
        let AppKey::Fresh(key) = self.key else { return Ok(()) };
        let mut secret = self.new_object("Secret", &key_id(&self.app).name);
        secret.set_at(&["type"], "windlass.dev/key");
        secret.set_at(&["data", "key"], STANDARD.encode(key));
        cluster.create(&secret).await.map_err(failed("store the app's key"))?;
        self.key = AppKey::Stored(key);
        Ok(())
    }

    /// To be called before the record names the revision, and after [`Self::tidy`].
    pub async fn save_revision(
        &self,
        cluster: &Cluster,
        revision: &Revision,
        objects: &[Object],
    ) -> Result<(), Diagnostic> {
        let packed = pack(&objects);
        let parts = packed.chunks(PART_SIZE).enumerate().map(|(index, part)| {
            let mut secret = self.new_object("Secret", &part_id(&self.app, revision, index).name);
            secret.set_at(&["metadata", "labels", REVISION_LABEL], revision.number.to_string());
            secret.set_at(&["type"], "windlass.dev/revision");
            secret.set_at(&["data", "parts"], STANDARD.encode(packed.len().div_ceil(PART_SIZE).to_string()));
            secret.set_at(&["data", "objects"], STANDARD.encode(part));
            async move { cluster.create(&secret).await }
        });
        try_join_all(parts).await.map(drop).map_err(failed("store the revision"))
    }

    async fn secrets(&self, cluster: &Cluster) -> Result<Vec<Object>, Diagnostic> {
        let secrets = Collection::new("", "v1", "Secret", &self.app.namespace);
        let selector = format!("{RECORD_LABEL}={}", self.app.name);
        let labelled = cluster.list_metadata(&secrets, Some(("labelSelector", &selector))).await;
        let prefix = self.app.record_name() + ".";
        Ok(labelled
            .map_err(failed("list the app's revisions"))?
            .into_iter()
            .filter(|it| it.name().starts_with(&prefix))
            .collect())
    }

    /// Deletes the revisions that the record does not name: outdated ones, and those of a run that was killed.
    pub async fn tidy(&self, cluster: &Cluster) -> Result<(), Diagnostic> {
        let is_named = |number: &str| self.record.revisions().any(|revision| revision.number.to_string() == number);
        let secrets = self.secrets(cluster).await?;
        let unnamed =
            secrets.iter().filter(|secret| secret.label(REVISION_LABEL).is_some_and(|number| !is_named(number)));
        try_join_all(unnamed.map(|secret| cluster.delete(secret)))
            .await
            .map(drop)
            .map_err(failed("delete an old revision"))
    }

    /// The record goes last, so that an interrupted removal can be found and finished.
    pub async fn remove(&mut self, cluster: &Cluster) -> Result<(), Diagnostic> {
        if self.exists() {
            self.save(cluster, &Record::default()).await?;
        }
        for object in self.secrets(cluster).await?.iter().chain(&self.config_map) {
            cluster.delete(object).await.map_err(failed("remove the app's record"))?;
        }
        Ok(())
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

fn part_id(app: &App, revision: &Revision, part: usize) -> ObjectId {
    let name = format!("{}.v{}.{part}", app.record_name(), revision.number);
    ObjectId::new("", "Secret", &app.namespace, &name)
}

/// None if it is gone or damaged, or may not be read.
pub(crate) async fn read_revision(
    cluster: &Cluster,
    app: &App,
    revision: &Revision,
) -> Result<Option<Vec<Object>>, Diagnostic> {
    let (mut packed, mut index, mut parts) = (Vec::new(), 0, 1);
    while index < parts {
        let secret = match cluster.get(&part_id(app, revision, index), "v1").await {
            Err(rejection) if rejection.code == 403 => None,
            read => read.map_err(failed("read a stored revision"))?,
        };
        let Some(secret) = secret else { return Ok(None) };
        packed.extend(bytes_at(&secret, &["data", "objects"]).unwrap_or_default());
        let count = bytes_at(&secret, &["data", "parts"]).and_then(|count| String::from_utf8(count).ok()?.parse().ok());
        (index, parts) = (index + 1, count.unwrap_or(0));
    }
    Ok(unpack(&packed))
}
