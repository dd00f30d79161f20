//! Quantities such as `500m` and `2Gi`, counted in billionths.

use crate::verdict;

const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 5] = ["Ki", "Mi", "Gi", "Ti", "Pi"];

pub(super) fn is_one(text: &str) -> Option<bool> {
    verdict(parse(text).is_some(), text.is_empty() || text.contains(|c| !"0123456789.+-eEinumkKMGTP".contains(c)))
}

/// Reads a quantity in the usual form, which the server neither rounds nor caps.
pub(super) fn parse(text: &str) -> Option<i128> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let suffix = &text[number.len()..];
    let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|place| place as u32);
    let unit = match place(&BINARY_SUFFIXES) {
        Some(place) => 1024i128.pow(place + 1) * 1_000_000_000,
        None => 1000i128.pow(place(&DECIMAL_SUFFIXES)?),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if !whole.ends_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let scaled = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(unit)?;
    let scale = 10i128.checked_pow(fraction.len().try_into().ok()?)?;
    let billionths = scaled / scale;
    (scaled % scale == 0 && billionths.unsigned_abs() < 10u128.pow(27)).then_some(billionths)
}
