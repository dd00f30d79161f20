//! What a connection tells before it is opened, and when it cannot be.

use serde_json::json;
use windlass_engine::{Connection, Endpoint};
use windlass_manifest::ErrorKind;

use crate::server::{NAMESPACE, Server, kubeconfig};

#[tokio::test]
async fn the_endpoint_is_that_of_the_opened_cluster() {
    let server = Server::start().await;
    let cluster = server.connection.open().await.unwrap();
    let opened = Endpoint { server: cluster.server().into(), default_namespace: cluster.default_namespace().into() };
    assert_eq!(server.connection.endpoint(), Ok(opened));
}

#[tokio::test]
async fn the_endpoint_needs_no_credential_plugin_and_opening_does() {
    let file = kubeconfig("https://user:password@127.0.0.1:1/", json!({"exec": {"command": "./no-such-plugin"}}));
    let connection = Connection { kubeconfig: Some(file.path().into()), ..Connection::default() };
    let endpoint = Endpoint { server: "https://127.0.0.1:1".into(), default_namespace: NAMESPACE.into() };
    assert_eq!(connection.endpoint(), Ok(endpoint));

    let error = connection.open().await.err().unwrap();
    assert_eq!(error.kind, ErrorKind::Unreachable);
    assert_eq!(error.cause.unwrap().downcast_ref::<std::io::Error>().unwrap().kind(), std::io::ErrorKind::NotFound);
}
