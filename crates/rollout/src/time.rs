//! Durations as Argo Rollouts reads them.

use jiff::{SignedDuration, Timestamp};
use windlass_formats::parse_go_duration;

/// Seconds, or a duration as Go writes it; cut to whole seconds.
pub(crate) fn parse(text: &str) -> Option<SignedDuration> {
    parse_go_duration(text)?.as_secs().try_into().ok().map(SignedDuration::from_secs)
}

pub(crate) fn after(start: Timestamp, duration: SignedDuration) -> Timestamp {
    start.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// Such as `1h30m`.
pub(crate) fn show(duration: SignedDuration) -> String {
    format!("{:#}", SignedDuration::from_secs(duration.as_secs())).replace(' ', "")
}

#[cfg(test)]
mod tests {
    #[test]
    fn durations_are_cut_to_whole_seconds() {
        for (text, want) in [
            ("30", Some(30)),
            ("1h30m", Some(5400)),
            ("1.5m", Some(90)),
            ("1500ms", Some(1)),
            ("1d", None),
            ("-5", None),
            ("5m3", None),
            ("", None),
        ] {
            assert_eq!(super::parse(text).map(|it| it.as_secs()), want, "{text}");
        }
    }
}
