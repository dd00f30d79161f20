//! Watches a collection: lists it, watches from the list's version, and lists again when that has expired.

use std::io;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{AsyncBufReadExt, StreamExt};
use tokio::time::{Instant, sleep, timeout};
use windlass_manifest::{Node, Object};
use windlass_plan::Rejection;

use super::objects::{FROM_CACHE, METADATA_OF_ONE, METADATA_ONLY};
use super::reuse::WatchReporter;
use super::transport::{JSON, rejection_of_status};
use super::{Call, Cluster, Collection};

/// The pause between two watches, which keeps a server that hangs up at once from being hammered.
const BETWEEN_WATCHES: Duration = Duration::from_millis(100);
const AFTER_FAILURE: Duration = Duration::from_secs(1);

pub(crate) enum WatchEvent {
    /// The collection was listed, and these are all the objects that it has now.
    Listed(Vec<Object>),
    Changed(Object),
    Deleted(Object),
    /// A request has failed. The stream goes on, and tries again.
    Failed(Rejection),
}

/// Which objects of a collection are watched, and how closely.
#[derive(Clone)]
pub(crate) struct WatchOptions {
    /// A query parameter, and its value.
    pub selector: (&'static str, String),
    pub is_metadata_only: bool,
    /// Whether the list may be older than our own last write. The watch then catches up.
    pub may_lag: bool,
    /// The watch selects by the presence of one label, or selects everything, and handles that trust watches go by it.
    /// Its lists lack `managedFields`, which are most of the metadata of a large fleet.
    pub confirms_copies: bool,
    /// The resourceVersion to watch from, if the caller knows the selected objects at that version and needs no list.
    pub from_version: Option<String>,
}

impl WatchOptions {
    pub fn labels(selector: impl Into<String>) -> Self {
        Self {
            selector: ("labelSelector", selector.into()),
            is_metadata_only: false,
            may_lag: false,
            confirms_copies: false,
            from_version: None,
        }
    }

    /// Selects one object. The server looks a name up, where for labels it goes through the whole collection.
    pub fn named(name: &str) -> Self {
        Self { selector: ("fieldSelector", format!("metadata.name={}", escape_field(name))), ..Self::labels("") }
    }
}

/// Escapes a value of a field selector.
pub(crate) fn escape_field(value: &str) -> String {
    value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=")
}

type Lines = BoxStream<'static, io::Result<String>>;

struct Watcher {
    cluster: Cluster,
    collection: Collection,
    options: WatchOptions,
    /// The version to watch from, or None if the collection has to be listed first.
    resource_version: Option<String>,
    /// The body of the watch that is open.
    lines: Option<Lines>,
    has_failed: bool,
    /// It is set while the watch is in step with the server, if it confirms copies.
    reporter: Option<WatchReporter>,
}

impl Cluster {
    /// Returns an endless stream. It starts with a list, unless the options give a version.
    pub(crate) fn watch_collection(
        &self,
        collection: Collection,
        options: WatchOptions,
    ) -> BoxStream<'static, WatchEvent> {
        let watcher = Watcher {
            // A stream may go unpolled for long, and must not sit on a permit that others wait for.
            cluster: self.urgent(),
            collection,
            resource_version: options.from_version.clone(),
            options,
            reporter: None,
            lines: None,
            has_failed: false,
        };
        let next = |mut watcher: Watcher| async move {
            if watcher.has_failed {
                sleep(AFTER_FAILURE).await;
            }
            let event = watcher.next().await;
            watcher.has_failed = event.is_err();
            Some((event.unwrap_or_else(WatchEvent::Failed), watcher))
        };
        stream::unfold(watcher, next).boxed()
    }
}

impl Watcher {
    fn request_timeout(&self) -> Duration {
        self.cluster.shared.transport.request_timeout
    }

    /// The time after which the server is asked to end each watch.
    fn lifetime(&self) -> Duration {
        self.request_timeout().max(Duration::from_secs(1))
    }

    async fn next(&mut self) -> Result<WatchEvent, Rejection> {
        loop {
            let Some(resource_version) = self.resource_version.clone() else { return self.list().await };
            match self.read_event(&resource_version).await {
                Ok(Some(event)) => {
                    self.report(&event);
                    return Ok(event);
                }
                Ok(None) => {}
                Err(rejection) => {
                    self.resource_version = None;
                    self.reporter = None;
                    // The code 410 only says that the version has expired.
                    if rejection.code != 410 {
                        return Err(rejection);
                    }
                }
            }
            sleep(BETWEEN_WATCHES).await;
        }
    }

    /// Lets later reads profit from an event.
    fn report(&self, event: &WatchEvent) {
        match (&self.reporter, event) {
            (Some(reporter), _) => reporter.on_event(event),
            (None, WatchEvent::Changed(object)) if !self.options.is_metadata_only => {
                self.cluster.note_object(object, Instant::now());
            }
            _ => {}
        }
    }

    async fn list(&mut self) -> Result<WatchEvent, Rejection> {
        let WatchOptions { selector: (key, value), is_metadata_only, may_lag, confirms_copies, .. } = &self.options;
        let accept = if *is_metadata_only { METADATA_ONLY } else { JSON };
        let mut query = vec![(*key, value.as_str())];
        if *may_lag {
            query.push(FROM_CACHE);
        }
        let trim = |object: &mut Object| {
            if *confirms_copies {
                object.remove_at(&["metadata", "managedFields"]);
            }
        };
        let asked_at = Instant::now();
        let listing = self.cluster.list_trimmed(accept, &self.collection, &query, trim).await?;
        if *confirms_copies {
            self.reporter = WatchReporter::begin(&self.cluster, &self.collection, value, &listing, asked_at);
        }
        self.resource_version = Some(listing.resource_version);
        Ok(WatchEvent::Listed(listing.objects))
    }

    /// Reads one line of the watch, which it opens if need be. Returns None if the line tells of no change, or if the
    /// watch has ended and can be resumed.
    async fn read_event(&mut self, resource_version: &str) -> Result<Option<WatchEvent>, Rejection> {
        let mut lines = match self.lines.take() {
            Some(lines) => lines,
            None => self.open(resource_version).await?,
        };
        // The server ends each watch after its lifetime, so a longer silence means that the connection is dead.
        let longest_silence = self.lifetime() + self.request_timeout() / 2;
        let Ok(Some(Ok(line))) = timeout(longest_silence, lines.next()).await else { return Ok(None) };
        let Ok(event) = windlass_manifest::from_json::<Node>(line.as_bytes()) else { return Ok(None) };
        let object = Object(event.get("object").cloned().unwrap_or_default());
        let event_type = event.str_at(&["type"]);
        if event_type == Some("ERROR") {
            return Err(rejection_of_status(&object));
        }
        self.resource_version = object.metadata("resourceVersion").map(String::from);
        self.lines = Some(lines);
        Ok(match event_type {
            // A bookmark only moves the version on, so that a quiet watch can be resumed and need not list again.
            Some("BOOKMARK") => None,
            Some("DELETED") => Some(WatchEvent::Deleted(object)),
            _ => Some(WatchEvent::Changed(object)),
        })
    }

    async fn open(&mut self, resource_version: &str) -> Result<Lines, Rejection> {
        let (key, value) = &self.options.selector;
        let call = Call::get(self.cluster.collection_url(&self.collection)?)
            .query("watch", "true")
            .accepting(if self.options.is_metadata_only { METADATA_OF_ONE } else { JSON })
            .query(key, value)
            .query("allowWatchBookmarks", "true")
            .query("resourceVersion", resource_version)
            .query("timeoutSeconds", &self.lifetime().as_secs().to_string());
        Ok(self.cluster.read_stream(&call).await?.lines().boxed())
    }
}
