//! The record: one ConfigMap, the head, and further ones for what does not fit into it.
//!
//! Invariant: the head's write alone commits a record. Its parts are written before it, under a name of their own.
//! Invariant: a record that cannot be read is an error, never an empty one, which would orphan every object.

use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout};
use windlass_manifest::{Diagnostic, ErrorKind, Node, Object, ObjectId};
use windlass_plan::{App, AppKey, RECORD_FORMAT, Record, Rejection, Write};

use super::gate::StoredGate;
use super::packing::{bytes_at, pack, unpack};
use super::recovery::revisions_left;
use super::{PART_LABEL, RECORD_LABEL, RecordSummary, Store, failed};
use crate::cluster::{Cluster, Mode, Recalled, Selection};
use crate::exemptions::write_record;

const FORMAT: [&str; 2] = ["data", "format"];
const CONTENT: [&str; 2] = ["binaryData", "record"];
const PART_COUNT: [&str; 2] = ["data", "parts"];
pub(super) const PART_SET: [&str; 2] = ["data", "set"];
pub(super) const WRITER: [&str; 2] = ["data", "writer"];
pub(super) const SUSPENSION: [&str; 2] = ["data", "suspension"];

const WEBHOOK_ANSWERS_WITHIN: Duration = Duration::from_secs(15);
const EXEMPTION_ENDS_WITHIN: Duration = Duration::from_secs(3);
const RETRY_EVERY: Duration = Duration::from_millis(500);

/// A record, and the head that it was read from.
pub(crate) struct StoredRecord {
    pub head: Object,
    pub record: Record,
    /// When the server gave the head.
    pub read_at: Instant,
}

fn part_name(head: &str, set: &str, index: usize) -> String {
    format!("{head}.{set}.{index}")
}

/// The ConfigMaps with the further parts of the record of `head`, in their order.
fn part_ids(head: &Object) -> impl Iterator<Item = ObjectId> {
    let count = head.str_at(&PART_COUNT).and_then(|count| count.parse().ok()).unwrap_or(1);
    let set = head.str_at(&PART_SET).unwrap_or_default();
    (1..count).map(move |index| ObjectId { name: part_name(head.name(), set, index).into(), ..head.id() })
}

/// Returns the app whose record has `config_map` as its head, or None for one of a record's further parts.
pub(crate) fn app_of_record(config_map: &Object) -> Option<App> {
    let app = App::new(config_map.label(RECORD_LABEL)?, config_map.namespace());
    app.ok().filter(|app| app.record_name() == config_map.name())
}

/// Reads an app's record, and teaches the handle's mask the secret values in its names. Returns None if the app has none.
pub(crate) fn read_record<'a>(
    cluster: &'a Cluster,
    app: &'a App,
) -> BoxFuture<'a, Result<Option<StoredRecord>, Diagnostic>> {
    Box::pin(async move {
        let mut current = read_head(cluster, app).await?;
        while let Recalled { object: Some(head), read_at } = current {
            let problem = match StoredRecord::assemble(cluster, &head).await {
                Ok(stored) => {
                    cluster.mask().learn(stored.record.secrets_in_names());
                    return Ok(Some(StoredRecord { read_at, ..stored }));
                }
                Err(problem) => problem,
            };
            // A writer may have replaced the parts while they were read.
            current = read_head(&cluster.current(), app).await?;
            if current.object.as_ref() == Some(&head) {
                return Err(problem);
            }
        }
        Ok(None)
    })
}

async fn read_head(cluster: &Cluster, app: &App) -> Result<Recalled, Diagnostic> {
    cluster.recall(&app.record_id(), "v1", Some(Selection::Records)).await.map_err(failed("read the app's record"))
}

/// Reads the record of an app that has to exist.
pub(crate) async fn existing_record(cluster: &Cluster, app: &App) -> Result<StoredRecord, Diagnostic> {
    match read_record(cluster, app).await? {
        Some(stored) => Ok(stored),
        None if revisions_left(cluster, app).await.is_empty() => Err(no_such_app(cluster, app).await),
        None => Err(Diagnostic::error(format!("the record of {} in {} is lost", app.name, app.namespace)).hint(format!(
            "apply the app, or roll back to a revision that `windlass history {}` lists: either rebuilds the record",
            cluster.naming(app)
        ))),
    }
}

/// The error for an app of which nothing is deployed. Its first release may be waiting at a gate.
pub(crate) async fn no_such_app(cluster: &Cluster, app: &App) -> Diagnostic {
    if let Ok(Some(gate)) = StoredGate::read(cluster, app).await
        && let Some(release) = gate.release().filter(|release| release.next_number() == 1)
    {
        let App { name, namespace } = app;
        let text =
            format!("{name} is not deployed in {namespace} yet: it waits at the gate of stage {}", release.stage);
        let place = cluster.naming(app);
        return Diagnostic::error(text)
            .hint(format!("`windlass promote {place}` approves it, and `windlass delete {place}` drops it"));
    }
    Diagnostic::error(format!("there is no app {} in the namespace {}", app.name, app.namespace))
        .hint("see `windlass list --all-namespaces`, and choose the namespace with -n")
}

impl StoredRecord {
    /// Unpacks the record of `head`, after reading any further parts that it names.
    pub async fn assemble(cluster: &Cluster, head: &Object) -> Result<Self, Diagnostic> {
        let format: u32 = head.str_at(&FORMAT).and_then(|format| format.parse().ok()).ok_or_else(|| damaged(head))?;
        if format > RECORD_FORMAT {
            let text =
                format!("the record {:#} has format {format}, and this version reads up to {RECORD_FORMAT}", head.id());
            return Err(Diagnostic::error(text).hint("upgrade Windlass; a newer version has written it"));
        }
        let mut packed = bytes_at(head, &CONTENT).ok_or_else(|| damaged(head))?;
        for id in part_ids(head) {
            let part = cluster.get(&id, "v1").await.map_err(failed("read the app's record"))?;
            let Some(content) = part.and_then(|part| bytes_at(&part, &CONTENT)) else {
                return Err(damaged(head).note(format!("its part ConfigMap/{} is missing", id.name)));
            };
            packed.extend(content);
        }
        let record = unpack(&packed).ok_or_else(|| damaged(head))?;
        Ok(Self { head: head.clone(), record, read_at: Instant::now() })
    }

    /// Whether a run has begun to write the app, and has not ended.
    pub fn has_writer(&self) -> bool {
        self.head.str_at(&WRITER).is_some()
    }

    pub fn summary(&self) -> RecordSummary {
        RecordSummary::of(&self.head, &self.record)
    }
}

fn damaged(head: &Object) -> Diagnostic {
    Diagnostic::error(format!("the record {:#} is damaged", head.id())).hint(format!(
        "restore it from a backup, or run `kubectl delete configmap -n {} {}` and apply again: the record is then \
         rebuilt from the marks on the app's objects",
        head.namespace(),
        head.name()
    ))
}

/// Replaces the head `known` by `head`. A suspension comes and goes without the lock, so it is the one change in the
/// meantime that is no conflict, and it is carried over.
async fn update_head(cluster: &Cluster, known: &Object, mut head: Object) -> Result<Object, Rejection> {
    loop {
        let conflict = match cluster.update(&head).await {
            Err(rejection) if rejection.code == 409 => rejection,
            result => return result,
        };
        let Some(current) = cluster.get(&head.id(), "v1").await? else { return Err(conflict) };
        // With the same metadata, another attempt would only meet the same conflict.
        if !holds_same_record(&current, known) || current.get("metadata") == head.get("metadata") {
            return Err(conflict);
        }
        head.set_at(&["metadata"], current.get("metadata").cloned().unwrap_or_default());
        head.remove_at(&SUSPENSION);
        if let Some(suspension) = current.at(&SUSPENSION) {
            head.set_at(&SUSPENSION, suspension.clone());
        }
    }
}

/// Waits until the server heeds the end of an exemption. Before that, the plan of a rollback would see no need for one.
async fn await_rejection(cluster: &Cluster, head: &Object) {
    let (id, write) = (head.id(), Write::Put(head.clone()));
    let poll = async {
        while cluster.write(&id, "v1", &write, Mode::DryRun).await.is_ok() {
            sleep(RETRY_EVERY).await;
        }
    };
    let _ = timeout(EXEMPTION_ENDS_WITHIN, poll).await;
}

/// Whether two readings of a head differ at most in the suspension and in metadata.
fn holds_same_record(one: &Object, other: &Object) -> bool {
    let content = |head: &Object| {
        let data: Vec<_> = head.entries_at(&["data"]).filter(|(key, _)| *key != SUSPENSION[1]).collect();
        serde_json::json!([head.metadata("uid"), data, head.at(&CONTENT)])
    };
    content(one) == content(other)
}

impl Store {
    /// Writes `record`, unless it is stored already and names the same writer.
    pub async fn save(&mut self, cluster: &Cluster, record: &Record) -> Result<(), Diagnostic> {
        let record = self.without_dropped(record);
        let has_same_writer = self.head.as_ref().is_some_and(|head| head.str_at(&WRITER) == self.writer.as_deref());
        if has_same_writer && record == self.record {
            return Ok(());
        }
        let (mut head, further_parts) = self.packed(&record);
        if !further_parts.is_empty() {
            self.save_parts(cluster, &mut head, further_parts).await?;
        }
        let head = self.write_head(cluster, head).await.map_err(failed("write the app's record"))?;
        self.note_saved(head, record);
        Ok(())
    }

    /// The head that would hold `record`, and the content of any further parts.
    fn packed(&self, record: &Record) -> (Object, Vec<String>) {
        let mut head = self.head.clone().unwrap_or_else(|| self.new_object("ConfigMap", &self.app.record_name()));
        if let Some(data) = head.get_mut("data").and_then(Node::as_map_mut) {
            data.retain(|key, _| key == SUSPENSION[1]);
        }
        head.set_at(&FORMAT, RECORD_FORMAT.to_string());
        if let Some(writer) = &self.writer {
            head.set_at(&WRITER, writer.as_str());
        }
        let mut parts = pack(record).into_iter();
        head.set_at(&CONTENT, parts.next().unwrap_or_default());
        (head, parts.collect())
    }

    /// Begins a run by saving `record`, and returns the store as that leaves it. The result is `None` if the head has
    /// changed in any way since it was read, or if the run would have to write anything else first.
    pub async fn claim(&self, cluster: &Cluster, record: &Record) -> Option<Self> {
        if !self.exists() || self.has_leftovers() || !matches!(self.key, AppKey::Stored(_)) {
            return None;
        }
        let mut claimed = self.clone();
        claimed.begin_run();
        let (head, further_parts) = claimed.packed(record);
        if !further_parts.is_empty() {
            return None;
        }
        claimed.note_saved(cluster.update(&head).await.ok()?, record.clone());
        Some(claimed)
    }

    /// Stores which run is writing the app, if any, and leaves the rest of the record as it is.
    pub async fn save_writer(&mut self, cluster: &Cluster) -> Result<(), Diagnostic> {
        let Some(mut head) = self.head.clone().filter(|head| head.str_at(&WRITER) != self.writer.as_deref()) else {
            return Ok(());
        };
        head.remove_at(&WRITER);
        if let Some(writer) = &self.writer {
            head.set_at(&WRITER, writer.as_str());
        }
        self.head = Some(self.write_head(cluster, head).await.map_err(failed("write the app's record"))?);
        Ok(())
    }

    /// Writes the head. A webhook that this run has registered or restarted may take a moment to be reached.
    async fn write_head(&mut self, cluster: &Cluster, head: Object) -> Result<Object, Rejection> {
        let write = || async {
            match &self.head {
                Some(known) => update_head(cluster, known, head.clone()).await,
                None => cluster.create(&head).await,
            }
        };
        if self.has_run_failed {
            let (written, got_past) = write_record(cluster, &self.app, &self.record, write).await?;
            if let Some(rejection) = got_past {
                self.got_past = rejection.rejecting_guard().map(String::from);
                await_rejection(cluster, &written).await;
            }
            return Ok(written);
        }
        let has_webhooks = self.record.inventory.keys().any(|id| id.kind.ends_with("WebhookConfiguration"));
        let give_up_at = Instant::now() + if has_webhooks { WEBHOOK_ANSWERS_WITHIN } else { Duration::ZERO };
        loop {
            match write().await {
                Err(why) if why.error_kind() == ErrorKind::WebhookUnavailable && Instant::now() < give_up_at => {}
                written => return written,
            }
            sleep(RETRY_EVERY).await;
        }
    }

    /// Creates the further parts of a record under a new name, and enters that name into `head`.
    async fn save_parts(&mut self, cluster: &Cluster, head: &mut Object, parts: Vec<String>) -> Result<(), Diagnostic> {
        let set = getrandom::u64()
            .map_err(|why| Diagnostic::error(format!("cannot name the record's parts: {why}")).caused_by(why))?;
        let set = format!("r{set:016x}");
        head.set_at(&PART_SET, set.as_str());
        head.set_at(&PART_COUNT, (parts.len() + 1).to_string());
        let mut config_maps = Vec::new();
        for (content, index) in parts.into_iter().zip(1..) {
            let mut part = self.new_object("ConfigMap", &part_name(head.name(), &set, index));
            part.set_at(&["metadata", "labels", PART_LABEL], set.as_str());
            part.set_at(&CONTENT, content);
            config_maps.push(part);
        }
        self.create_attachments(cluster, &config_maps).await.map_err(failed("write the app's record"))
    }
}
