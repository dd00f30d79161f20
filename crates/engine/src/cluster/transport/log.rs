//! The log of requests and retries, through `tracing`.
//!
//! Invariant: it holds no body, header, query or credential, and no secret value that the mask knows.

use std::time::Duration;

use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use tokio::time::Instant;
use windlass_plan::NameMask;

use super::{Call, Failure};

/// One attempt at a request. It is logged when it is dropped, so that one that timed out or was cancelled is too.
pub(crate) struct LoggedAttempt<'a> {
    method: &'a Method,
    url: &'a str,
    mask: &'a NameMask,
    began: Instant,
    /// The HTTP status, or 0 while there is no answer.
    status: u16,
}

impl<'a> LoggedAttempt<'a> {
    pub fn begin(method: &'a Method, url: &'a str, mask: &'a NameMask) -> Self {
        Self { method, url, mask, began: Instant::now(), status: 0 }
    }

    pub fn answered(&mut self, status: StatusCode) {
        self.status = status.as_u16();
    }
}

impl Drop for LoggedAttempt<'_> {
    fn drop(&mut self) {
        tracing::debug!(
            target: "windlass::request",
            verb = %self.method,
            path = %masked_path(self.url, self.mask),
            status = self.status,
            ms = millis(self.began.elapsed()),
        );
    }
}

/// Says that `call` has failed `failures` times, and is sent again after `pause`.
pub(super) fn log_retry(call: &Call, mask: &NameMask, failure: &Failure, failures: u32, pause: Duration) {
    tracing::warn!(
        target: "windlass::retry",
        request = %format!("{} {}", call.method, masked_path(&call.url, mask)),
        reason = %mask.text(&failure.reason()),
        attempt = failures + 1,
        pause_ms = millis(pause),
    );
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Returns the path of `url` without its query. The mask is given the decoded path, since escaping could hide a secret
/// value from it.
fn masked_path(url: &str, mask: &NameMask) -> String {
    let path = url.split_once('?').map_or(url, |(path, _)| path);
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let masked = mask.text(&decoded);
    if masked == decoded { path.to_owned() } else { masked }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_logged_without_its_query_and_without_secret_values() {
        let mask = NameMask::default();
        mask.learn(["hunter2".to_owned(), "a:b@c".to_owned()]);
        for (url, want) in [
            ("/api/v1/secrets?fieldSelector=metadata.name%3Dother", "/api/v1/secrets"),
            ("/api/v1/configmaps/db-hunter2?dryRun=All", "/api/v1/configmaps/db-***"),
            ("/clusterroles/for-a%3Ab%40c", "/clusterroles/for-***"),
            ("/clusterroles/system%3Anode", "/clusterroles/system%3Anode"),
        ] {
            assert_eq!(masked_path(url, &mask), want);
        }
    }
}
