//! The grammar of durations, for flags and files alike.
//!
//! A duration is a whole number of seconds, or a series of terms that are added up. A term is a number, which may have
//! a fraction, and a unit.

use std::time::Duration;

/// Completes "it must be ...".
pub(crate) const WANTED: &str = "a number of seconds, or a duration such as 30s, 5m or 1h30m";

const SECOND: u128 = 1_000_000_000;
const DAY: u128 = 86_400 * SECOND;
/// A year has 365.25 days.
const YEAR: u128 = 31_557_600 * SECOND;

/// The length of each unit in nanoseconds, and its names.
const UNITS: [(u128, &[&str]); 10] = [
    (1, &["ns", "nsec", "nanos"]),
    (1_000, &["us", "µs", "usec"]),
    (1_000_000, &["ms", "msec", "millis"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (60 * SECOND, &["m", "min", "mins", "minute", "minutes"]),
    (3600 * SECOND, &["h", "hr", "hrs", "hour", "hours"]),
    (DAY, &["d", "day", "days"]),
    (7 * DAY, &["w", "wk", "wks", "week", "weeks"]),
    // A month has 30.44 days.
    (2_630_016 * SECOND, &["M", "month", "months"]),
    (YEAR, &["y", "yr", "yrs", "year", "years"]),
];

/// The names of units that Go knows.
const GO_UNITS: [&str; 7] = ["ns", "us", "µs", "ms", "s", "m", "h"];

/// A longer duration is cut to this one, so that adding it to a clock cannot overflow.
const LONGEST: u128 = 1000 * YEAR;

/// Later digits of a fraction stand for less than a nanosecond, even of a year.
const MOST_FRACTION_DIGITS: usize = 18;

/// Reads a duration such as `90`, `1d`, `1h30m`, `1.5h` or `2 min 30 s`. The error says what to write instead.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    parse(text).ok_or_else(|| format!("it must be {WANTED}"))
}

/// Reads the part of the grammar that Argo Rollouts takes: seconds, or terms with Go's units and without spaces.
pub fn parse_go_duration(text: &str) -> Option<Duration> {
    let mut units = text.split(|c: char| c.is_ascii_digit() || matches!(c, '.' | '+')).filter(|it| !it.is_empty());
    if units.all(|unit| GO_UNITS.contains(&unit)) { parse(text) } else { None }
}

/// The grammar as a regular expression, for the JSON Schemas.
pub(crate) fn pattern() -> String {
    let units = UNITS.map(|(_, names)| names.join("|")).join("|");
    format!(r"^([+]?[0-9]+|\s*(([0-9][0-9\s]*([.][0-9\s]*)?|[.]\s*[0-9][0-9\s]*)({units})\s*)+)$")
}

fn parse(text: &str) -> Option<Duration> {
    let nanoseconds = match text.parse::<u64>() {
        Ok(seconds) => u128::from(seconds) * SECOND,
        Err(_) => sum_of_terms(text.trim())?,
    };
    Some(Duration::from_nanos_u128(nanoseconds.min(LONGEST)))
}

/// Adds up one or more terms, in nanoseconds.
fn sum_of_terms(mut text: &str) -> Option<u128> {
    let mut sum: u128 = 0;
    loop {
        let (number, rest) = text.split_at(text.find(char::is_alphabetic)?);
        let (name, rest) = rest.split_at(rest.find(|c: char| !c.is_alphabetic()).unwrap_or(rest.len()));
        let (unit, _) = UNITS.iter().find(|(_, names)| names.contains(&name))?;
        sum = sum.saturating_add(multiply(number, *unit)?);
        if rest.is_empty() {
            return Some(sum);
        }
        text = rest;
    }
}

/// Multiplies a decimal number by a unit, without the rounding errors of floats. Spaces in the number are ignored.
fn multiply(number: &str, unit: u128) -> Option<u128> {
    let number = number.replace(char::is_whitespace, "");
    let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
    let has_digits = !whole.is_empty() || !fraction.is_empty();
    if !has_digits || !whole.chars().chain(fraction.chars()).all(|c| c.is_ascii_digit()) {
        return None;
    }
    let fraction = &fraction[..fraction.len().min(MOST_FRACTION_DIGITS)];
    let denominator = 10_u128.pow(fraction.len() as u32);
    let of_fraction = (value_of(fraction) * unit + denominator / 2) / denominator;
    Some(value_of(whole).saturating_mul(unit).saturating_add(of_fraction))
}

fn value_of(digits: &str) -> u128 {
    digits.bytes().fold(0, |value: u128, digit| value.saturating_mul(10).saturating_add(u128::from(digit - b'0')))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Parses a text, and checks that the schema's pattern agrees.
    fn milliseconds(text: &str) -> Option<u128> {
        let parsed = parse_duration(text).ok();
        assert_eq!(regex::Regex::new(&pattern()).unwrap().is_match(text), parsed.is_some(), "{text}");
        parsed.map(|it| it.as_millis())
    }

    #[test]
    fn seconds_and_terms_are_read() {
        for (text, want, is_go) in [
            ("0", 0, true),
            ("90", 90_000, true),
            ("+90", 90_000, true),
            ("1h30m", 5_400_000, true),
            ("1.5h", 5_400_000, true),
            ("1.5h30m", 7_200_000, true),
            ("30s1m", 90_000, true),
            (".5m", 30_000, true),
            ("1.m.5s", 60_500, true),
            ("1500ms", 1500, true),
            ("2000µs", 2, true),
            ("0.0001h", 360, true),
            ("0.33333333333333333333333333333333333333333h", 1_200_000, true),
            ("1d", 86_400_000, false),
            ("1M", 2_630_016_000, false),
            ("1h 30m", 5_400_000, false),
            (" 2 min 30 s ", 150_000, false),
            ("18446744073709551615s 1000ms", LONGEST / 1_000_000, false),
            ("9999999999999999999999999999999999999999999y1y", LONGEST / 1_000_000, false),
        ] {
            assert_eq!(milliseconds(text), Some(want), "{text}");
            assert_eq!(parse_go_duration(text).is_some(), is_go, "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused_with_an_example() {
        for text in ["", " ", "-5", "-5s", "+5s", "1.5", "5m3", "s", ".s", "1..5s", "1m s", "1H", "1e3s", "٣s", "1h,2m"]
        {
            assert_eq!(milliseconds(text), None, "{text}");
            assert_eq!(parse_go_duration(text), None, "{text}");
            assert!(parse_duration(text).unwrap_err().contains("such as 30s"), "{text}");
        }
    }

    #[test]
    fn every_unit_means_what_it_does_to_humantime() {
        for name in UNITS.iter().flat_map(|(_, names)| *names) {
            for text in [format!("3{name}"), format!("1 2 {name} 1s")] {
                assert_eq!(parse_duration(&text).unwrap(), humantime::parse_duration(&text).unwrap(), "{text}");
            }
        }
    }
}
