//! What has been announced, in a ConfigMap that an agent's replicas and their successors share.
//!
//! It holds only hashes, revisions and commits. An entry is written after its message has been sent, so a replica that
//! is killed between the two repeats a message and loses none.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::json;
use windlass_manifest::{Node, Object};

use crate::Home;

/// A ConfigMap holds 1 MiB. Past this many entries, the oldest go.
const MOST_ENTRIES: usize = 15_000;
const MOST_CONFLICTS: usize = 20;

/// One destination's view of the ledger.
#[derive(Default)]
pub(crate) struct Ledger {
    /// Each state, by its key.
    states: BTreeMap<String, String>,
    /// The changes that are not stored yet. `None` removes an entry.
    unsaved: BTreeMap<String, Option<String>>,
}

impl Ledger {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.unsaved.get(key).map_or(self.states.get(key), Option::as_ref).map(String::as_str)
    }

    pub fn set(&mut self, key: String, state: Option<String>) {
        if self.get(&key) != state.as_deref() {
            self.unsaved.insert(key, state);
        }
    }

    /// Learns what other replicas have announced. If that fails, what this process knows still holds.
    pub async fn load(&mut self, home: &Home) {
        if let Ok(stored) = read(home).await {
            let entries = stored.iter().flat_map(|stored| stored.entries_at(&["data"]));
            self.states = entries.filter_map(|(key, entry)| Some((key.to_string(), parts(entry)?.1.into()))).collect();
        }
    }

    pub async fn save(&mut self, home: &Home) -> Result<(), String> {
        for _ in 0..MOST_CONFLICTS {
            if self.unsaved.is_empty() {
                break;
            }
            let cluster = home.clusters.get(None).await.map_err(|why| why.message)?;
            let written = match read(home).await? {
                Some(stored) => cluster.update(&self.written_into(stored)).await,
                None => {
                    let metadata = json!({"name": home.ledger.name, "namespace": home.ledger.namespace});
                    let new = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
                    cluster.create(&self.written_into(new.into())).await
                }
            };
            match written {
                Ok(_) => {
                    for (key, state) in std::mem::take(&mut self.unsaved) {
                        self.states.remove(&key);
                        self.states.extend(state.map(|state| (key, state)));
                    }
                }
                Err(rejection) if rejection.code == 409 => {}
                Err(rejection) => return Err(rejection.message),
            }
        }
        Ok(())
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

async fn read(home: &Home) -> Result<Option<Object>, String> {
    let cluster = home.clusters.get(None).await.map_err(|why| why.message)?;
    cluster.get(&home.ledger, "v1").await.map_err(|rejection| rejection.message)
}
