//! Which failed requests are sent again, how soon, and for how long.
//!
//! Invariant: every write can be repeated. It is a create that conflicts with itself, an apply, a patch that guards
//! itself, or carries a UID or a resourceVersion.

use std::time::Duration;

use http::StatusCode;
use windlass_fetch::BackOff;

use super::Failure;

/// How long a request may go unanswered. Later attempts get longer, for the sake of slow webhooks and thin links.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const BACK_OFF: BackOff = BackOff { first: Duration::from_millis(200), longest: Duration::from_secs(3) };

/// How long a server that is overloaded or away is waited for.
pub(super) fn outage_budget(request_timeout: Duration) -> Duration {
    request_timeout * 3
}

/// Returns a random number from 0 to 1.
pub(super) fn jitter() -> f64 {
    f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX)
}

impl Failure {
    /// Whether the server is away or overloaded, whatever it is asked.
    pub(super) fn is_outage(&self) -> bool {
        let code = self.rejection.code;
        matches!(code, 0 | 429 | 502 | 504) || (code >= 500 && self.retry_after.is_some())
    }

    /// Whether the server is there, but gets more requests than it can take.
    pub(super) fn is_push_back(&self) -> bool {
        self.has_timed_out || (self.is_outage() && self.rejection.code != 0)
    }

    /// Whether the server may have carried the request out all the same.
    pub(super) fn may_have_happened(&self) -> bool {
        self.rejection.code == 0 || self.rejection.code >= 500
    }

    /// How many attempts this failure is worth, if there is time. A cluster that has never answered is more likely
    /// the wrong one than a troubled one.
    pub(super) fn attempts(&self, has_answered: bool) -> u32 {
        match self.rejection.code {
            0 if !has_answered && self.could_not_connect => 1,
            0 if !has_answered && self.has_timed_out => 2,
            0 if !has_answered => 3,
            _ if self.is_outage() || self.may_be_starting => 30,
            // The refusal makes the client fetch its credential again.
            401 if has_answered => 4,
            // A manifest that does not fit its schema, and a webhook that is down, have this code too.
            500 if self.rejection.is_permanent_server_error() => 1,
            500 | 503 => 5,
            _ => 1,
        }
    }

    /// The pause before the next attempt. `jitter`, from 0 to 1, spreads the requests that failed together.
    pub(super) fn pause(&self, failures: u32, jitter: f64) -> Duration {
        let back_off = BACK_OFF.after(failures);
        self.retry_after.unwrap_or_default().max(back_off / 2) + back_off.mul_f64(jitter / 2.0)
    }

    /// Says why the attempt has failed, in none of the server's words, which may quote a secret.
    pub(super) fn reason(&self) -> String {
        let code = self.rejection.code;
        if code == 0 {
            return self.rejection.message.clone();
        }
        match StatusCode::from_u16(code) {
            Ok(status) => format!("HTTP {status}"),
            Err(_) => format!("HTTP {code}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use windlass_plan::Rejection;

    use super::*;

    #[test]
    fn only_what_may_pass_is_tried_again() {
        for (code, message, has_answered, attempts) in [
            (0, "connection reset", false, 3),
            (401, "Unauthorized", false, 1),
            (401, "Unauthorized", true, 4),
            (403, "forbidden", true, 1),
            (409, "conflict", true, 1),
            (429, "too many requests", false, 30),
            (500, "etcdserver: leader changed", true, 5),
            (500, "failed to create typed patch object", true, 1),
            (500, "failed calling webhook", true, 1),
            (503, "service unavailable", true, 5),
        ] {
            let failure = Failure::from(Rejection { code, message: message.into(), ..Rejection::default() });
            assert_eq!(failure.attempts(has_answered), attempts, "{code} {message}");
        }
    }

    #[test]
    fn a_refused_connection_is_tried_again_only_if_the_server_has_ever_answered() {
        let refused = Failure { could_not_connect: true, ..Failure::default() };
        assert_eq!(refused.attempts(false), 1);
        assert_eq!(refused.attempts(true), 30);
    }

    #[test]
    fn pauses_grow_to_a_bound_and_never_undercut_the_servers_wish() {
        let failure = Failure::default();
        assert!(failure.pause(1, 1.0) < failure.pause(3, 0.0));
        assert_eq!(failure.pause(u32::MAX, 1.0), BACK_OFF.longest);
        let asked = Duration::from_secs(7);
        assert_eq!(Failure { retry_after: Some(asked), ..failure }.pause(1, 0.0), asked);
    }
}
