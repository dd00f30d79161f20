//! Walks the tree of an expression, in which the parser has expanded the macros.

use std::rc::Rc;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, MapExpr, SelectExpr, operators};
use windlass_manifest::Node;

use super::value::Order;
use super::{Budget, Outcome, Stop, Value, error, functions};
use crate::pattern::Patterns;
use crate::schema::Schema;

const DEEPEST: usize = 250;
const TYPES: [&str; 7] = ["bool", "int", "double", "string", "bytes", "list", "null_type"];
/// The libraries whose functions are parsed as methods of a variable.
const LIBRARIES: [&str; 2] = ["sets", "optional"];

pub(crate) struct Evaluator<'a, 'v> {
    patterns: &'v mut Patterns,
    budget: &'v mut Budget,
    /// The variables, with the innermost last.
    variables: Vec<(String, Outcome<'a>)>,
    depth: usize,
}

impl<'a, 'v> Evaluator<'a, 'v> {
    pub fn new(patterns: &'v mut Patterns, budget: &'v mut Budget) -> Self {
        Self { patterns, budget, variables: Vec::new(), depth: 0 }
    }

    pub fn define(&mut self, name: &str, value: Outcome<'a>) {
        self.variables.push((name.into(), value));
    }

    /// Defines a variable as what `wrap` makes of a value of the object.
    pub fn bind(&mut self, name: &str, node: &'a Node, schema: Schema<'a>, wrap: fn(Value<'a>) -> Value<'a>) {
        let value = Value::read(node, schema, self.budget).map(wrap);
        self.define(name, value);
    }

    pub fn evaluate(&mut self, expression: &IdedExpr) -> Outcome<'a> {
        self.budget.spend(1)?;
        if self.depth >= DEEPEST {
            return Err(Stop::Unknown);
        }
        self.depth += 1;
        let outcome = match &expression.expr {
            Expr::Literal(value) => literal(value),
            Expr::Ident(name) => self.variable(name),
            Expr::Select(select) => self.select(select),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(fold) => self.fold(fold),
            Expr::List(list) if list.optional_indices.is_empty() => self.each(&list.elements).map(Value::list),
            Expr::Map(map) => self.map(map),
            _ => Err(Stop::Unknown),
        };
        self.depth -= 1;
        outcome
    }

    fn each<'e>(&mut self, expressions: impl IntoIterator<Item = &'e IdedExpr>) -> Result<Vec<Value<'a>>, Stop> {
        expressions.into_iter().map(|expression| self.evaluate(expression)).collect()
    }

    fn variable(&self, name: &str) -> Outcome<'a> {
        match self.variables.iter().rfind(|(defined, _)| defined == name) {
            Some((_, value)) => value.clone(),
            None => TYPES.into_iter().find(|known| *known == name).map(Value::Type).ok_or(Stop::Unknown),
        }
    }

    fn map(&mut self, map: &MapExpr) -> Outcome<'a> {
        let mut entries: Vec<(_, _)> = Vec::new();
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else { return Err(Stop::Unknown) };
            let Value::String(key) = self.evaluate(&entry.key)? else { return Err(Stop::Unknown) };
            if entry.optional || entries.iter().any(|(earlier, _)| *earlier == key) {
                return Err(Stop::Unknown);
            }
            entries.push((key, self.evaluate(&entry.value)?));
        }
        Ok(Value::Map(entries.into()))
    }

    fn select(&mut self, select: &SelectExpr) -> Outcome<'a> {
        let holder = self.evaluate(&select.operand)?;
        match self.look_up(&holder, &Value::text(&select.field))? {
            found if select.test => Ok(Value::Bool(found.is_some())),
            found if matches!(holder, Value::Optional(_)) => Ok(Value::Optional(found.map(Rc::new))),
            found => found.ok_or_else(|| Stop::Error(format!("`{}` is not set", select.field))),
        }
    }

    /// The item or field of `holder` under `key`, or `Ok(None)` if it has none.
    fn look_up(&mut self, holder: &Value<'a>, key: &Value<'a>) -> Result<Option<Value<'a>>, Stop> {
        match (holder, key) {
            (Value::Optional(None), _) => Ok(None),
            (Value::Optional(Some(holder)), _) => self.look_up(holder, key),
            (Value::List(items, order), Value::Int(index)) if *order != Order::Random => {
                Ok(usize::try_from(*index).ok().and_then(|index| items.get(index)).cloned())
            }
            (_, Value::String(key)) => holder.get(key, self.budget),
            _ => Err(Stop::Unknown),
        }
    }

    /// Evaluates the calls that may leave an operand out or look into one, and passes the others on.
    fn call(&mut self, call: &CallExpr) -> Outcome<'a> {
        let name = call.func_name.as_str();
        if let Some(Expr::Ident(library)) = call.target.as_ref().map(|target| &target.expr)
            && LIBRARIES.contains(&library.as_str())
        {
            let operands = self.each(&call.args)?;
            return functions::call(&format!("{library}.{name}"), &operands, self.patterns, self.budget);
        }
        let operands: Vec<_> = call.target.as_deref().into_iter().chain(&call.args).collect();
        match (name, operands.as_slice()) {
            (operators::LOGICAL_AND, _) => self.junction(&operands, false),
            (operators::LOGICAL_OR, _) => self.junction(&operands, true),
            (operators::CONDITIONAL, [condition, then, otherwise]) => match self.evaluate(condition)? {
                Value::Bool(holds) => self.evaluate(if holds { then } else { otherwise }),
                _ => Err(Stop::Unknown),
            },
            (operators::NOT_STRICTLY_FALSE, [operand]) => {
                Ok(Value::Bool(!matches!(self.evaluate(operand), Ok(Value::Bool(false)))))
            }
            ("or" | "orValue", [optional, fallback]) => match self.evaluate(optional)? {
                Value::Optional(None) => self.evaluate(fallback),
                Value::Optional(Some(value)) if name == "orValue" => Ok(Value::clone(&value)),
                optional @ Value::Optional(_) => Ok(optional),
                _ => Err(Stop::Unknown),
            },
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [holder, key]) => {
                let holder = self.evaluate(holder)?;
                if matches!(holder, Value::Optional(None)) {
                    return Ok(holder);
                }
                let key = self.evaluate(key)?;
                match self.look_up(&holder, &key)? {
                    found if name != operators::INDEX || matches!(holder, Value::Optional(_)) => {
                        Ok(Value::Optional(found.map(Rc::new)))
                    }
                    Some(value) => Ok(value),
                    None => error("it reads a key or an item that is not there"),
                }
            }
            _ => {
                let operands = self.each(operands)?;
                functions::call(name, &operands, self.patterns, self.budget)
            }
        }
    }

    /// Evaluates `&&` or `||`. An operand with the `decisive` value settles it, even if another has no value.
    fn junction(&mut self, operands: &[&IdedExpr], decisive: bool) -> Outcome<'a> {
        let mut outcome = Ok(Value::Bool(!decisive));
        for operand in operands {
            match self.evaluate(operand) {
                Ok(Value::Bool(value)) if value == decisive => return Ok(Value::Bool(decisive)),
                Ok(Value::Bool(_)) => {}
                Err(error @ Stop::Error(_)) => outcome = outcome.and(Err(error)),
                _ => outcome = Err(Stop::Unknown),
            }
        }
        outcome
    }

    /// Evaluates what a macro such as `all` or `filter` stands for.
    fn fold(&mut self, fold: &ComprehensionExpr) -> Outcome<'a> {
        let range = self.evaluate(&fold.iter_range)?;
        let has_two_variables = fold.iter_var2.is_some();
        let mut turns = Vec::new();
        let is_random = match &range {
            Value::List(_, Order::Random) if has_two_variables => return Err(Stop::Unknown),
            Value::List(items, order) => {
                self.budget.spend(items.len())?;
                for (index, item) in items.iter().cloned().enumerate() {
                    turns.push(if has_two_variables { (Value::count(index), Some(item)) } else { (item, None) });
                }
                *order == Order::Random
            }
            _ => {
                for key in range.keys(self.budget)? {
                    let value = if has_two_variables { range.get(&key, self.budget)? } else { None };
                    turns.push((Value::String(key), value));
                }
                true
            }
        };

        let outer = self.variables.len();
        let mut accumulated = self.evaluate(&fold.accu_init);
        for (first, second) in turns {
            self.define(&fold.accu_var, accumulated.clone());
            self.define(&fold.iter_var, Ok(first));
            if let Some(name) = &fold.iter_var2 {
                self.define(name, second.ok_or(Stop::Unknown));
            }
            let goes_on = match self.evaluate(&fold.loop_cond) {
                Ok(Value::Bool(goes_on)) => goes_on,
                _ => {
                    accumulated = Err(Stop::Unknown);
                    false
                }
            };
            if goes_on {
                accumulated = self.evaluate(&fold.loop_step);
            }
            self.variables.truncate(outer);
            if !goes_on {
                break;
            }
        }
        self.define(&fold.accu_var, accumulated);
        let outcome = self.evaluate(&fold.result);
        self.variables.truncate(outer);
        match outcome? {
            Value::List(items, _) if is_random && items.len() > 1 => Ok(Value::List(items, Order::Random)),
            value => Ok(value),
        }
    }
}

fn literal<'a>(literal: &LiteralValue) -> Outcome<'a> {
    Ok(match literal {
        LiteralValue::Null => Value::Null,
        LiteralValue::Boolean(flag) => Value::Bool(*flag.inner()),
        LiteralValue::Int(number) => Value::Int(*number.inner()),
        LiteralValue::Double(number) => Value::Double(*number.inner()),
        LiteralValue::String(text) => Value::text(text.inner()),
        LiteralValue::Bytes(bytes) => Value::Bytes(bytes.inner().into()),
        LiteralValue::UInt(_) => return Err(Stop::Unknown),
    })
}
