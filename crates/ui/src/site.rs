//! What all requests share, and the server's life.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;
use windlass_deploy::fleet::{Fleet, FleetView};
use windlass_deploy::{Access, CancellationToken, Clusters};
use windlass_manifest::Diagnostic;

use crate::checkout::Checkout;
use crate::plans::Plans;
use crate::runs::Runs;
use crate::visitors::Visitors;
use crate::{Problems, routes};

const FILE_LOOKED_AT_EVERY: Duration = Duration::from_secs(1);
/// The documents that a project includes change without its file.
const PROJECT_READ_EVERY: Duration = Duration::from_secs(30);

pub struct Settings {
    /// The hosts, besides the address that is listened at, under which the page is reached.
    pub hosts: Vec<String>,
    /// The path that the page lies under. It is empty, or begins with a slash and does not end in one.
    pub base_path: String,
    pub entrance: Entrance,
    pub is_read_only: bool,
    /// How long new pods must stay ready. It overrules the project's `settle`.
    pub settle: Option<Duration>,
    pub checkout: Option<Checkout>,
    /// Without a checkout, the apps of all namespaces are shown and not those of one.
    pub in_all_namespaces: bool,
}

/// What a visitor must have.
pub enum Entrance {
    /// This token, or else a random one. Visitors act with the server's rights.
    Token(Option<String>),
    /// A Kubernetes token of their own, with whose rights they see and act.
    SignIn,
}

pub(crate) struct Site {
    pub settings: Settings,
    pub address: SocketAddr,
    pub started: Instant,
    pub clusters: Clusters,
    pub views: watch::Sender<Arc<FleetView>>,
    /// Why the project, as it is now, cannot be read. The fleet is then that of the last good reading.
    pub project_problems: Mutex<Problems>,
    /// Is told when a plan has read the checkout, which may have other apps by now.
    pub checkout_read: Notify,
    pub visitors: Visitors,
    pub plans: Plans,
    pub runs: Runs,
    /// Is sent to whenever a plan or a run has news.
    pub work: watch::Sender<()>,
    pub stop: CancellationToken,
}

pub struct Server {
    site: Arc<Site>,
    socket: tokio::net::TcpListener,
    fleet: Fleet,
}

impl Server {
    /// Reads the project, if there is one. No cluster is asked for its apps until the server runs.
    pub async fn new(
        socket: TcpListener,
        clusters: Clusters,
        settings: Settings,
        stop: CancellationToken,
    ) -> Result<Self, Problems> {
        let cannot_listen = |why| Diagnostic::error(format!("cannot listen: {why}"));
        socket.set_nonblocking(true).map_err(cannot_listen)?;
        let site = Site {
            address: socket.local_addr().map_err(cannot_listen)?,
            visitors: Visitors::new(&settings.entrance)?,
            views: watch::Sender::new(Arc::new(FleetView { is_loading: true, ..FleetView::default() })),
            project_problems: Mutex::default(),
            checkout_read: Notify::new(),
            started: Instant::now(),
            plans: Plans::default(),
            runs: Runs::default(),
            work: watch::Sender::new(()),
            settings,
            clusters,
            stop,
        };
        let socket = tokio::net::TcpListener::from_std(socket).map_err(cannot_listen)?;
        Ok(Self { fleet: site.fleet().await?, site: Arc::new(site), socket })
    }

    /// The address to open. It holds the token if that was made here: one that was given stays out of logs.
    pub fn address(&self) -> String {
        let Site { address, settings, visitors, .. } = &*self.site;
        let host =
            if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() };
        let token = visitors.token().filter(|_| matches!(settings.entrance, Entrance::Token(None)));
        format!("http://{host}{}/{}", settings.base_path, token.map(|it| format!("?token={it}")).unwrap_or_default())
    }

    /// Serves until it is told to stop, and then waits until the runs have given up their locks.
    pub async fn run(self) -> Result<(), Diagnostic> {
        let Self { site, socket, fleet } = self;
        let served = tokio::select! {
            served = axum::serve(socket, routes::router(&site)).into_future() => served,
            () = site.follow(fleet) => Ok(()),
            () = site.stop.cancelled() => Ok(()),
        };
        site.stop.cancel();
        let _ = site.work.subscribe().wait_for(|()| site.runs.unfinished().is_empty()).await;
        served.map_err(|why| Diagnostic::error(format!("cannot serve the page: {why}")))
    }
}

impl Site {
    async fn fleet(&self) -> Result<Fleet, Problems> {
        match &self.settings.checkout {
            Some(checkout) => Fleet::of_project(&(checkout.read)(Access::Concealed).await?, &self.clusters),
            None => Ok(Fleet::of_cluster(&self.clusters, self.settings.in_all_namespaces)),
        }
    }

    async fn follow(&self, mut fleet: Fleet) {
        loop {
            fleet = tokio::select! {
                () = fleet.follow(&self.views) => return,
                next = self.next_fleet(&fleet) => next,
            };
        }
    }

    /// Waits until the project has other apps than `present`.
    async fn next_fleet(&self, present: &Fleet) -> Fleet {
        let Some(Checkout { file, .. }) = &self.settings.checkout else { return std::future::pending().await };
        let modified = || std::fs::metadata(file).and_then(|it| it.modified()).ok();
        let mut known = modified();
        loop {
            let saved = async {
                while modified() == known {
                    sleep(FILE_LOOKED_AT_EVERY).await;
                }
            };
            tokio::select! {
                () = saved => {}
                () = self.checkout_read.notified() => {}
                () = sleep(PROJECT_READ_EVERY) => {}
            }
            known = modified();
            let read = self.fleet().await;
            *self.project_problems.lock() = read.as_ref().err().cloned().unwrap_or_default();
            self.work.send_replace(());
            if let Some(fleet) = read.ok().filter(|fleet| !fleet.is_same(present)) {
                return fleet;
            }
        }
    }
}
