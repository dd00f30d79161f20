//! Flux's `healthCheckExprs`: up to three CEL expressions over the fields of an object.

mod meter;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::{Context, DeclarationError, Env, ExecutionError, IdedExpr, ParseErrors, extensions};
use windlass_manifest::{Node, Number, Object, Value};

use super::limits;
use super::rule::{Code, Expressions, Fault};
use crate::fields;
use crate::health::{Health, Status};
use crate::rules::AWAITING_CONTROLLER;

const LONGEST_EXPRESSION: usize = 8 << 10;
const STEPS_PER_ITERATION: usize = 50;

/// The libraries that Flux offers.
static ENVIRONMENT: LazyLock<Result<Arc<Env>, DeclarationError>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    extensions::strings(&mut environment)?;
    extensions::sets(&mut environment)?;
    extensions::encoders(&mut environment)?;
    meter::declare(&mut environment)?;
    Ok(Arc::new(environment))
});

pub(super) struct Program {
    environment: Arc<Env>,
    /// The expressions in the order in which they are tried. The last is `current`.
    tests: Vec<Test>,
}

/// An expression, and the status that it gives if it is true.
struct Test {
    field: &'static str,
    status: Status,
    code: Code,
    expression: IdedExpr,
}

impl Program {
    pub fn compile(expressions: &Expressions) -> Result<Self, Fault> {
        let environment = ENVIRONMENT.as_ref().map_err(|why| expressions.current.fault(None, why))?.clone();
        let mut tests = Vec::new();
        for (field, status, code) in [
            ("inProgress", Status::Progressing, expressions.in_progress.as_ref()),
            ("failed", Status::Degraded, expressions.failed.as_ref()),
            ("current", Status::Healthy, Some(&expressions.current)),
        ] {
            let Some(code) = code else { continue };
            tests.push(Test { field, status, code: code.clone(), expression: parse(field, code, &environment)? });
        }
        Ok(Self { environment, tests })
    }

    pub fn run(&self, live: &Object) -> Result<Health, Fault> {
        if let Some(observed) = live.i64_at(&["status", "observedGeneration"])
            && fields::generation(live).is_some_and(|generation| generation != observed)
        {
            return Ok(Status::Progressing.because(AWAITING_CONTROLLER));
        }

        let is_over_budget = || limits::spend(STEPS_PER_ITERATION).is_err();
        let mut context = Context::with_env(self.environment.clone());
        context.set_interrupt(&is_over_budget);
        for (name, value) in live.entries_at(&[]) {
            if !value.is_null() {
                context.add_variable_from_value(name.as_str(), to_cel(value));
            }
        }

        let mut health = Status::Progressing.because("");
        for Test { field, status, code, expression } in &self.tests {
            let subject = format!("`{field}` at {}", code.place(None));
            match context.resolve(expression) {
                Ok(cel::Value::Bool(true)) if *status == Status::Healthy => return Ok(status.because("")),
                Ok(cel::Value::Bool(true)) => return Ok(status.because(format!("{subject} is true: {}", code.text))),
                Ok(cel::Value::Bool(false)) => {
                    health = Status::Progressing.because(format!("{subject} is not true yet: {}", code.text));
                }
                Ok(other) => {
                    let message = format!("`{field}` must give true or false, and gave a {}", other.type_of());
                    return Err(code.fault(None, message));
                }
                // A new object has no status yet, so what is missing is waited for.
                Err(ExecutionError::NoSuchKey(name) | ExecutionError::UndeclaredReference(name)) => {
                    return Ok(Status::Progressing.because(format!("{subject}: no such key: {name}")));
                }
                Err(ExecutionError::IndexOutOfBounds(_)) => {
                    return Ok(Status::Progressing.because(format!("{subject}: a list has no item at that index")));
                }
                Err(error) => return Err(code.fault(None, format!("`{field}`: {}", describe(&error)))),
            }
        }
        Ok(health)
    }
}

fn parse(field: &str, code: &Code, environment: &Env) -> Result<IdedExpr, Fault> {
    if code.text.len() > LONGEST_EXPRESSION {
        return Err(code.fault(None, format!("`{field}` is longer than {} KiB", LONGEST_EXPRESSION >> 10)));
    }
    let syntax_error = |errors: ParseErrors| match errors.errors.first() {
        // The parser words this one as a dump of its own error.
        Some(first) if first.msg.contains("Recursion limit") => {
            code.fault(None, format!("`{field}` is nested too deep"))
        }
        Some(first) => code.fault(u32::try_from(first.pos.0).ok(), format!("`{field}` is no valid CEL: {}", first.msg)),
        None => code.fault(None, format!("`{field}` is no valid CEL")),
    };
    let program = environment.compile(&code.text).map_err(syntax_error)?;
    let mut expression = program.expression().clone();
    if let Err(refusal) = meter::install(&mut expression, environment) {
        let start = program.source_info().offset_for(refusal.node).map(|(start, _)| start as usize);
        let line = start.map(|start| code.text.bytes().take(start).filter(|byte| *byte == b'\n').count() as u32 + 1);
        return Err(code.fault(line, format!("`{field}` {}", refusal.reason)));
    }
    Ok(expression)
}

/// Words an error. The crate's own wording would quote whole values of the object.
fn describe(error: &ExecutionError) -> String {
    match error {
        ExecutionError::ValuesNotComparable(left, right) => {
            format!("cannot compare a {} with a {}", left.type_of(), right.type_of())
        }
        ExecutionError::UnsupportedBinaryOperator(operator, left, right) => {
            format!("`{operator}` does not apply to a {} and a {}", left.type_of(), right.type_of())
        }
        ExecutionError::UnsupportedIndex(index, target) => {
            format!("a {} cannot be an index into a {}", index.type_of(), target.type_of())
        }
        ExecutionError::UnsupportedTargetType { target } => format!("a {} cannot be used here", target.type_of()),
        ExecutionError::UnsupportedKeyType(key) => format!("a {} cannot be the key of a map", key.type_of()),
        other => other.to_string(),
    }
}

/// Whole numbers are signed, as they are for Flux. Unsigned ones would not mix with those of an expression.
fn to_cel(node: &Node) -> cel::Value {
    match &node.value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(Number::Unsigned(number)) => cel::Value::UInt(*number),
        Value::Number(number) => number.as_i64().map_or(cel::Value::Float(number.as_f64()), cel::Value::Int),
        Value::String(text) => text.as_str().into(),
        Value::List(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Map(map) => {
            let entries: HashMap<_, _> = map.iter().map(|(key, value)| (key.to_string(), to_cel(value))).collect();
            entries.into()
        }
    }
}
