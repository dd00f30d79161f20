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
//! | `gathering` | says how long a post waits for more messages |
//! | `chat`, `webhook`, `forge` | make the request that each service takes |
//! | `http` | sends one request |
//! | `ledger` | remembers what has been sent, and says whose turn it is to send |
//! | `worker` | takes one destination's queue through all of these, and tries again |

mod chat;
mod credentials;
mod destination;
mod forge;
mod gathering;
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
use ledger::Ledger;
pub use message::Message;
use tokio::sync::{Mutex, mpsc};
use windlass_deploy::{Project, Unit};
use windlass_manifest::Diagnostic;
use worker::Worker;

/// How long the queues get to empty when the agent stops.
const FLUSHED_WITHIN: Duration = Duration::from_secs(8);

pub struct Notifications {
    home: Arc<Home>,
    writing_ledger: Arc<Mutex<()>>,
    workers: HashMap<String, Worker>,
    trouble_sender: mpsc::UnboundedSender<Diagnostic>,
    troubles: mpsc::UnboundedReceiver<Diagnostic>,
}

impl Notifications {
    pub fn new(home: Home) -> Self {
        let (trouble_sender, troubles) = mpsc::unbounded_channel();
        Self { home: Arc::new(home), writing_ledger: Arc::default(), workers: HashMap::new(), trouble_sender, troubles }
    }

    /// Sends to the destinations of `project` from now on. One that has left it still gets what is queued.
    pub fn configure(&mut self, project: &Project) {
        let mut earlier = std::mem::take(&mut self.workers);
        for destination in Destination::all_of(project) {
            let id = destination.id.clone();
            let worker = match earlier.remove(&id) {
                Some(worker) => worker.reconfigured(destination),
                None => {
                    let ledger = Ledger::new(self.home.clone(), self.writing_ledger.clone(), &id);
                    Worker::start(destination, self.home.clone(), ledger, self.trouble_sender.clone())
                }
            };
            self.workers.insert(id, worker);
        }
    }

    /// Queues a message for each destination that it concerns. `unit` is `None` for one about the agent itself.
    pub fn send(&self, message: &Message, unit: Option<&Unit>) {
        for worker in self.workers.values() {
            let destination = worker.destination();
            // No Alert is about an app that has left the project.
            let is_unknown = destination.alert().is_some() && message.app.is_some() && unit.is_none();
            if !destination.service.is_forge() && destination.is_about(unit) && !is_unknown {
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

    /// Sends what is queued, for a few seconds at most. Returns the warnings that have not been heard yet.
    pub async fn flush(&mut self) -> Vec<Diagnostic> {
        let tasks: Vec<_> = self.workers.drain().map(|(_, worker)| (worker.destination(), worker.close())).collect();
        let deadline = tokio::time::Instant::now() + FLUSHED_WITHIN;
        let mut warnings = Vec::new();
        for (destination, task) in tasks {
            if tokio::time::timeout_at(deadline, task).await.is_err() {
                warnings.push(destination.warning("the agent stops, so what is left to send is dropped"));
            }
        }
        warnings.extend(std::iter::from_fn(|| self.troubles.try_recv().ok()));
        warnings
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
