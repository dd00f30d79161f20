//! What went wrong with an attempt: the server's refusal, or an error of the libraries below, told apart by its type.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use windlass_manifest::Node;
use windlass_plan::{Cause, Rejection};

use crate::cluster::connect::tls;

/// A failed attempt, with what the policy of retries needs to know beyond the rejection.
#[derive(Clone, Default)]
pub(crate) struct Failure {
    pub rejection: Rejection,
    /// The library's error, if that is why there was no answer.
    pub cause: Option<Arc<dyn Error + Send + Sync>>,
    /// No connection could be opened, so the server has not seen the request.
    pub could_not_connect: bool,
    pub has_timed_out: bool,
    pub retry_after: Option<Duration>,
    /// The refusal comes from a server that may not have finished starting.
    pub may_be_starting: bool,
}

impl From<Rejection> for Failure {
    fn from(rejection: Rejection) -> Self {
        Self { rejection, ..Self::default() }
    }
}

impl Failure {
    pub(super) fn timed_out(deadline: Duration) -> Self {
        let rejection = local_rejection(format!("no answer within {}", humantime::format_duration(deadline)));
        Self { has_timed_out: true, ..rejection.into() }
    }

    pub fn of_library(error: impl Error + Send + Sync + 'static) -> Self {
        let could_not_connect = causes::<hyper_util::client::legacy::Error>(&error).any(|cause| cause.is_connect());
        let was_closed = causes::<io::Error>(&error).any(|cause| cause.kind() == io::ErrorKind::UnexpectedEof);
        // The TLS library tells of a closed connection in four lines, with a link to its manual.
        let message = if was_closed && !could_not_connect {
            "connection closed before the answer was complete".into()
        } else if let Some(refusal) = causes::<rustls::Error>(&error).find_map(tls::explain) {
            refusal
        } else {
            describe_error(&error)
        };
        Self { cause: Some(Arc::new(error)), could_not_connect, ..local_rejection(message).into() }
    }

    /// Whether the server's certificate was missing, or was not trusted.
    pub fn is_bad_certificate(&self) -> bool {
        let Some(error) = self.cause.as_deref() else { return false };
        causes::<rustls::Error>(error)
            .any(|cause| matches!(cause, rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented))
    }
}

/// The errors of type `T` among `error` and its causes.
fn causes<'a, T: Error + 'static>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a T> {
    std::iter::successors(Some(error), |&error| direct_cause(error)).filter_map(|error| error.downcast_ref())
}

/// Returns the error that `error` wraps. The `source` of an I/O error would skip it, and give that error's source.
fn direct_cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(io_error) => Some(io_error.get_ref()?),
        None => error.source(),
    }
}

/// Describes an error and its causes, without those that an outer one repeats.
pub(crate) fn describe_error(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text += &format!(": {cause}");
        }
    }
    text.trim_start_matches("ServiceError: ").into()
}

/// Returns a rejection that does not come from the server, and so has the code 0.
pub(crate) fn local_rejection(message: String) -> Rejection {
    Rejection { message, ..Rejection::default() }
}

/// Reads the answer to a request that has failed. A proxy's answer is no Status object.
pub(crate) fn rejection_of_answer(code: u16, body: &[u8]) -> Rejection {
    let rejection = match serde_json::from_slice::<Node>(body) {
        Ok(status) if status.get("message").is_some() => rejection_of_status(&status),
        _ => local_rejection(format!("HTTP {code}: {}", String::from_utf8_lossy(body).trim())),
    };
    Rejection { code, ..rejection }
}

pub(crate) fn rejection_of_status(status: &Node) -> Rejection {
    let text = |node: &Node, key| node.str_at(&[key]).unwrap_or_default().to_owned();
    let cause = |it| Cause { reason: text(it, "reason"), field: text(it, "field"), message: text(it, "message") };
    Rejection {
        code: status.i64_at(&["code"]).and_then(|code| code.try_into().ok()).unwrap_or(500),
        reason: text(status, "reason"),
        message: text(status, "message"),
        causes: status.items_at(&["details", "causes"]).iter().map(cause).collect(),
        is_repeat: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(inner: io::Error) -> Failure {
        Failure::of_library(kube::Error::Service(Box::new(io::Error::other(inner))))
    }

    #[test]
    fn a_bad_certificate_is_known_by_its_type() {
        let untrusted = rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer);
        assert!(failure(io::Error::new(io::ErrorKind::InvalidData, untrusted)).is_bad_certificate());
        assert!(!failure(io::Error::other("no route to certificate.example")).is_bad_certificate());
    }

    #[test]
    fn a_closed_connection_is_known_by_its_kind() {
        let closed = failure(io::Error::new(io::ErrorKind::UnexpectedEof, "four lines and a link"));
        assert_eq!(closed.rejection.message, "connection closed before the answer was complete");
        assert_eq!(failure(io::Error::other("close_notify")).rejection.message, "close_notify");
    }
}
