//! Writes trees in block style.

use std::fmt::Write;

use super::write_string::{self, Placement};
use super::{key_order, resolve};
use crate::{Map, Node, Number, Value};

/// A longer key is written after a `?`.
const MAX_SIMPLE_KEY: usize = 128;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// What a key holds starts in the next column that is a multiple of this.
    step: usize,
    indents_lists: bool,
    folds: bool,
}

impl Layout {
    pub const KUSTOMIZE: Self = Self { step: 2, indents_lists: false, folds: true };
    pub const WIDE: Self = Self { step: 4, indents_lists: true, folds: false };

    pub fn document(self, node: &Node, out: &mut String) {
        self.compact(node, 0, out);
    }

    /// Writes a node that starts in column `indent`, where the line now stands, and ends the line.
    fn compact(self, node: &Node, indent: usize, out: &mut String) {
        match &node.value {
            Value::Map(entries) if !entries.is_empty() => self.map(entries, indent, out),
            Value::List(items) if !items.is_empty() => self.list(items, indent, out),
            value => leaf(value, self.after_indicator(indent), out),
        }
    }

    fn after_indicator(self, column: usize) -> Placement {
        Placement { column, indent: column.max(2), step: 2, folds: self.folds }
    }

    fn list(self, items: &[Node], indent: usize, out: &mut String) {
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                write_string::pad(indent, out);
            }
            out.push_str("- ");
            self.compact(item, indent + 2, out);
        }
    }

    fn map(self, map: &Map, indent: usize, out: &mut String) {
        if map.keys().is_sorted_by(|a, b| key_order::precedes(a, b)) {
            self.entries(map.iter(), indent, out);
        } else {
            let mut entries: Vec<_> = map.iter().collect();
            key_order::sort(&mut entries);
            self.entries(entries.into_iter(), indent, out);
        }
    }

    fn entries<'a>(self, entries: impl Iterator<Item = (&'a crate::Text, &'a Node)>, indent: usize, out: &mut String) {
        for (index, (key, value)) in entries.enumerate() {
            if index > 0 {
                write_string::pad(indent, out);
            }
            self.entry(key, value, indent, out);
        }
    }

    fn entry(self, key: &str, value: &Node, indent: usize, out: &mut String) {
        let start = out.len();
        if key.len() > MAX_SIMPLE_KEY || !write_string::simple_key(key, out) {
            out.push_str("? ");
            write_string::value(key, self.after_indicator(indent + 2), out);
            write_string::pad(indent, out);
            out.push_str(": ");
            return self.compact(value, indent + 2, out);
        }
        // The step is a power of two.
        let inner = (indent + self.step) & !(self.step - 1);
        match &value.value {
            Value::Map(entries) if !entries.is_empty() => {
                out.push_str(":\n");
                write_string::pad(inner, out);
                self.map(entries, inner, out);
            }
            Value::List(items) if !items.is_empty() => {
                let column = if self.indents_lists { inner } else { indent };
                out.push_str(":\n");
                write_string::pad(column, out);
                self.list(items, column, out);
            }
            value => {
                out.push_str(": ");
                let width = if key.is_ascii() { out.len() - start } else { out[start..].chars().count() };
                leaf(
                    value,
                    Placement { column: indent + width, indent: inner, step: inner - indent, folds: self.folds },
                    out,
                );
            }
        }
    }
}

fn leaf(value: &Value, placement: Placement, out: &mut String) {
    match value {
        Value::String(text) => return write_string::value(text, placement, out),
        Value::Null => out.push_str("null"),
        Value::Bool(flag) => out.push_str(if *flag { "true" } else { "false" }),
        Value::Number(value) => number(*value, out),
        Value::List(_) => out.push_str("[]"),
        Value::Map(_) => out.push_str("{}"),
    }
    out.push('\n');
}

fn number(number: Number, out: &mut String) {
    // Writing to a string cannot fail.
    let _ = match number {
        Number::Int(n) => write!(out, "{n}"),
        Number::Unsigned(n) => write!(out, "{n}"),
        // kustomize's output has been through JSON, where a whole float turns into an integer.
        Number::Float(n) => match n.to_string().parse::<i128>() {
            Ok(whole) if (i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(&whole) => write!(out, "{whole}"),
            _ => out.write_str(&resolve::float_text(n)),
        },
    };
}
