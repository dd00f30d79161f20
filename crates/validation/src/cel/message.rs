//! Words a rule's `messageExpression` without the values that it would put in, since those may be secret.

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue, operators};

use super::{Evaluator, Value};

const HIDDEN: &str = "***";

impl Evaluator<'_, '_> {
    /// The words of the expression itself, with a mark for each computed part. None if it has no words.
    pub fn message(&mut self, expression: &IdedExpr) -> Option<String> {
        Some(self.words(expression)).filter(|text| text.contains(char::is_alphanumeric))
    }

    fn words(&mut self, expression: &IdedExpr) -> String {
        let call = match &expression.expr {
            Expr::Literal(LiteralValue::String(text)) => return text.inner().into(),
            Expr::Call(call) => call,
            _ => return HIDDEN.into(),
        };
        match (call.func_name.as_str(), call.target.as_deref(), call.args.as_slice()) {
            (operators::ADD, _, [left, right]) => self.words(left) + &self.words(right),
            (operators::CONDITIONAL, _, [condition, then, otherwise]) => match self.evaluate(condition) {
                Ok(Value::Bool(holds)) => self.words(if holds { then } else { otherwise }),
                _ => HIDDEN.into(),
            },
            ("format", Some(template), _) => {
                self.words(template).split("%%").map(hide_verbs).collect::<Vec<_>>().join("%")
            }
            _ => HIDDEN.into(),
        }
    }
}

/// Hides the likes of `%s` and `%.2f`.
fn hide_verbs(template: &str) -> String {
    let mut parts = template.split('%');
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| text + HIDDEN + part.split_once(char::is_alphabetic).map_or("", |(_, rest)| rest))
}
