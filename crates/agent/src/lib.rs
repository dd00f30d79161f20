//! Follows a git repository, and keeps its project applied.
//!
//! The agent decides when a unit runs, and how many run at once. How it is planned and applied is up to `windlass_deploy`.
//!
//! | module | job |
//! |---|---|
//! | `source` | polls git, and reads each commit's project |
//! | `push` | takes the hook of a forge, which makes every replica fetch |
//! | `drift` | watches the clusters for changes |
//! | `health` | follows a unit's health between releases, and decides what of that is worth reporting |
//! | `replicas` | shares the apps out, and knows which other agents are alive |
//! | `schedule` | says when a unit's next reconcile is due |
//! | `reconcile` | takes one unit through `windlass_deploy` |
//! | `controller` | is the one task that owns the state: it takes in the news of the others, and starts the reconciles |
//! | `notice`, `notifier`, `metrics`, `http` | report |
//!
//! Invariant: no decision rests on what an agent has stored. Whatever it knows, a successor learns from git and the records.
//! Invariant: the app's lock alone keeps two replicas from writing at once; sharing the apps out only saves work.

mod controller;
mod drift;
mod health;
mod http;
mod metrics;
mod notice;
mod notifier;
mod push;
mod reconcile;
mod remotes;
mod replicas;
mod schedule;
mod settings;
mod source;

use std::net::TcpListener;
use std::sync::Arc;

use controller::Controller;
use metrics::Metrics;
pub use notice::{LogLine, Notice, Reason};
use notifier::Notifier;
use replicas::{OtherAgents, Replicas};
pub use settings::Settings;
use source::GitPoller;
use windlass_deploy::{CancellationToken, Clusters};
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_notify::{Home, Notifications};

/// Runs until `stop` is cancelled, and gives every notice to `log`. The only errors are those that keep it from starting.
pub async fn run(
    settings: Settings,
    clusters: Clusters,
    socket: TcpListener,
    webhook_socket: Option<TcpListener>,
    log: &dyn Fn(&Notice),
    stop: CancellationToken,
) -> Result<(), Diagnostic> {
    let metrics = Arc::new(Metrics::new());
    let poller = GitPoller::new(settings.clone(), clusters.clone()).await?;
    http::start(socket, metrics.clone())?;
    let home = clusters.get(None).await?;
    let namespace = clusters.namespace.as_deref().unwrap_or(home.default_namespace());
    let own_source = settings.source(home.identity().await, namespace);
    let replicas = Replicas::join(&home, &own_source, &settings, webhook_socket.is_some()).await?;
    if let Some(socket) = webhook_socket {
        http::start_with(socket, push::routes(settings.webhook_secret.clone(), replicas.on_push()))?;
    }
    let notifications = Notifications::new(Home {
        clusters: clusters.clone(),
        ledger: ObjectId::new("", "ConfigMap", namespace, &replicas.group_name),
        replica: replicas.lease.name.to_string(),
        repository: settings.repository.clone(),
        reference: own_source.reference.clone(),
    });
    let notifier = Notifier::new(log, home.clone(), replicas.lease.clone(), notifications);
    let others = OtherAgents::new(own_source, home, clusters.clone());
    let environment = reconcile::Environment { settings, clusters, others, outages: health::OpenOutages::default() };
    Controller::new(&environment, &metrics, notifier, replicas).run(poller, stop).await;
    Ok(())
}
