//! Durations as Argo Rollouts reads them.

use jiff::{SignedDuration, Timestamp};

/// Seconds, or a duration as Go writes it; cut to whole seconds.
pub(crate) fn parse(text: &str) -> Option<SignedDuration> {
    let seconds = match text.parse::<i64>() {
        Ok(seconds) => seconds,
        Err(_) => parse_units(text)? as i64,
    };
    (seconds >= 0).then(|| SignedDuration::from_secs(seconds))
}

fn parse_units(text: &str) -> Option<f64> {
    const UNITS: [(&str, f64); 7] =
        [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    let (mut rest, mut seconds) = (text, None);
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let (after, unit) = UNITS.iter().find_map(|(name, unit)| Some((tail.strip_prefix(name)?, unit)))?;
        seconds = Some(seconds.unwrap_or(0.0) + number.parse::<f64>().ok()? * unit);
        rest = after;
    }
    seconds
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
    fn durations_are_read_as_go_writes_them() {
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
