//! The functions of Go templates: Go's own, Argo CD's, and the commonly used ones of sprig.
//!
//! Invariant: a function's result depends only on its arguments. So there is no clock and nothing random.

mod builtin;
mod collections;
mod encoding;
mod names;
mod numbers;
mod text;

use std::ops::RangeInclusive;

pub use self::names::normalize;
use crate::limits::{Budget, check_size};
use crate::value::{Entries, Value};

type Outcome<T = Value> = Result<T, String>;

/// A name, how many arguments it takes, and its code.
pub type Function = (&'static str, RangeInclusive<usize>, fn(Arguments) -> Outcome);

/// No upper bound on the number of arguments.
const MANY: usize = usize::MAX;

pub fn find(name: &str) -> Outcome<&'static Function> {
    let tables = [builtin::ALL, text::ALL, collections::ALL, names::ALL, numbers::ALL, encoding::ALL];
    let found = tables.into_iter().flatten().find(|(candidate, ..)| *candidate == name);
    found.ok_or_else(|| format!("the template function `{name}` is not supported"))
}

pub fn call(name: &str, values: &[Value], budget: &Budget) -> Outcome {
    let (_, counts, code) = find(name)?;
    if !counts.contains(&values.len()) {
        return Err(format!("`{name}` cannot take {} arguments", values.len()));
    }
    // These only look into their arguments, so a large map costs them nothing.
    let only_looks = matches!(name, "index" | "get" | "dig" | "hasKey" | "len" | "default" | "empty" | "not");
    if !only_looks {
        values.iter().try_for_each(|value| budget.spend(value.size()?))?;
    }
    let result = code(Arguments { values, budget }).map_err(|why| format!("`{name}`: {why}"))?;
    if !only_looks {
        let size = result.size()?;
        check_size(size)?;
        budget.spend(size)?;
    }
    Ok(result)
}

/// The arguments of one call, read with the types that the function has in Go.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    values: &'a [Value],
    budget: &'a Budget,
}

impl<'a> Arguments<'a> {
    fn any(self, index: usize) -> &'a Value {
        self.values.get(index).unwrap_or(&Value::Nil)
    }

    fn from(self, index: usize) -> &'a [Value] {
        self.values.get(index..).unwrap_or_default()
    }

    fn wrong<T>(self, index: usize, wanted: &str) -> Outcome<T> {
        Err(format!("argument {} must be {wanted}, but is {}", index + 1, self.any(index).type_name()))
    }

    fn text(self, index: usize) -> Outcome<&'a str> {
        if let Value::String(text) = self.any(index) { Ok(text) } else { self.wrong(index, "a string") }
    }

    fn int(self, index: usize) -> Outcome<i64> {
        if let Value::Int(number) = self.any(index) { Ok(*number) } else { self.wrong(index, "an integer") }
    }

    fn count(self, index: usize) -> Outcome<usize> {
        usize::try_from(self.int(index)?).map_err(|_| format!("argument {} must not be negative", index + 1))
    }

    fn flag(self, index: usize) -> Outcome<bool> {
        if let Value::Bool(flag) = self.any(index) { Ok(*flag) } else { self.wrong(index, "true or false") }
    }

    fn list(self, index: usize) -> Outcome<&'a [Value]> {
        if let Value::List(items) = self.any(index) { Ok(items) } else { self.wrong(index, "a list") }
    }

    /// A missing value is an empty map.
    fn map(self, index: usize) -> Outcome<&'a Entries> {
        match self.any(index) {
            Value::Nil => Ok(const { &Entries::new() }),
            value => value.as_map().map_or_else(|| self.wrong(index, "a map"), Ok),
        }
    }
}

/// The items of a list that are not null, as strings. Any other value counts as a list of itself.
fn strings(value: &Value) -> Vec<String> {
    let items = if let Value::List(items) = value { items } else { std::slice::from_ref(value) };
    present(items).collect()
}

fn present(values: &[Value]) -> impl Iterator<Item = String> {
    values.iter().filter(|value| **value != Value::Nil).map(Value::to_string)
}
