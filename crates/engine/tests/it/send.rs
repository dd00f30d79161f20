//! Proves that every public future and stream is `Send`. The compiler makes the check, so nothing here is run.

#![expect(dead_code)]

use std::time::Duration;

use futures::StreamExt;
use tokio_util::sync::CancellationToken;
use windlass_engine::{CanaryCommand, Cluster, Collection, Connection, Lock, RollbackTarget, Timing, WatchScope};
use windlass_manifest::{Diagnostic, Object};
use windlass_plan::{App, Manifests, Origin, Request};

type Checked = Result<(), Vec<Diagnostic>>;

fn a_run(connection: Connection, request: Request, manifests: Manifests, timing: Timing) {
    tokio::spawn(async move {
        let cluster = connection.open().await?;
        let mut planned = windlass_engine::plan(&cluster, &request, &manifests).await?;
        planned.prepare_to_lock(&cluster).await?;
        let lock = Lock::acquire(&cluster, &request.app, timing.timeout, &drop).await?;
        planned.is_stale(&cluster).await?;
        planned.set_origin(&cluster, async { Origin::default() }).await;
        planned.execute(&cluster, Some(&lock), timing, &CancellationToken::new(), &drop).await;
        lock.release().await;
        Checked::Ok(())
    });
}

fn commands(cluster: Cluster, app: App, lock: Lock, timing: Timing) {
    tokio::spawn(async move {
        let sent = windlass_engine::send_command(&cluster, &app, CanaryCommand::Promote, None).await?;
        sent.taken().await;
        sent.finish(Some(&lock), timing, &CancellationToken::new(), &drop).await?;
        windlass_engine::send_command(&cluster, &app, CanaryCommand::Abort, None).await?.discard().await;
        windlass_engine::suspend(&cluster, &app, Some("a reason")).await?;
        windlass_engine::resume(&cluster, &app).await?;
        Checked::Ok(())
    });
}

fn queries(cluster: Cluster, app: App, scope: WatchScope) {
    tokio::spawn(async move {
        windlass_engine::list(&cluster, Some(&app.namespace)).await?;
        windlass_engine::status(&cluster, &app).await?;
        windlass_engine::history(&cluster, &app).await?;
        windlass_engine::load_revision(&cluster, &app, RollbackTarget::ToPrevious).await?;
        windlass_engine::record_summary(&cluster, &app).await?;
        windlass_engine::deployed(&cluster, &app, Some(&app.name)).await?;
        cluster.watch(&scope).next().await;
        cluster.watch_records(&scope).next().await;
        Checked::Ok(())
    });
}

fn the_client(cluster: Cluster, object: Object) {
    tokio::spawn(async move {
        let id = object.id();
        cluster.refresh(Duration::ZERO).await;
        cluster.identity().await;
        cluster.version().await;
        let _ = cluster.read(&id).await;
        cluster.get(&id, "v1").await?;
        cluster.list(&Collection::of(&id, "v1"), Some(("labelSelector", &id.name))).await?;
        cluster.create(&object).await?;
        cluster.update(&object).await?;
        cluster.delete(&object).await
    });
}
