//! One request to the API server, and its answer.

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, ETAG, IF_NONE_MATCH, USER_AGENT, WARNING};
use http::{HeaderMap, Method};
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use windlass_manifest::{Node, yaml};
use windlass_merge::json_patch;
use windlass_plan::Rejection;

use super::errors::local_rejection;

pub(crate) const JSON: &str = "application/json";
pub(crate) const JSON_PATCH: &str = "application/json-patch+json";
pub(crate) const SERVER_SIDE_APPLY: &str = "application/apply-patch+yaml";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Escapes one segment of a path, or one value of a query.
pub(crate) fn escape(text: &str) -> impl std::fmt::Display + '_ {
    utf8_percent_encode(text, ESCAPED)
}

/// A request, in a form that can be sent more than once.
pub(crate) struct Call<'a> {
    pub(super) method: Method,
    pub(super) url: String,
    accept: &'static str,
    /// The content type, and the body.
    body: Option<(&'static str, &'a Node)>,
    has_no_effect: bool,
    known_etag: Option<&'a str>,
    /// The call fails once its answer has more bytes than this.
    pub(super) most_bytes: usize,
}

impl<'a> Call<'a> {
    pub fn get(url: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            url: url.into(),
            accept: JSON,
            body: None,
            has_no_effect: false,
            known_etag: None,
            most_bytes: usize::MAX,
        }
    }

    pub fn with_body(method: Method, url: String, content_type: &'static str, body: &'a Node) -> Self {
        Self { method, body: Some((content_type, body)), ..Self::get(url) }
    }

    pub fn json(method: Method, url: String, body: &'a Node) -> Self {
        Self::with_body(method, url, JSON, body)
    }

    pub fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    /// Asks for a rejection with the code 304 if the document still has this ETag.
    pub fn if_none_match(self, known_etag: Option<&'a str>) -> Self {
        Self { known_etag, ..self }
    }

    pub fn at_most(self, most_bytes: usize) -> Self {
        Self { most_bytes, ..self }
    }

    pub fn query(mut self, key: &str, value: &str) -> Self {
        let separator = if self.url.contains('?') { '&' } else { '?' };
        self.url += &format!("{separator}{key}={}", escape(value));
        self
    }

    /// Says that the call changes nothing whatever its method, and so needs no lock.
    pub fn without_effect(self) -> Self {
        Self { has_no_effect: true, ..self }
    }

    pub fn is_deletion(&self) -> bool {
        self.method == Method::DELETE
    }

    pub(super) fn is_write(&self) -> bool {
        self.method != Method::GET && !self.has_no_effect
    }

    pub(super) fn to_request(&self) -> Result<http::Request<Body>, Rejection> {
        let mut builder = http::Request::builder()
            .method(&self.method)
            .uri(&self.url)
            .header(ACCEPT, self.accept)
            .header(USER_AGENT, concat!("windlass/", env!("CARGO_PKG_VERSION")));
        if let Some(etag) = self.known_etag {
            builder = builder.header(IF_NONE_MATCH, etag);
        }
        let request = match self.body {
            Some((JSON_PATCH, patch)) => {
                builder.header(CONTENT_TYPE, JSON_PATCH).body(json_patch::encode(patch).into())
            }
            Some((SERVER_SIDE_APPLY, body)) => {
                builder.header(CONTENT_TYPE, SERVER_SIDE_APPLY).body(yaml::write_as_json(body).into())
            }
            Some((content_type, body)) => {
                builder.header(CONTENT_TYPE, content_type).body(body.to_json().into_bytes().into())
            }
            None => builder.body(Body::empty()),
        };
        // The code 400 says that no second attempt would mend this.
        request.map_err(|why| Rejection { code: 400, ..local_rejection(why.to_string()) })
    }
}

/// The answer to a request that has succeeded.
pub(crate) struct Reply {
    pub body: Bytes,
    pub warnings: Vec<String>,
    pub etag: Option<String>,
}

impl Reply {
    pub(super) fn new(headers: &HeaderMap, body: Bytes) -> Self {
        let etag = headers.get(ETAG).and_then(|etag| etag.to_str().ok()).map(String::from);
        Self { body, warnings: headers.get_all(WARNING).iter().filter_map(warning_text).collect(), etag }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Rejection> {
        windlass_manifest::from_json(&self.body).map_err(|why| {
            local_rejection(format!("the answer is not the JSON of a Kubernetes API ({:?} error)", why.classify()))
        })
    }
}

/// Reads a header of the form `299 - "text"`.
fn warning_text(header: &http::HeaderValue) -> Option<String> {
    serde_json::from_slice(header.as_bytes().strip_prefix(b"299 - ")?).ok()
}
