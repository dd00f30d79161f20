//! The operators that need the values of all their operands.

use cel::common::ast::operators::{
    ADD, DIVIDE, EQUALS, GREATER, GREATER_EQUALS, IN, LESS, LESS_EQUALS, LOGICAL_NOT, MODULO, MULTIPLY, NEGATE,
    NOT_EQUALS, SUBSTRACT,
};

use super::Value::{Bool, Double, Duration, Int, List, String, Timestamp};
use super::comparison::{are_equal, compare, contains};
use super::value::Order;
use super::{Budget, Outcome, Stop, Value, error};

pub(super) fn apply<'a>(operator: &str, operands: &[Value<'a>], budget: &mut Budget) -> Outcome<'a> {
    Ok(match (operator, operands) {
        (LOGICAL_NOT, [Bool(flag)]) => Bool(!flag),
        (NEGATE, [Int(number)]) => Int(number.checked_neg().ok_or(Stop::Unknown)?),
        (NEGATE, [Double(number)]) => Double(-number),
        (EQUALS, [left, right]) => Bool(are_equal(left, right, budget)?),
        (NOT_EQUALS, [left, right]) => Bool(!are_equal(left, right, budget)?),
        (LESS, [left, right]) => Bool(compare(left, right, budget)?.is_lt()),
        (LESS_EQUALS, [left, right]) => Bool(compare(left, right, budget)?.is_le()),
        (GREATER, [left, right]) => Bool(compare(left, right, budget)?.is_gt()),
        (GREATER_EQUALS, [left, right]) => Bool(compare(left, right, budget)?.is_ge()),
        (IN, [wanted, List(items, _)]) => Bool(contains(items, wanted, budget)?),
        (IN, [String(key), map]) => Bool(map.get(key, budget)?.is_some()),
        (ADD, [String(left), String(right)]) => {
            budget.spend_on_text(left.len() + right.len())?;
            Value::text(&format!("{left}{right}"))
        }
        // A set or a list with keys would be merged with the other.
        (ADD, [List(left, left_order), List(right, right_order)]) if *left_order != Order::Ignored => {
            budget.spend(left.len() + right.len())?;
            let order = if *right_order == Order::Random { Order::Random } else { *left_order };
            List(left.iter().chain(right.iter()).cloned().collect(), order)
        }
        (DIVIDE | MODULO, [Int(_), Int(0)]) => return error("it divides by zero"),
        (_, [left, right]) => arithmetic(operator, left, right).ok_or(Stop::Unknown)?,
        _ => return Err(Stop::Unknown),
    })
}

pub(super) fn arithmetic<'a>(operator: &str, left: &Value, right: &Value) -> Option<Value<'a>> {
    Some(match (operator, left, right) {
        (ADD, Int(left), Int(right)) => Int(left.checked_add(*right)?),
        (SUBSTRACT, Int(left), Int(right)) => Int(left.checked_sub(*right)?),
        (MULTIPLY, Int(left), Int(right)) => Int(left.checked_mul(*right)?),
        (DIVIDE, Int(left), Int(right)) => Int(left.checked_div(*right)?),
        (MODULO, Int(left), Int(right)) => Int(left.checked_rem(*right)?),
        (ADD, Double(left), Double(right)) => Double(left + right),
        (SUBSTRACT, Double(left), Double(right)) => Double(left - right),
        (MULTIPLY, Double(left), Double(right)) => Double(left * right),
        (DIVIDE, Double(left), Double(right)) => Double(left / right),
        (ADD, Duration(left), Duration(right)) => Duration(left.checked_add(*right)?),
        (SUBSTRACT, Duration(left), Duration(right)) => Duration(left.checked_sub(*right)?),
        (ADD, Timestamp(time), Duration(span)) | (ADD, Duration(span), Timestamp(time)) => {
            Timestamp(time + i128::from(*span))
        }
        (SUBSTRACT, Timestamp(time), Duration(span)) => Timestamp(time - i128::from(*span)),
        (SUBSTRACT, Timestamp(left), Timestamp(right)) => Duration((left - right).try_into().ok()?),
        _ => return None,
    })
}
