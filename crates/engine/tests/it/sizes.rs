//! A debug build keeps several copies of a future on its caller's stack, so those of the public calls must be small.

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use windlass_engine::Timing;
use windlass_plan::{App, Goal, Manifests, Options, Request};

use crate::server::{NAMESPACE, Server};

#[tokio::test]
async fn the_futures_of_a_run_are_small() {
    let server = Server::start().await;
    let cluster = server.connection.open().await.unwrap();
    let request = Request::new(App::new("web", NAMESPACE).unwrap(), Goal::Apply, Options::default());
    let object = serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}});
    let manifests = Manifests { objects: vec![object.into()], ..Manifests::default() };
    let planned = windlass_engine::plan(&cluster, &request, &manifests).await.unwrap();
    let timing = Timing { timeout: Duration::ZERO, settle: Duration::ZERO };
    let sizes = [
        size_of_val(&windlass_engine::plan(&cluster, &request, &manifests)),
        size_of_val(&planned.execute(&cluster, None, timing, &CancellationToken::new(), &drop)),
        size_of_val(&windlass_engine::status(&cluster, &request.app)),
    ];
    assert!(sizes.iter().all(|size| *size < 16 * 1024), "{sizes:?}");
}
