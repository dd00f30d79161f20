//! Sprig's functions for numbers. What is no number counts as 0.

use super::{Arguments, Function, MANY, Outcome};
use crate::limits::{STEP, check_size};
use crate::value::Value;

pub const ALL: &[Function] = &[
    ("int", 1..=1, |a| Ok(to_int(a.any(0)).into())),
    ("int64", 1..=1, |a| Ok(to_int(a.any(0)).into())),
    ("atoi", 1..=1, |a| Ok(Value::Int(a.text(0)?.parse().unwrap_or(0)))),
    ("float64", 1..=1, |a| Ok(Value::Float(to_float(a.any(0))))),
    ("floor", 1..=1, |a| Ok(Value::Float(to_float(a.any(0)).floor()))),
    ("ceil", 1..=1, |a| Ok(Value::Float(to_float(a.any(0)).ceil()))),
    ("add", 0..=MANY, |a| fold(a, i64::checked_add)),
    ("add1", 1..=1, |a| Ok(to_int(a.any(0)).wrapping_add(1).into())),
    ("sub", 2..=2, |a| fold(a, i64::checked_sub)),
    ("mul", 1..=MANY, |a| fold(a, i64::checked_mul)),
    ("div", 2..=2, |a| fold(a, i64::checked_div)),
    ("mod", 2..=2, |a| fold(a, i64::checked_rem)),
    ("max", 1..=MANY, |a| fold(a, |left, right| Some(left.max(right)))),
    ("min", 1..=MANY, |a| fold(a, |left, right| Some(left.min(right)))),
    ("until", 1..=1, until),
];

pub fn to_int(value: &Value) -> i64 {
    match value {
        Value::Int(number) => *number,
        Value::Float(number) => *number as i64,
        Value::Bool(flag) => i64::from(*flag),
        Value::String(text) => parse_int(text).unwrap_or(0),
        _ => 0,
    }
}

/// A prefix gives the base, so `010` is 8. A fraction may be only zeros.
fn parse_int(text: &str) -> Option<i64> {
    let whole = match text.split_once('.') {
        Some((whole, fraction)) if !fraction.is_empty() && fraction.bytes().all(|digit| digit == b'0') => whole,
        _ => text,
    };
    let (sign, digits) = whole.strip_prefix('-').map_or((1, whole), |digits| (-1, digits));
    let bases = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8), ("", 10)];
    let (digits, base) = bases.into_iter().find_map(|(prefix, base)| Some((digits.strip_prefix(prefix)?, base)))?;
    i64::from_str_radix(digits, base).ok()?.checked_mul(sign)
}

fn to_float(value: &Value) -> f64 {
    match value {
        Value::Float(number) => *number,
        Value::String(text) => text.parse().unwrap_or(0.0),
        other => to_int(other) as f64,
    }
}

fn fold(a: Arguments, step: fn(i64, i64) -> Option<i64>) -> Outcome {
    let result = a.from(1).iter().map(to_int).try_fold(to_int(a.any(0)), step);
    result.map(Value::Int).ok_or_else(|| "the result is too large, or a division by zero".into())
}

fn until(a: Arguments) -> Outcome {
    let end = a.int(0)?;
    check_size((end.unsigned_abs() as usize).saturating_mul(STEP / 4))?;
    Ok((0..end.abs()).map(|index| index * end.signum()).collect())
}
