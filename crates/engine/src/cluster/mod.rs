//! One cluster's API, in raw JSON: a typed client would silently drop the very fields that a user misspelt.

mod access;
mod connect;
mod discovery;
mod objects;
mod schemas;
mod transport;
mod watch;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, RwLock};

pub use connect::Connection;
pub(crate) use objects::{Collection, Mode};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::Instant;
pub(crate) use transport::Call;
pub(crate) use watch::Sighting;
use windlass_plan::Catalog;

use crate::lock::Fence;

/// More in flight gains nothing: by then the API server's processors are the limit.
const REQUESTS_IN_FLIGHT: usize = 32;

/// A cheap handle; its clones share connections, discovery and the bound on concurrency.
#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    /// Checked right before each write.
    fence: Option<Fence>,
    /// The lock's renewals must not queue behind a thousand writes.
    jumps_queue: bool,
}

struct Shared {
    client: kube::Client,
    context: String,
    server: String,
    catalog: RwLock<Arc<Catalog>>,
    discovered_at: Mutex<Instant>,
    in_flight: Semaphore,
    /// Until the server has answered once, a failure to reach it is reported at once and not retried.
    has_answered: AtomicBool,
}

impl Cluster {
    fn new(client: kube::Client, context: String, server: String) -> Self {
        let shared = Shared {
            client,
            context,
            server,
            catalog: RwLock::default(),
            discovered_at: Mutex::new(Instant::now()),
            in_flight: Semaphore::new(REQUESTS_IN_FLIGHT),
            has_answered: AtomicBool::new(false),
        };
        Self { shared: Arc::new(shared), fence: None, jumps_queue: false }
    }

    pub fn context(&self) -> &str {
        &self.shared.context
    }

    pub fn default_namespace(&self) -> &str {
        self.shared.client.default_namespace()
    }

    pub(crate) fn fenced(&self, fence: Fence) -> Self {
        Self { fence: Some(fence), ..self.clone() }
    }

    pub(crate) fn urgent(&self) -> Self {
        Self { jumps_queue: true, ..self.clone() }
    }
}
