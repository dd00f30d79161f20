//! A conversion webhook on loopback, which changes nothing in an object but its version.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use super::TestApp;
use super::api::RUNTIME;
use super::proxy::acceptor;

pub struct Converter {
    /// The `spec.conversion` of a CRD that uses it.
    pub conversion: Value,
    server: JoinHandle<()>,
}

impl Converter {
    pub fn start(app: &TestApp) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let pki = app.cluster().sandbox().dir().join("pki");
        let client = json!({"url": format!("https://{}/", listener.local_addr().unwrap()),
            "caBundle": BASE64_STANDARD.encode(std::fs::read(pki.join("ca.crt")).unwrap())});
        let tls = acceptor(&pki);
        let server = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let handshake = tls.accept(stream);
                connections.spawn(async move {
                    let stream = TokioIo::new(handshake.await.ok()?);
                    http1::Builder::new().serve_connection(stream, service_fn(convert)).await.ok()
                });
            }
        });
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
        Self { conversion: json!({"strategy": "Webhook", "webhook": webhook}), server }
    }
}

impl Drop for Converter {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn convert(request: Request<Incoming>) -> hyper::Result<Response<Body>> {
    let mut review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes()).unwrap();
    let request = review["request"].take();
    let mut objects = request["objects"].clone();
    for object in objects.as_array_mut().unwrap() {
        object["apiVersion"] = request["desiredAPIVersion"].clone();
    }
    review["response"] = json!({"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": objects});
    let body = Body::from(review.to_string().into_bytes());
    Ok(Response::builder().header("content-type", "application/json").body(body).unwrap())
}
