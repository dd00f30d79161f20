//! The functions of CEL and of Kubernetes, apart from those of strings. A method's receiver is its first operand.

use std::net::IpAddr;

use cel::common::ast::operators::ADD;

use super::Value::{Bool, Bytes, Double, Duration, Int, List, Optional, Quantity, String, Timestamp, Type};
use super::comparison::{all, are_equal, compare, contains, contains_all};
use super::value::Order;
use super::{Budget, Outcome, Stop, Value, error, operators, quantity, strings};
use crate::pattern::Patterns;
use crate::{formats, is_match, time, verdict};

pub(super) fn call<'a>(
    name: &str,
    operands: &[Value<'a>],
    patterns: &mut Patterns,
    budget: &mut Budget,
) -> Outcome<'a> {
    if !name.starts_with(char::is_alphabetic) {
        return operators::apply(name, operands, budget);
    }
    for operand in operands {
        if let String(text) = operand {
            budget.spend_on_text(text.len())?;
        }
    }
    let known = |value: Option<Value<'a>>| value.ok_or(Stop::Unknown);
    Ok(match (name, operands) {
        ("dyn", [value]) | ("int", [value @ Int(_)]) | ("double", [value @ Double(_)]) => value.clone(),
        ("string", [value @ String(_)]) | ("duration", [value @ Duration(_)]) => value.clone(),
        ("timestamp", [value @ Timestamp(_)]) => value.clone(),
        ("type", [value]) => known(type_of(value).map(Type))?,
        ("string", [Int(number)]) => Value::text(&number.to_string()),
        ("string", [Bool(flag)]) => Value::text(&flag.to_string()),
        ("int", [Double(number)]) if number.abs() < 1e18 => Int(*number as i64),
        ("int", [String(text)]) => Int(text.parse().or_else(|_| error("it meets a text that is no whole number"))?),
        ("double", [Int(number)]) => Double(*number as f64),
        ("double", [String(text)]) if is_match!(r"^-?[0-9]{1,18}(\.[0-9]+)?$", text) => {
            known(text.parse().ok().map(Double))?
        }
        ("duration", [String(text)]) if time::is_go_duration(text) => known(time::duration(text).map(Duration))?,
        ("duration", [String(_)]) => return error("it meets a text that is no duration"),
        ("timestamp", [String(text)]) => known(time::timestamp(text).map(Timestamp))?,
        ("getHours", [Duration(span)]) => Int(span / 3_600_000_000_000),
        ("getMinutes", [Duration(span)]) => Int(span / 60_000_000_000),
        ("getSeconds", [Duration(span)]) => Int(span / 1_000_000_000),

        ("size", [String(text)]) => Value::count(text.chars().count()),
        ("size", [Bytes(bytes)]) => Value::count(bytes.len()),
        ("size", [List(items, _)]) => Value::count(items.len()),
        ("size", [map]) => Value::count(map.keys(budget)?.len()),

        ("optional.none", []) => Optional(None),
        ("optional.of", [value]) => value.clone().some(),
        ("hasValue", [Optional(value)]) => Bool(value.is_some()),
        ("value", [Optional(Some(value))]) => Value::clone(value),
        ("value", [Optional(None)]) => return error("it reads an optional value that is not there"),

        ("isURL", [String(text)]) => known(formats::is_uri(text).map(Bool))?,
        ("isIP", [String(text)]) => known(is_address(text, text.parse::<IpAddr>().is_ok()))?,
        ("isCIDR", [String(text)]) => known(is_address(text, formats::is_cidr(text)))?,
        ("isQuantity", [String(text)]) => known(quantity::is_one(text).map(Bool))?,
        ("quantity", [String(text)]) if quantity::is_one(text) == Some(false) => {
            return error("it meets a text that is no quantity");
        }
        ("quantity", [String(text)]) => known(quantity::parse(text).map(Quantity))?,
        ("compareTo", [Quantity(left), Quantity(right)]) => Int(left.cmp(right) as i64),
        ("isLessThan", [Quantity(left), Quantity(right)]) => Bool(left < right),
        ("isGreaterThan", [Quantity(left), Quantity(right)]) => Bool(left > right),

        (_, [List(items, order), rest @ ..]) => of_list(name, items, *order, rest, budget)?,
        (_, [String(text), rest @ ..]) => strings::call(name, text, rest, patterns, budget)?,
        _ => return Err(Stop::Unknown),
    })
}

fn type_of(value: &Value) -> Option<&'static str> {
    Some(match value {
        Value::Null => "null_type",
        Bool(_) => "bool",
        Int(_) => "int",
        Double(_) => "double",
        String(_) => "string",
        Bytes(_) => "bytes",
        List(..) => "list",
        _ => return None,
    })
}

/// Kubernetes has rules of its own for an IPv4 address within an IPv6 one.
fn is_address<'a>(text: &str, parses: bool) -> Option<Value<'a>> {
    verdict(parses && !text.to_ascii_lowercase().contains("ffff:"), !parses).map(Bool)
}

fn of_list<'a>(name: &str, items: &[Value<'a>], order: Order, rest: &[Value<'a>], budget: &mut Budget) -> Outcome<'a> {
    budget.spend(items.len())?;
    Ok(match (name, rest) {
        ("sets.contains", [List(other, _)]) => Bool(contains_all(items, other, budget)?),
        ("sets.equivalent", [List(other, _)]) => {
            Bool(contains_all(items, other, budget)? && contains_all(other, items, budget)?)
        }
        ("sets.intersects", [List(other, _)]) => {
            Bool(!all(other.iter(), |item| contains(items, item, budget).map(|has_it| !has_it))?)
        }
        ("min" | "max", []) => {
            let Some(mut best) = items.first() else { return error("it asks for the least or most of no items") };
            for item in items {
                if compare(item, best, budget)?.is_lt() == (name == "min") {
                    best = item;
                }
            }
            best.clone()
        }
        _ if order == Order::Random => return Err(Stop::Unknown),
        ("sum", []) => {
            let Some((first, others)) = items.split_first() else { return Ok(Int(0)) };
            let sum = others.iter().try_fold(first.clone(), |sum, item| operators::arithmetic(ADD, &sum, item));
            sum.ok_or(Stop::Unknown)?
        }
        ("isSorted", []) => {
            let pairs = items.iter().zip(items.iter().skip(1));
            Bool(all(pairs, |(left, right)| Ok(compare(left, right, budget)?.is_le()))?)
        }
        ("indexOf" | "lastIndexOf", [wanted]) => {
            let mut found = Int(-1);
            for (index, item) in items.iter().enumerate() {
                if are_equal(item, wanted, budget)? && (name == "lastIndexOf" || matches!(found, Int(-1))) {
                    found = Value::count(index);
                }
            }
            found
        }
        ("join", []) => strings::join(items, "", budget)?,
        ("join", [String(separator)]) => strings::join(items, separator, budget)?,
        _ => return Err(Stop::Unknown),
    })
}
