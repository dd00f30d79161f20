//! Dates, times and durations as the server reads them. Both of the latter are counted in nanoseconds.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::Date;
use regex::Regex;

use crate::{is_match, verdict};

const SECOND: i128 = 1_000_000_000;

/// Each unit's short names, how its long names begin, and its length.
const UNITS: [(&[&str], &str, i128); 8] = [
    (&["ns"], "nano", 1),
    (&["us", "µs", "μs"], "micro", 1000),
    (&["ms"], "milli", 1_000_000),
    (&["s"], "sec", SECOND),
    (&["m"], "min", 60 * SECOND),
    (&["h", "hr"], "hour", 3600 * SECOND),
    (&["d"], "day", 86_400 * SECOND),
    (&["w", "wk"], "week", 7 * 86_400 * SECOND),
];

/// One number of a duration, with its fraction and its unit.
static TERM: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"([0-9]*)\.?([0-9]*)\s*([A-Za-zµμ]+)").ok());

pub(crate) fn is_date(text: &str) -> bool {
    is_match!(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$", text) && text.parse::<Date>().is_ok()
}

pub(crate) fn is_date_time(text: &str) -> Option<bool> {
    let lower = text.to_ascii_lowercase();
    let may_be_one = lower.split_once('t').is_some_and(|(date, time)| {
        is_date(date) && is_match!(r"^([01][0-9]|2[0-3])(:[0-5][0-9]){2}(.[0-9]+)?(z|[+-][0-9]{2}:[0-9]{2})", time)
    });
    verdict(may_be_one && timestamp(text).is_some(), !may_be_one)
}

/// A time in the plain form of RFC 3339.
pub(crate) fn timestamp(text: &str) -> Option<i128> {
    let is_plain = is_match!(r"^[0-9-]{10}T[0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$", text);
    text.parse::<Timestamp>().ok().filter(|_| is_plain).map(Timestamp::as_nanosecond)
}

/// Whether Go reads the text as a duration, such as `1h30m` or `-0.5s`.
pub(crate) fn is_go_duration(text: &str) -> bool {
    is_match!(r"^[-+]?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$", text)
}

/// Whether the text has the format `duration`, which also takes the likes of `3 days`.
pub(crate) fn is_duration(text: &str) -> Option<bool> {
    let mut terms = TERM.as_ref()?.captures_iter(text).map(|term| term.extract().1);
    // Some servers pass over whatever stands around a number with a unit.
    let has_term = terms.any(|[whole, fraction, name]| whole.len() + fraction.len() > 0 && unit(name).is_some());
    verdict(duration(text).is_some(), !has_term && !is_go_duration(text))
}

/// The length of a text of the format `duration`.
pub(crate) fn duration(text: &str) -> Option<i64> {
    if !is_go_duration(text) && !is_match!(r"^([0-9]+ ?[a-z]+ ?)+$", text) {
        return None;
    }
    let mut sum = 0i128;
    for term in TERM.as_ref()?.captures_iter(text) {
        let [whole, fraction, name] = term.extract().1;
        let scaled = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(unit(name)?)?;
        let scale = 10i128.checked_pow(fraction.len().try_into().ok()?)?;
        if scaled % scale != 0 {
            return None;
        }
        sum = sum.checked_add(scaled / scale)?;
    }
    i64::try_from(if text.starts_with('-') { -sum } else { sum }).ok()
}

fn unit(name: &str) -> Option<i128> {
    let name = name.to_ascii_lowercase();
    UNITS.iter().find(|(short, long, _)| short.contains(&name.as_str()) || name.starts_with(long)).map(|unit| unit.2)
}
