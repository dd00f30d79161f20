//! Equality and order of values.

use std::cmp::Ordering;
use std::mem::discriminant;

use windlass_manifest::Map;

use super::value::Order;
use super::{Budget, Stop, Value};
use crate::schema::Schema;

pub(super) fn compare(left: &Value, right: &Value, budget: &mut Budget) -> Result<Ordering, Stop> {
    let exact = |number: i64| (number.unsigned_abs() < 1 << 53).then_some(number as f64);
    let ordering = match (left, right) {
        (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(right)),
        (Value::Int(left), Value::Int(right)) | (Value::Duration(left), Value::Duration(right)) => {
            Some(left.cmp(right))
        }
        (Value::Double(left), Value::Double(right)) => left.partial_cmp(right),
        (Value::Int(left), Value::Double(right)) => exact(*left).and_then(|left| left.partial_cmp(right)),
        (Value::Double(left), Value::Int(right)) => exact(*right).and_then(|right| left.partial_cmp(&right)),
        (Value::Timestamp(left), Value::Timestamp(right)) | (Value::Quantity(left), Value::Quantity(right)) => {
            Some(left.cmp(right))
        }
        (Value::String(left), Value::String(right)) => {
            budget.spend_on_text(left.len().min(right.len()))?;
            Some(left.cmp(right))
        }
        (Value::Bytes(left), Value::Bytes(right)) => {
            budget.spend_on_text(left.len().min(right.len()))?;
            Some(left.cmp(right))
        }
        _ => None,
    };
    ordering.ok_or(Stop::Unknown)
}

pub(super) fn are_equal<'a>(left: &Value<'a>, right: &Value<'a>, budget: &mut Budget) -> Result<bool, Stop> {
    budget.spend(1)?;
    match (left, right) {
        (Value::Null, _) | (_, Value::Null) => Ok(discriminant(left) == discriminant(right)),
        // One of these is a field that may be a number or a string.
        (Value::Int(_), Value::String(_)) | (Value::String(_), Value::Int(_)) => Ok(false),
        (Value::Type(left), Value::Type(right)) => Ok(left == right),
        (Value::Optional(Some(left)), Value::Optional(Some(right))) => are_equal(left, right, budget),
        (Value::Optional(left), Value::Optional(right)) => Ok(left.is_none() && right.is_none()),
        (Value::List(left, left_order), Value::List(right, right_order)) => {
            are_lists_equal(left, right, (*left_order, *right_order), budget)
        }
        (Value::Fields(left, schema), Value::Fields(right, other)) if std::ptr::eq(schema.node, other.node) => {
            are_fields_equal(left, right, *schema, budget)
        }
        (Value::Map(_) | Value::Fields(..), Value::Map(_) | Value::Fields(..)) => {
            let keys = left.keys(budget)?;
            if keys.len() != right.keys(budget)?.len() {
                return Ok(false);
            }
            all(keys, |key| match (left.get(&key, budget)?, right.get(&key, budget)?) {
                (Some(left), Some(right)) => are_equal(&left, &right, budget),
                _ => Ok(false),
            })
        }
        _ => compare(left, right, budget).map(Ordering::is_eq),
    }
}

pub(super) fn contains<'a>(items: &[Value<'a>], wanted: &Value<'a>, budget: &mut Budget) -> Result<bool, Stop> {
    all(items, |item| are_equal(wanted, item, budget).map(|is_equal| !is_equal)).map(|lacks_it| !lacks_it)
}

pub(super) fn contains_all<'a>(items: &[Value<'a>], wanted: &[Value<'a>], budget: &mut Budget) -> Result<bool, Stop> {
    all(wanted, |wanted| contains(items, wanted, budget))
}

pub(super) fn all<T>(
    items: impl IntoIterator<Item = T>,
    mut test: impl FnMut(T) -> Result<bool, Stop>,
) -> Result<bool, Stop> {
    for item in items {
        if !test(item)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn are_lists_equal<'a>(
    left: &[Value<'a>],
    right: &[Value<'a>],
    orders: (Order, Order),
    budget: &mut Budget,
) -> Result<bool, Stop> {
    if left.len() != right.len() {
        return Ok(false);
    }
    let is_in_same_order = all(left.iter().zip(right), |(left, right)| are_equal(left, right, budget))?;
    match orders {
        (Order::Fixed, Order::Fixed) => Ok(is_in_same_order),
        (Order::Fixed | Order::Ignored, Order::Fixed | Order::Ignored) if is_in_same_order => Ok(true),
        _ if !contains_all(left, right, budget)? => Ok(false),
        (Order::Ignored, Order::Ignored) if contains_all(right, left, budget)? => Ok(true),
        _ => Err(Stop::Unknown),
    }
}

fn are_fields_equal<'a>(left: &'a Map, right: &'a Map, schema: Schema<'a>, budget: &mut Budget) -> Result<bool, Stop> {
    budget.spend(left.len() + right.len())?;
    // The server compares a resource's metadata too, and only it knows all of that.
    let has_null = left.iter().chain(right.iter()).any(|(_, value)| value.is_null());
    if schema.is_resource() || (has_null && left != right) {
        return Err(Stop::Unknown);
    }
    if !left.keys().eq(right.keys()) {
        return Ok(false);
    }
    all(left.iter().zip(right.iter()), |((name, left), (_, right))| match schema.field(name) {
        _ if left == right => Ok(true),
        Some(field) => are_equal(&Value::read(left, field, budget)?, &Value::read(right, field, budget)?, budget),
        None => Err(Stop::Unknown),
    })
}
