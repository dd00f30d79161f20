//! Where a short value counts. It may stand in a text by chance, and a mask in a known word would give it away.

use std::ops::Range;

use crate::DISTINCT;

/// Settings that are kept beside secrets, and that any text may have.
const ORDINARY: &str = "admin all amqp any api app apps auth auto bar basic cache core data db debug default dev \
    error false foo git grpc guest host http https info k8s key local log main master mysql name new nil no none null \
    off on one opaque open ops pass path port prod public read redis require root secret server smtp sql ssh ssl stage \
    staging stg svc system tcp test tls token true type udp url user utf8 v1 v2 value warn web write www yes";

const UNITS: [&str; 8] = ["m", "ms", "s", "h", "Ki", "Mi", "Gi", "Ti"];

/// Whether a value is a common word, which does not count as a part of another.
pub fn is_ordinary(value: &[u8]) -> bool {
    value.len() < DISTINCT && ORDINARY.split(' ').any(|word| word.as_bytes().eq_ignore_ascii_case(value))
}

/// Whether a value is a number, perhaps with a unit, as `5432`, `1.5` and `30s` are.
pub(crate) fn is_quantity(value: &[u8]) -> bool {
    let digits = value.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
    let unit = &value[digits..];
    digits > 0 && unit.len() <= 2 && unit.iter().all(u8::is_ascii_alphabetic)
}

/// Whether a value looks like a setting: a word such as `internal` or `ClusterIP`, or a small number.
pub fn is_plain(value: &str) -> bool {
    let value = value.as_bytes();
    (value.len() < 2 * DISTINCT && value.iter().all(u8::is_ascii_alphabetic))
        || (value.len() < DISTINCT && is_quantity(value))
}

/// What is to be masked for a value that stands at `place`. None if it is there by chance.
pub(crate) fn extent(text: &[u8], place: Range<usize>) -> Option<Range<usize>> {
    let (before, value, after) = (&text[..place.start], &text[place.clone()], &text[place.end..]);
    if value.len() >= DISTINCT {
        return Some(place);
    }
    let is_joined = |neighbour: Option<&u8>| neighbour.is_some_and(u8::is_ascii_alphanumeric);
    if (!is_joined(before.last()) || ends_in_a_flag(before)) && !is_joined(after.first()) {
        Some(place)
    } else if is_ordinary(value) {
        None
    } else if is_quantity(value) {
        let is_digit = |neighbour: Option<&u8>| neighbour.is_some_and(u8::is_ascii_digit);
        let goes_on = is_digit(before.last()) || (is_digit(value.last()) && is_digit(after.first()));
        let unit = &after[..after.iter().take(3).take_while(|byte| byte.is_ascii_alphanumeric()).count()];
        let has_unit = !is_joined(before.last()) && UNITS.iter().any(|known| known.as_bytes() == unit);
        (!goes_on && !has_unit).then_some(place)
    } else if value.iter().all(u8::is_ascii_alphabetic) {
        Some(whole_words(text, place))
    } else {
        Some(place)
    }
}

/// Whether the text ends in a flag of one letter, as `mysql -p` does.
fn ends_in_a_flag(text: &[u8]) -> bool {
    match text {
        [before @ .., b'-', letter] => {
            letter.is_ascii_alphabetic() && before.last().is_none_or(|it| !it.is_ascii_alphanumeric() && *it != b'-')
        }
        _ => false,
    }
}

/// `place` with the letters and digits that touch it.
pub(crate) fn whole_words(text: &[u8], place: Range<usize>) -> Range<usize> {
    let before = text[..place.start].iter().rev().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let after = text[place.end..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    place.start - before..place.end + after
}
