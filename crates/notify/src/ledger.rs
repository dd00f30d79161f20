//! What has been announced, in a ConfigMap that an agent's replicas and their successors share.
//!
//! It holds only hashes, revisions and commits. An entry is written after its message has been sent, so a replica that
//! is killed between the two has that message repeated. Replicas take turns at a destination, so that two which have
//! seen the same thing do not both find it news.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use windlass_manifest::{Node, Object};

use crate::{Home, short_hash};

/// A ConfigMap holds 1 MiB. Past this many entries, the oldest go.
const MOST_ENTRIES: usize = 15_000;
const MOST_CONFLICTS: usize = 20;
/// A replica that has had its turn for this long is taken for dead. That is timed here, so clocks need not agree.
const LONGEST_TURN: Duration = Duration::from_secs(30);
const TURN_CHECKED_EVERY: Duration = Duration::from_millis(500);

/// One destination's view of the ledger.
pub(crate) struct Ledger {
    home: Arc<Home>,
    /// The destinations of one process write one after the other, so that they do not conflict.
    writing: Arc<Mutex<()>>,
    /// The key that says whose turn it is.
    turn_key: String,
    /// Each state, by its key.
    states: BTreeMap<String, String>,
    /// The changes that are not stored yet. `None` removes an entry.
    unsaved: BTreeMap<String, Option<String>>,
}

impl Ledger {
    pub fn new(home: Arc<Home>, writing: Arc<Mutex<()>>, destination: &str) -> Self {
        let turn_key = format!("turn.{destination}");
        Self { home, writing, turn_key, states: BTreeMap::new(), unsaved: BTreeMap::new() }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.unsaved.get(key).map_or(self.states.get(key), Option::as_ref).map(String::as_str)
    }

    pub fn set(&mut self, key: String, state: Option<String>) {
        if self.get(&key) != state.as_deref() {
            self.unsaved.insert(key, state);
        }
    }

    /// Learns what other replicas have announced. If that fails, what this process knows still holds.
    pub async fn load(&mut self) {
        let _ = self.read().await;
    }

    /// Waits until no other replica is sending to the destination, and keeps them from it until [`Ledger::save`].
    ///
    /// If the ledger cannot be had, there are no turns: an outage of its cluster must still be announced.
    pub async fn take_turn(&mut self) {
        let (key, own) = (self.turn_key.clone(), short_hash(&self.home.replica));
        let mut awaited: Option<(String, Instant)> = None;
        for _ in 0..MOST_CONFLICTS {
            let writing = self.writing.clone();
            let (_writing, stored) = loop {
                let guard = writing.lock().await;
                let Ok(stored) = self.read().await else { return };
                let Some(turn) = self.states.get(&key).filter(|turn| !turn.starts_with(&own)) else {
                    break (guard, stored);
                };
                awaited.take_if(|(known, _)| known != turn);
                if awaited.get_or_insert_with(|| (turn.clone(), Instant::now())).1.elapsed() > LONGEST_TURN {
                    break (guard, stored);
                }
                drop(guard);
                sleep(TURN_CHECKED_EVERY).await;
            };
            self.unsaved.insert(key.clone(), Some(format!("{own} {}", Timestamp::now().as_millisecond())));
            let written = self.write(stored).await;
            self.unsaved.remove(&key);
            if written != Ok(false) {
                return;
            }
        }
    }

    /// Stores what has been set, and ends this replica's turn.
    pub async fn save(&mut self) -> Result<(), String> {
        if self.states.get(&self.turn_key).is_some_and(|turn| turn.starts_with(&short_hash(&self.home.replica))) {
            self.unsaved.insert(self.turn_key.clone(), None);
        }
        if self.unsaved.is_empty() {
            return Ok(());
        }
        let _writing = self.writing.clone().lock_owned().await;
        for _ in 0..MOST_CONFLICTS {
            let stored = self.read().await?;
            if self.write(stored).await? {
                return Ok(());
            }
        }
        Err("others keep writing it".into())
    }

    async fn read(&mut self) -> Result<Option<Object>, String> {
        let cluster = self.home.clusters.get(None).await.map_err(|why| why.message)?;
        let stored = cluster.get(&self.home.ledger, "v1").await.map_err(|rejection| rejection.message)?;
        let entries = stored.iter().flat_map(|stored| stored.entries_at(&["data"]));
        self.states = entries.filter_map(|(key, entry)| Some((key.to_string(), parts(entry)?.1.into()))).collect();
        Ok(stored)
    }

    /// Writes the changes into what has been read. The result is false if somebody else has written it since.
    async fn write(&mut self, stored: Option<Object>) -> Result<bool, String> {
        let Home { clusters, ledger, .. } = &*self.home;
        let cluster = clusters.get(None).await.map_err(|why| why.message)?;
        let written = match stored {
            Some(stored) => cluster.update(&self.written_into(stored)).await,
            None => {
                let metadata = json!({"name": ledger.name, "namespace": ledger.namespace});
                let new = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
                cluster.create(&self.written_into(new.into())).await
            }
        };
        if let Err(rejection) = written {
            return if rejection.code == 409 { Ok(false) } else { Err(rejection.message) };
        }
        for (key, state) in std::mem::take(&mut self.unsaved) {
            self.states.remove(&key);
            self.states.extend(state.map(|state| (key, state)));
        }
        Ok(true)
    }

    fn written_into(&self, mut stored: Object) -> Object {
        let hour = Timestamp::now().as_second() / 3600;
        for (key, state) in &self.unsaved {
            match state {
                Some(state) => stored.set_at(&["data", key], format!("{hour} {state}")),
                None => drop(stored.remove_at(&["data", key])),
            }
        }
        let mut by_age: Vec<_> =
            stored.entries_at(&["data"]).map(|(key, entry)| (parts(entry).map(|it| it.0), key.clone())).collect();
        by_age.sort();
        for (_, key) in &by_age[..by_age.len().saturating_sub(MOST_ENTRIES)] {
            stored.remove_at(&["data", key]);
        }
        stored
    }
}

/// The hour in which an entry was written, and its state.
fn parts(entry: &Node) -> Option<(i64, &str)> {
    let (hour, state) = entry.as_str()?.split_once(' ')?;
    Some((hour.parse().ok()?, state))
}
