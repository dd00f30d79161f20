//! The few requests that the node makes, on plain JSON.

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use http::{Method, Request, header};
use kube::core::WatchEvent;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::credentials::Access;
use crate::error::Error;

pub type Result<T> = kube::Result<T>;

const RETRY_AFTER: Duration = Duration::from_millis(500);

pub enum Change {
    /// Everything there is. Whatever was known before and is not here has been deleted.
    Listed(Vec<Value>),
    Written(Value),
    Deleted(Value),
}

pub struct List {
    pub items: Vec<Value>,
    pub version: String,
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    /// Each request takes a connection, and thousands of pods may start at once.
    in_flight: Arc<Semaphore>,
    log: fn(&str),
}

impl Api {
    /// Built field by field, so that no proxy variable and no kubeconfig has a say.
    pub fn connect(access: &Access, log: fn(&str)) -> std::result::Result<Self, Error> {
        let mut config = kube::Config::new(access.server.parse().map_err(Error::tls)?);
        let authority = CertificateDer::from_pem_slice(access.ca_pem.as_bytes()).map_err(Error::tls)?;
        config.root_cert = Some(vec![authority.to_vec()]);
        config.auth_info.token = Some(access.token.clone().into());
        config.disable_compression = true;
        config.default_retry = false;
        config.headers.push((header::USER_AGENT, header::HeaderValue::from_static("sandbox-node")));
        Ok(Self { client: config.try_into().map_err(Error::tls)?, in_flight: Arc::new(Semaphore::new(16)), log })
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.send(Method::GET, path, "application/json", None).await
    }

    /// Creates the object, or sets these fields of it.
    pub async fn apply(&self, path: &str, object: &Value) -> Result<Value> {
        let path = format!("{path}?fieldManager=sandbox-node&force=true");
        self.send(Method::PATCH, &path, "application/apply-patch+yaml", Some(object)).await
    }

    pub async fn patch(&self, path: &str, patch: &Value) -> Result<()> {
        unless_gone(self.send(Method::PATCH, path, "application/strategic-merge-patch+json", Some(patch)).await)
    }

    /// Deletes at once, unless the name now belongs to another object.
    pub async fn delete(&self, path: &str, uid: &str) -> Result<()> {
        let options = serde_json::json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
        unless_gone(self.send(Method::DELETE, path, "application/json", Some(&options)).await)
    }

    pub async fn list(&self, path: &str, fields: &str) -> Result<List> {
        let mut list = self.get(&format!("{path}?{}", field_selector(fields))).await?;
        let items = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
        Ok(List { items, version: text(&list["metadata"]["resourceVersion"]).to_owned() })
    }

    /// The changes after `version`. The stream ends when the server ends the watch, for whatever reason.
    pub async fn watch(&self, path: &str, fields: &str, version: &str) -> Result<impl Stream<Item = Change> + use<>> {
        let url = format!("{path}?watch=true&resourceVersion={version}&{}", field_selector(fields));
        let request = Request::get(url).body(Vec::new()).map_err(kube::Error::HttpError)?;
        let events = self.client.request_events::<Value>(request).await?;
        Ok(events.scan((), |(), event| {
            std::future::ready(match event {
                Ok(WatchEvent::Added(object) | WatchEvent::Modified(object)) => Some(Change::Written(object)),
                Ok(WatchEvent::Deleted(object)) => Some(Change::Deleted(object)),
                _ => None,
            })
        }))
    }

    /// Lists, then watches, for ever. After a failure, of a request or of `handle`, it starts again with a list.
    pub async fn follow(&self, path: &str, fields: &str, mut handle: impl AsyncFnMut(Change) -> Result<()>) {
        loop {
            let round = async {
                let list = self.list(path, fields).await?;
                let changes = self.watch(path, fields, &list.version).await?;
                let mut changes = std::pin::pin!(stream::iter([Change::Listed(list.items)]).chain(changes));
                while let Some(change) = changes.next().await {
                    handle(change).await?;
                }
                Result::Ok(())
            };
            if let Err(error) = round.await {
                self.report(path, &error);
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    /// Calls `handle` for each object that exists or changes. One that keeps failing does not hold up the others.
    pub async fn for_each(&self, path: &str, handle: impl AsyncFn(&Value) -> Result<()>) {
        let handle_all = async |change| {
            let objects = match change {
                Change::Listed(objects) => objects,
                Change::Written(object) => vec![object],
                Change::Deleted(_) => Vec::new(),
            };
            let mut outcome = Ok(());
            for object in &objects {
                outcome = outcome.and(handle(object).await);
            }
            outcome
        };
        self.follow(path, "", handle_all).await;
    }

    /// Logs a failure, and waits before the caller tries again.
    pub async fn pause_after(&self, what: &str, error: &(dyn std::fmt::Display + Sync)) {
        self.report(what, error);
        tokio::time::sleep(RETRY_AFTER).await;
    }

    pub fn report(&self, what: &str, error: &dyn std::fmt::Display) {
        (self.log)(&format!("{:.3} {what}: {error}", jiff::Timestamp::now()));
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: Option<&Value>) -> Result<Value> {
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type);
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        let _permit = self.in_flight.acquire().await;
        self.client.request(request.body(body).map_err(kube::Error::HttpError)?).await
    }
}

fn unless_gone(response: Result<Value>) -> Result<()> {
    match response {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        other => other.map(drop),
    }
}

fn field_selector(fields: &str) -> String {
    form_urlencoded::Serializer::new(String::new()).append_pair("fieldSelector", fields).finish()
}

/// A string field; empty if it is absent.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list field; empty if it is absent.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The path of a namespaced object. `group` is like `/api/v1`.
pub fn path_of(group: &str, plural: &str, object: &Value) -> String {
    let metadata = &object["metadata"];
    format!("{group}/namespaces/{}/{plural}/{}", text(&metadata["namespace"]), text(&metadata["name"]))
}
