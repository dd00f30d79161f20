//! Sends an agent's notices to Slack, Teams and webhooks, and the state of each commit to GitHub, GitLab and Gitea.
//!
//! Invariant: nothing here holds up its caller. Each destination has a task and a bounded queue of its own.
//! Invariant: a state is announced once. What has been sent is in the `ledger`, where other replicas find it.
//! Invariant: no error names an address or a token. The address of a chat hook is its secret.
//!
//! | module | job |
//! |---|---|
//! | `destination` | says where to send, and what each place wants to hear of |
//! | `credentials` | reads addresses and tokens from the environment and from Secrets |
//! | `message` | what is sent, and whether it is news |
//! | `chat`, `webhook`, `forge` | make the request that each service takes |
//! | `http` | sends one request, and tries again |
//! | `ledger` | remembers what has been sent |
//! | `worker` | takes one destination's queue through all of these |

mod chat;
mod credentials;
mod destination;
mod forge;
mod http;
mod ledger;
mod message;
mod webhook;
mod worker;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

pub use credentials::Home;
pub use destination::Destination;
pub use forge::{CommitState, CommitStatus};
pub use message::Message;
use tokio::sync::mpsc;
use windlass_deploy::{Project, Unit};
use windlass_manifest::Diagnostic;
use worker::Worker;

/// How long the queues get to empty when the agent stops.
const FLUSHED_WITHIN: Duration = Duration::from_secs(8);

pub struct Notifications {
    home: Arc<Home>,
    workers: HashMap<String, Worker>,
    trouble_sender: mpsc::UnboundedSender<Diagnostic>,
    troubles: mpsc::UnboundedReceiver<Diagnostic>,
}

impl Notifications {
    pub fn new(home: Home) -> Self {
        let (trouble_sender, troubles) = mpsc::unbounded_channel();
        Self { home: Arc::new(home), workers: HashMap::new(), trouble_sender, troubles }
    }

    /// Sends to the destinations of `project` from now on. One that has left it still gets what is queued.
    pub fn configure(&mut self, project: &Project) {
        let mut earlier = std::mem::take(&mut self.workers);
        for destination in Destination::all_of(project) {
            let id = destination.id.clone();
            let worker = match earlier.remove(&id) {
                Some(worker) => worker.reconfigured(destination),
                None => Worker::start(destination, self.home.clone(), self.trouble_sender.clone()),
            };
            self.workers.insert(id, worker);
        }
    }

    /// Queues a message for each destination that it concerns. `unit` is `None` for one about the agent itself.
    pub fn send(&self, message: &Message, unit: Option<&Unit>) {
        for worker in self.workers.values() {
            let destination = worker.destination();
            if !destination.service.is_forge() && destination.is_about(unit) {
                worker.queue(message.clone().about(unit));
            }
        }
    }

    /// The destinations that take commit statuses.
    pub fn forges(&self) -> Vec<Arc<Destination>> {
        self.workers.values().map(Worker::destination).filter(|destination| destination.service.is_forge()).collect()
    }

    /// Says which status each target of a forge is to have, by the status's name.
    pub fn set_statuses(&self, forge: &str, statuses: BTreeMap<String, CommitStatus>) {
        if let Some(worker) = self.workers.get(forge) {
            worker.set_statuses(statuses);
        }
    }

    /// Waits for the next warning about a destination.
    pub async fn trouble(&mut self) -> Option<Diagnostic> {
        self.troubles.recv().await
    }

    /// Sends what is queued, for a few seconds at most.
    pub async fn flush(self) {
        let tasks: Vec<_> = self.workers.into_values().map(Worker::close).collect();
        let all = async {
            for task in tasks {
                let _ = task.await;
            }
        };
        let _ = tokio::time::timeout(FLUSHED_WITHIN, all).await;
    }
}

/// A short name for `text` that gives nothing of it away.
fn short_hash(text: &str) -> String {
    use sha2::{Digest, Sha256};
    hex::encode(&Sha256::digest(text)[..6])
}

/// `text`, cut to at most this many characters.
fn shortened(text: &str, longest: usize) -> String {
    if text.chars().count() <= longest {
        return text.into();
    }
    text.chars().take(longest.saturating_sub(3)).chain("...".chars()).collect()
}
