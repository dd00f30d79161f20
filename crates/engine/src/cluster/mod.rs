//! One cluster's API, in raw JSON: a typed client would silently drop the very fields that a user misspelt.

mod access;
mod cache;
mod connect;
mod discovery;
mod fence;
mod forward;
mod memo;
mod objects;
mod relay;
mod reuse;
mod schemas;
mod transport;
mod watch;

use std::sync::Arc;
use std::time::Duration;

pub use connect::{BearerToken, Connection, Endpoint};
pub(crate) use fence::{Fence, LockState, Moment};
use memo::Memo;
pub(crate) use objects::Mode;
pub use objects::{Collection, Listing};
use parking_lot::RwLock;
use reuse::{Answers, Reuse};
pub(crate) use reuse::{Recalled, Selection};
use tokio::sync::Mutex;
use tokio::time::Instant;
pub(crate) use transport::Call;
use transport::Transport;
pub(crate) use watch::{WatchEvent, WatchOptions, escape_field};
use windlass_manifest::Node;
use windlass_plan::{App, Catalog, NameMask, shell_word};

use crate::lease::LockTimings;

/// A cheap handle on a cluster. Its clones share connections, discovery and the bound on concurrency.
#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    /// The fence that each write of this handle has to pass right before it is sent.
    fence: Option<Fence>,
    /// Whether requests skip the queue. The lock's renewals must not wait behind a thousand writes.
    is_urgent: bool,
    /// The secret values in names, which the log of requests must not show.
    mask: NameMask,
    reuse: Reuse,
}

/// What all handles on one cluster have in common.
struct Shared {
    transport: Transport,
    lock_timings: LockTimings,
    context: String,
    /// Whether the user chose the context, rather than taking the kubeconfig's current one.
    is_context_named: bool,
    server: String,
    account: Option<String>,
    catalog: RwLock<Arc<Catalog>>,
    discovered_at: Mutex<Instant>,
    schema_index: Memo<Node>,
    schema_documents: schemas::Documents,
    uid: Memo<Option<String>>,
    version: Memo<String>,
    user: Memo<String>,
    may_do_anything: Memo<bool>,
    answers: Answers,
}

impl Cluster {
    fn new(connection: &Connection, client: kube::Client, context: String, server: String) -> Self {
        let shared = Shared {
            transport: Transport::new(client, connection.request_timeout),
            lock_timings: connection.lock_timings,
            context,
            is_context_named: connection.context.is_some(),
            server,
            account: connection.account.clone(),
            catalog: RwLock::default(),
            discovered_at: Mutex::new(Instant::now()),
            schema_index: Memo::default(),
            schema_documents: Default::default(),
            uid: Memo::default(),
            version: Memo::default(),
            user: Memo::default(),
            may_do_anything: Memo::default(),
            answers: Answers::default(),
        };
        Self {
            shared: Arc::new(shared),
            fence: None,
            is_urgent: false,
            mask: NameMask::default(),
            reuse: Reuse::default(),
        }
    }

    /// The arguments that name the app in a command. They include a context that the user chose, since the current
    /// context may be another cluster with such an app.
    pub fn naming(&self, app: &App) -> String {
        let mut arguments = format!("{} -n {}", app.name, app.namespace);
        if self.shared.is_context_named {
            arguments += &format!(" --context {}", shell_word(self.context()));
        }
        arguments
    }

    pub fn context(&self) -> &str {
        &self.shared.context
    }

    /// The API server's URL, which two contexts may share.
    pub fn server(&self) -> &str {
        &self.shared.server
    }

    /// The service account that an included document has the handle impersonate.
    pub fn account(&self) -> Option<&str> {
        self.shared.account.as_deref()
    }

    pub fn default_namespace(&self) -> &str {
        self.shared.transport.default_namespace()
    }

    /// Returns a handle that carries `mask`. The engine teaches the mask each secret value that stands in a name,
    /// before the first request whose path holds that name.
    pub fn masking(&self, mask: &NameMask) -> Self {
        Self { mask: mask.clone(), ..self.clone() }
    }

    /// Returns a handle whose requests do not wait for the bound on concurrency.
    pub fn urgent(&self) -> Self {
        Self { is_urgent: true, ..self.clone() }
    }

    /// Returns a handle that writes only while `fence` is open.
    pub(crate) fn fenced(&self, fence: Fence) -> Self {
        Self { fence: Some(fence), ..self.clone() }
    }

    pub(crate) fn mask(&self) -> &NameMask {
        &self.mask
    }

    pub(crate) fn lock_timings(&self) -> LockTimings {
        self.shared.lock_timings
    }

    /// How long a server that is overloaded or away is waited for.
    pub(crate) fn outage_budget(&self) -> Duration {
        self.shared.transport.outage_budget()
    }
}
