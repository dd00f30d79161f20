//! Resource quantities, which the server respells: `0.5` as `500m`, `1024Mi` as `1Gi`.

use std::cmp::Ordering;

use windlass_manifest::{Node, Value};

/// `digits × 10^exponent`, without trailing zeros in `digits`.
#[derive(PartialEq)]
pub struct Quantity {
    digits: i128,
    exponent: i64,
    notation: Notation,
}

/// The server keeps this much of a spelling.
#[derive(Clone, Copy, PartialEq)]
enum Notation {
    Decimal,
    Binary,
    Scientific,
}

impl Quantity {
    pub fn is_well_formed(text: &str) -> bool {
        let (number, suffix) = split(text);
        !text.is_empty() && number.matches('.').count() <= 1 && scale(suffix).is_some()
    }

    pub fn is_respelt_as(sent: &Node, live: &Node) -> bool {
        Self::of(sent).is_some_and(|sent| Some(sent) == Self::of(live))
    }

    fn of(node: &Node) -> Option<Self> {
        match &node.value {
            Value::String(text) => Self::parse(text),
            Value::Number(_) => Self::parse(&node.to_json()),
            _ => None,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (number, suffix) = split(text);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let Scale { factor, exponent, mut notation } = scale(suffix)?;
        let mut digits = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(factor)?;
        let mut exponent = exponent - i64::try_from(fraction.len()).ok()?;
        while digits != 0 && digits % 10 == 0 {
            digits /= 10;
            exponent += 1;
        }
        if digits == 0 {
            exponent = 0;
            notation = Notation::Decimal;
        }
        // The server has no binary spelling for a fraction of a byte.
        if notation == Notation::Binary && exponent < 0 {
            notation = Notation::Decimal;
        }
        Some(Self { digits, exponent, notation })
    }
}

/// Orders two quantities by their amounts. It is None if one is malformed, or if they are absurdly far apart.
pub fn compare_quantities(a: &Node, b: &Node) -> Option<Ordering> {
    let (a, b) = (Quantity::of(a)?, Quantity::of(b)?);
    let unit = a.exponent.min(b.exponent);
    let in_units = |it: &Quantity| it.digits.checked_mul(10_i128.checked_pow(u32::try_from(it.exponent - unit).ok()?)?);
    Some(in_units(&a)?.cmp(&in_units(&b)?))
}

fn split(text: &str) -> (&str, &str) {
    let text = text.trim();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    (text.strip_suffix(suffix).unwrap_or(text), suffix)
}

/// What a suffix stands for: `factor × 10^exponent`.
struct Scale {
    factor: i128,
    exponent: i64,
    notation: Notation,
}

fn scale(suffix: &str) -> Option<Scale> {
    let among = |suffixes: &[&str]| suffixes.iter().position(|candidate| *candidate == suffix);
    if let Some(index) = among(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        return Some(Scale { factor: 1, exponent: 3 * index as i64 - 9, notation: Notation::Decimal });
    }
    if let Some(index) = among(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        return Some(Scale { factor: 1024 << (10 * index), exponent: 0, notation: Notation::Binary });
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some(Scale { factor: 1, exponent: exponent.into(), notation: Notation::Scientific })
}
