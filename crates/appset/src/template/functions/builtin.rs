//! Go's own functions, and sprig's for defaults and conditions. `and` and `or` are in the executor.

use std::cmp::Ordering;

use super::{Arguments, Function, MANY, Outcome};
use crate::limits::{STEP, check_size};
use crate::value::Value;

pub const ALL: &[Function] = &[
    ("not", 1..=1, |a| Ok(a.any(0).is_empty().into())),
    ("eq", 2..=MANY, equals_any),
    ("ne", 2..=2, |a| Ok(equals_any(a)?.is_empty().into())),
    ("lt", 2..=2, |a| Ok(order(a)?.is_lt().into())),
    ("le", 2..=2, |a| Ok(order(a)?.is_le().into())),
    ("gt", 2..=2, |a| Ok(order(a)?.is_gt().into())),
    ("ge", 2..=2, |a| Ok(order(a)?.is_ge().into())),
    ("len", 1..=1, length),
    ("index", 1..=MANY, |a| a.from(1).iter().try_fold(a.any(0).clone(), index)),
    ("print", 0..=MANY, |a| Ok(print(a.values).into())),
    ("println", 0..=MANY, |a| Ok((a.values.iter().map(Value::to_string).collect::<Vec<_>>().join(" ") + "\n").into())),
    ("printf", 1..=MANY, printf),
    ("urlquery", 0..=MANY, |a| Ok(gotmpl::url_encode(&print(a.values)).into())),
    ("default", 1..=MANY, |a| Ok(a.any(if a.any(1).is_empty() { 0 } else { 1 }).clone())),
    ("empty", 1..=1, |a| Ok(a.any(0).is_empty().into())),
    ("coalesce", 0..=MANY, |a| Ok(a.values.iter().find(|value| !value.is_empty()).cloned().unwrap_or_default())),
    ("all", 0..=MANY, |a| Ok((!a.values.iter().any(Value::is_empty)).into())),
    ("any", 0..=MANY, |a| Ok((!a.values.iter().all(Value::is_empty)).into())),
    ("ternary", 3..=3, |a| Ok(a.any(if a.flag(2)? { 0 } else { 1 }).clone())),
    ("fail", 1..=1, |a| Err(a.text(0)?.escape_debug().to_string())),
    ("kindOf", 1..=1, |a| Ok(a.any(0).kind().into())),
    ("kindIs", 2..=2, |a| Ok((a.text(0)? == a.any(1).kind()).into())),
    ("deepEqual", 2..=2, |a| Ok((a.any(0) == a.any(1)).into())),
];

fn incomparable(a: &Value, b: &Value) -> String {
    format!("{} cannot be compared with {}", a.type_name(), b.type_name())
}

fn equals_any(a: Arguments) -> Outcome {
    let first = a.any(0);
    for other in a.from(1) {
        let are_comparable = first.kind() == other.kind() && !matches!(first.kind(), "map" | "slice");
        if !are_comparable && *first != Value::Nil && *other != Value::Nil {
            return Err(incomparable(first, other));
        }
        if first == other {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn order(a: Arguments) -> Outcome<Ordering> {
    match (a.any(0), a.any(1)) {
        (Value::Int(left), Value::Int(right)) => Ok(left.cmp(right)),
        (Value::Float(left), Value::Float(right)) => Ok(left.total_cmp(right)),
        (Value::String(left), Value::String(right)) => Ok(left.cmp(right)),
        (left, right) => Err(incomparable(left, right)),
    }
}

fn length(a: Arguments) -> Outcome {
    let length = match a.any(0) {
        Value::String(text) => text.len(),
        Value::List(items) => items.len(),
        Value::Map(map) | Value::StringMap(map) => map.len(),
        _ => return a.wrong(0, "a string, a list or a map"),
    };
    Ok(Value::Int(length as i64))
}

fn index(parent: Value, key: &Value) -> Outcome {
    match (&parent, key) {
        (Value::Map(map), Value::String(key)) => Ok(map.get(key).cloned().unwrap_or_default()),
        (Value::StringMap(map), Value::String(key)) => Ok(map.get(key).cloned().unwrap_or_else(|| "".into())),
        (Value::List(items), Value::Int(index)) => {
            let item = usize::try_from(*index).ok().and_then(|index| items.get(index));
            item.cloned().ok_or_else(|| format!("a list of {} items has no item {index}", items.len()))
        }
        _ => Err(format!("{} cannot be indexed by {}", parent.type_name(), key.type_name())),
    }
}

/// A space goes between two values if neither is a string.
fn print(values: &[Value]) -> String {
    let mut text = String::new();
    let mut follows_string = true;
    for value in values {
        let is_string = matches!(value, Value::String(_));
        if !is_string && !follows_string {
            text.push(' ');
        }
        text += &value.to_string();
        follows_string = is_string;
    }
    text
}

/// Where Go would write a complaint such as `%!d(float64=3)` into the result, this fails.
fn printf(a: Arguments) -> Outcome {
    let mut text = String::new();
    let mut values = a.from(1).iter();
    let mut rest = a.text(0)?;
    while let Some((before, after)) = rest.split_once('%') {
        text += before;
        let (flags, after) = after.split_at(after.find(|c| !"+-# .0123456789".contains(c)).unwrap_or(after.len()));
        let verb = after.chars().next().ok_or("the format ends in `%`")?;
        rest = &after[verb.len_utf8()..];
        if verb == '%' {
            text.push('%');
        } else {
            a.budget.spend(10 * STEP)?;
            text += &format_one(flags, verb, values.next().ok_or("the format needs more arguments")?)?;
        }
        check_size(text.len())?;
    }
    if values.next().is_some() {
        return Err("the format leaves an argument unused".into());
    }
    Ok((text + rest).into())
}

fn format_one(flags: &str, verb: char, value: &Value) -> Outcome<String> {
    let argument = match (verb, value) {
        ('v' | 's', Value::String(_)) | ('v', _) if flags.is_empty() => return Ok(value.to_string()),
        ('v' | 's' | 'q' | 'x' | 'X', Value::String(text)) => gotmpl::Value::String(text.as_str().into()),
        ('v' | 'd' | 'b' | 'o' | 'x' | 'X' | 'c', Value::Int(number)) => gotmpl::Value::Int(*number),
        ('f' | 'e' | 'E' | 'g' | 'G', Value::Float(number)) => gotmpl::Value::Float(*number),
        ('v' | 't', Value::Bool(flag)) => gotmpl::Value::Bool(*flag),
        _ => return Err(format!("`%{flags}{}` cannot print {}", verb.escape_debug(), value.type_name())),
    };
    gotmpl::execute(&format!("{{{{printf \"%{flags}{verb}\" .}}}}"), &argument).map_err(|error| error.to_string())
}
