//! Conditions, in the expr language, over a measurement's `result`.
//!
//! Invariant: no data and NaN pass only a metric whose conditions speak of them.

use expr::{Context, Environment, Value};
use serde_json::Value as Json;

use super::Verdict;

/// The parser recurses, and backtracks at each level of nesting.
const LONGEST: usize = 1000;
const DEEPEST: usize = 8;
const SPEAKS_OF_ABSENCE: [&str; 7] = ["len(", "count(", "isNil(", "default(", "nil", "[]", "??"];

pub(super) fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| Value::Float(number.as_f64().unwrap_or(f64::NAN)), Value::Integer)
        }
        Json::String(text) => Value::String(text.clone()),
        Json::Array(items) => Value::Array(items.iter().map(from_json).collect()),
        Json::Object(map) => Value::Map(map.iter().map(|(key, value)| (key.clone(), from_json(value))).collect()),
    }
}

fn compile(condition: &str) -> Result<expr::Program, String> {
    let depths = condition.chars().scan(0usize, |depth, c| {
        *depth = (*depth + usize::from("([{".contains(c))).saturating_sub(usize::from(")]}".contains(c)));
        Some(*depth)
    });
    if condition.len() > LONGEST || depths.max() > Some(DEEPEST) {
        return Err(format!("is longer than {LONGEST} characters, or nested deeper than {DEEPEST}"));
    }
    // The parser's message quotes the condition, which may have a secret argument in it by now.
    expr::compile(condition).map_err(|_| "is not a valid expression".into())
}

pub(super) fn check(condition: &str) -> Result<(), String> {
    if condition.contains("{{") { Ok(()) } else { compile(condition).map(drop) }
}

fn number(arguments: &[Value]) -> expr::Result<f64> {
    let number = match arguments {
        [Value::Float(number)] => Some(*number),
        [Value::Integer(number)] => Some(*number as f64),
        [Value::String(text)] => text.trim().parse().ok(),
        _ => None,
    };
    number.ok_or_else(|| "a function was given something other than one number".to_owned().into())
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.add_function("asFloat", |call| Ok(Value::Float(number(&call.args)?)));
    environment.add_function("asInt", |call| match number(&call.args)? {
        number if number.is_finite() => Ok(Value::Integer(number as i64)),
        _ => Err("asInt was given no finite number".to_owned().into()),
    });
    environment.add_function("isNaN", |call| Ok(Value::Bool(number(&call.args)?.is_nan())));
    environment.add_function("isInf", |call| Ok(Value::Bool(number(&call.args)?.is_infinite())));
    environment.add_function("isNil", |call| Ok(Value::Bool(call.args == [Value::Nil])));
    environment
        .add_function("default", |call| Ok(call.args.into_iter().find(|it| *it != Value::Nil).unwrap_or_default()));
    environment
}

fn holds(condition: &str, result: &Value) -> Result<bool, String> {
    let program = compile(condition).map_err(|why| format!("the condition {why}"))?;
    let mut context = Context::default();
    context.insert("result", result.clone());
    match environment().run(&program, &context) {
        Ok(Value::Bool(holds)) => Ok(holds),
        Ok(_) => Err("the condition gives neither true nor false".into()),
        Err(why) => Err(format!("the condition cannot be evaluated: {why}")),
    }
}

fn has_nan(value: &Value) -> bool {
    match value {
        Value::Float(number) => number.is_nan(),
        Value::String(text) => text == "NaN",
        Value::Array(items) => items.iter().any(has_nan),
        _ => false,
    }
}

/// The verdict on `result`, and a remark if the conditions alone do not explain it.
pub(super) fn judge(success: Option<&str>, failure: Option<&str>, result: &Value) -> (Verdict, Option<String>) {
    let speaks_of = |word: &&str| success.iter().chain(&failure).any(|condition| condition.contains(word));
    let is_empty = *result == Value::Nil || matches!(result, Value::Array(items) if items.is_empty());
    if is_empty && !SPEAKS_OF_ABSENCE.iter().any(speaks_of) {
        return (Verdict::Error, Some("no data".into()));
    }
    let evaluate = |condition: Option<&str>| condition.map(|condition| holds(condition, result)).transpose();
    let verdict = match (evaluate(success), evaluate(failure)) {
        (Err(why), _) | (_, Err(why)) => return (Verdict::Error, Some(why)),
        (_, Ok(Some(true))) | (Ok(Some(false)), Ok(None)) => Verdict::Failed,
        (Ok(Some(false)), _) => Verdict::Inconclusive,
        _ => Verdict::Successful,
    };
    if verdict == Verdict::Successful && has_nan(result) && !speaks_of(&"isNaN(") {
        return (Verdict::Inconclusive, Some("NaN passes only a condition that tests isNaN".into()));
    }
    (verdict, None)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Verdict::*;
    use super::*;

    #[test]
    fn conditions_give_argos_verdicts_but_never_pass_by_accident() {
        let list = |numbers: &[f64]| Value::Array(numbers.iter().copied().map(Value::Float).collect());
        let good = list(&[0.99]);
        let bad = list(&[0.5]);
        let nan = list(&[f64::NAN]);
        let none = list(&[]);
        let web = from_json(&json!({"ok": true, "rate": "0.25", "errors": [1, 2]}));
        let high = "result[0] >= 0.95";
        let low = "result[0] < 0.4";
        for (success, failure, result, want) in [
            ("", "", &good, Successful),
            (high, "", &good, Successful),
            (high, "", &bad, Failed),
            ("", low, &bad, Successful),
            ("", "result[0] < 0.6", &bad, Failed),
            (high, low, &bad, Inconclusive),
            (high, high, &good, Failed),
            (high, "", &nan, Failed),
            (high, low, &nan, Inconclusive),
            ("", low, &nan, Inconclusive),
            ("result[0] != 1", "", &nan, Inconclusive),
            ("isNaN(result[0]) || result[0] >= 0.95", "", &nan, Successful),
            (high, "", &none, Error),
            ("result[0] != 1", "", &none, Error),
            ("all(result, {# < 5})", "", &none, Error),
            ("", "any(result, {# > 5})", &none, Error),
            ("", "", &none, Error),
            ("result != 1", "", &Value::Nil, Error),
            ("len(result) == 0 || result[0] >= 0.95", "", &none, Successful),
            ("default(result, 0) < 1 && isNil(result)", "", &Value::Nil, Successful),
            ("result.ok && asFloat(result.rate) < 0.5 && all(result.errors, {# < 5})", "", &web, Successful),
            ("asInt(result.errors[1]) == 2 && !isInf(1 / 2)", "", &web, Successful),
            ("result.rate", "", &web, Error),
            ("nonsense > 1", "", &web, Error),
        ] {
            let given = |text: &'static str| Some(text).filter(|text| !text.is_empty());
            assert_eq!(judge(given(success), given(failure), result).0, want, "{success} / {failure} on {result}");
        }
    }

    #[test]
    fn a_condition_that_would_exhaust_the_parser_is_refused() {
        assert!(check(&format!("{}1{}", "(".repeat(40), ")".repeat(40))).is_err());
        assert!(check(&"1 + ".repeat(5000)).is_err());
    }
}
