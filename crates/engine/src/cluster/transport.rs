//! Sends one request: within the bound on concurrency, with a deadline, and again where that is safe.

use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT, WARNING};
use http::{HeaderMap, Method};
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use windlass_manifest::Node;
use windlass_plan::{Cause, Rejection};

use super::Cluster;

/// The server gives up on a request after 60 s, and its own answer says more than ours.
const DEADLINE: Duration = Duration::from_secs(65);
const ATTEMPTS: u32 = 6;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(crate) fn escape(text: &str) -> impl std::fmt::Display + '_ {
    utf8_percent_encode(text, ESCAPED)
}

pub(crate) struct Call<'a> {
    method: Method,
    url: String,
    accept: &'static str,
    body: Option<(&'static str, &'a Node)>,
    is_dry_run: bool,
}

impl<'a> Call<'a> {
    pub fn get(url: impl Into<String>) -> Self {
        Self { method: Method::GET, url: url.into(), accept: "application/json", body: None, is_dry_run: false }
    }

    pub fn with_body(method: Method, url: String, content_type: &'static str, body: &'a Node) -> Self {
        Self { method, body: Some((content_type, body)), ..Self::get(url) }
    }

    pub fn json(method: Method, url: String, body: &'a Node) -> Self {
        Self::with_body(method, url, "application/json", body)
    }

    pub fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub fn query(mut self, key: &str, value: &str) -> Self {
        let separator = if self.url.contains('?') { '&' } else { '?' };
        self.url += &format!("{separator}{key}={}", escape(value));
        self
    }

    /// Says that the call changes nothing, whatever its method.
    pub fn harmless(self, is_dry_run: bool) -> Self {
        Self { is_dry_run, ..self }
    }

    fn is_write(&self) -> bool {
        self.method != Method::GET && !self.is_dry_run
    }
}

pub(crate) struct Reply {
    pub body: Bytes,
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Rejection> {
        windlass_manifest::from_json(&self.body).map_err(|why| {
            failure(format!("the answer is not the JSON of a Kubernetes API ({:?} error)", why.classify()))
        })
    }
}

impl Cluster {
    pub(crate) async fn fetch<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<T, Rejection> {
        self.send(call).await?.parse()
    }

    pub(crate) async fn send(&self, call: Call<'_>) -> Result<Reply, Rejection> {
        let mut attempt = 1;
        loop {
            let (rejection, retry_after) = match self.attempt(&call).await {
                Ok(reply) => return Ok(reply),
                Err(failed) => failed,
            };
            // A write whose answer was lost may have happened. It is not repeated blindly.
            let may_repeat = match rejection.code {
                429 => true,
                0 | 502 | 504 => !call.is_write() && self.shared.has_answered.load(Ordering::Relaxed),
                _ => retry_after.is_some() && !call.is_write(),
            };
            if !may_repeat || attempt == ATTEMPTS {
                return Err(rejection);
            }
            tokio::time::sleep(retry_after.unwrap_or(Duration::from_millis(100 << attempt))).await;
            attempt += 1;
        }
    }

    async fn attempt(&self, call: &Call<'_>) -> Result<Reply, (Rejection, Option<Duration>)> {
        let _permit = if self.jumps_queue { None } else { self.shared.in_flight.acquire().await.ok() };
        if call.is_write() && self.fence.as_ref().is_some_and(|fence| !fence.is_held()) {
            return Err((failure("this run has lost the app's lock, and writes no more".into()), None));
        }
        let exchange = async {
            let (head, body) = self.open(call).await?.into_parts();
            Ok((head, body.collect_bytes().await.map_err(|why| failure(chain(&why)))?))
        };
        let late = || failure(format!("no answer within {} s", DEADLINE.as_secs()));
        let (head, body) =
            tokio::time::timeout(DEADLINE, exchange).await.unwrap_or_else(|_| Err(late())).map_err(|it| (it, None))?;
        self.shared.has_answered.store(true, Ordering::Relaxed);
        if head.status.is_success() {
            return Ok(Reply { body, warnings: warnings(&head.headers) });
        }
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
        Err((rejection(head.status.as_u16(), &body), seconds.map(|seconds| Duration::from_secs(seconds.min(30)))))
    }

    /// Sends a request, and leaves the body of its answer unread.
    pub(super) async fn open(&self, call: &Call<'_>) -> Result<http::Response<Body>, Rejection> {
        let request = http::Request::builder()
            .method(&call.method)
            .uri(&call.url)
            .header(ACCEPT, call.accept)
            .header(USER_AGENT, concat!("windlass/", env!("CARGO_PKG_VERSION")));
        let request = match call.body {
            Some((content_type, body)) => {
                request.header(CONTENT_TYPE, content_type).body(body.to_json().into_bytes().into())
            }
            None => request.body(Body::empty()),
        };
        let request = request.map_err(|why| failure(why.to_string()))?;
        self.shared.client.send(request).await.map_err(|why| failure(chain(&why)))
    }
}

pub(crate) fn failure(message: String) -> Rejection {
    Rejection { message, ..Rejection::default() }
}

pub(super) fn rejection(code: u16, body: &[u8]) -> Rejection {
    match serde_json::from_slice::<Node>(body) {
        Ok(status) if status.get("message").is_some() => Rejection { code, ..from_status(&status) },
        _ => Rejection { code, ..failure(format!("HTTP {code}: {}", String::from_utf8_lossy(body).trim())) },
    }
}

pub(super) fn from_status(status: &Node) -> Rejection {
    let text = |node: &Node, key| node.str_at(&[key]).unwrap_or_default().to_owned();
    let cause = |it| Cause { reason: text(it, "reason"), field: text(it, "field"), message: text(it, "message") };
    Rejection {
        code: status.i64_at(&["code"]).and_then(|code| code.try_into().ok()).unwrap_or(500),
        reason: text(status, "reason"),
        message: text(status, "message"),
        causes: status.items_at(&["details", "causes"]).iter().map(cause).collect(),
    }
}

/// Each header reads `299 - "text"`.
fn warnings(headers: &HeaderMap) -> Vec<String> {
    let text = |header: &http::HeaderValue| serde_json::from_slice(header.as_bytes().strip_prefix(b"299 - ")?).ok();
    headers.get_all(WARNING).iter().filter_map(text).collect()
}

/// An error and its causes, without those that an outer one repeats.
pub(super) fn chain(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text += &format!(": {cause}");
        }
    }
    text.trim_start_matches("ServiceError: ").into()
}
