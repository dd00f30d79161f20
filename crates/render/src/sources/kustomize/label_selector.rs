//! The text form of Kubernetes' label selectors, such as `app=web,tier in (a, b),!canary`.

use windlass_manifest::{Node, Text};

use super::fields::Word;
use super::{Result, scalar};

#[derive(Default)]
pub struct LabelSelector(Vec<(Text, Test)>);

enum Test {
    Present,
    Absent,
    In(Vec<Text>),
    NotIn(Vec<Text>),
    Above(i64),
    Below(i64),
}

impl LabelSelector {
    pub fn parse(source: &Word) -> Result<Self> {
        if source.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_parentheses = false;
        let requirements = source.split(|c| {
            in_parentheses = (in_parentheses || c == '(') && c != ')';
            c == ',' && !in_parentheses
        });
        let requirements = requirements.map(|text| requirement(text.trim())).collect::<Option<_>>();
        requirements.map(Self).ok_or_else(|| {
            source.error("this is not a valid selector").hint("write it as `key=value`, `key in (a, b)` or `!key`")
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: Option<&Node>) -> bool {
        self.0.iter().all(|(key, test)| {
            let value = labels.and_then(|labels| labels.get(key)).map(scalar::text);
            let number = || value.as_ref()?.parse::<i64>().ok();
            match test {
                Test::Present => value.is_some(),
                Test::Absent => value.is_none(),
                Test::In(values) => value.is_some_and(|value| values.contains(&value)),
                Test::NotIn(values) => value.is_none_or(|value| !values.contains(&value)),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}

fn requirement(text: &str) -> Option<(Text, Test)> {
    if let Some(key) = text.strip_prefix('!') {
        return Some((key_of(key.trim())?, Test::Absent));
    }
    let (key, rest) =
        text.split_at(text.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(text.len()));
    let rest = rest.trim_start();
    let operator = ["==", "=", "!=", ">", "<", "notin", "in", ""].into_iter().find(|it| rest.starts_with(it))?;
    let operand = rest.strip_prefix(operator)?.trim();
    let set = || {
        operand.strip_prefix('(')?.strip_suffix(')')?.split(',').map(|it| value_of(it.trim())).collect::<Option<_>>()
    };
    let test = match operator {
        "==" | "=" => Test::In(vec![value_of(operand)?]),
        "!=" => Test::NotIn(vec![value_of(operand)?]),
        ">" => Test::Above(operand.parse().ok()?),
        "<" => Test::Below(operand.parse().ok()?),
        "in" => Test::In(set()?),
        "notin" => Test::NotIn(set()?),
        _ => operand.is_empty().then_some(Test::Present)?,
    };
    Some((key_of(key)?, test))
}

fn key_of(text: &str) -> Option<Text> {
    let (prefix, name) = text.split_once('/').unwrap_or(("a", text));
    let is_domain = !prefix.is_empty() && prefix.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'));
    (is_domain && !name.is_empty() && value_of(name).is_some()).then(|| text.into())
}

fn value_of(text: &str) -> Option<Text> {
    const MAX_LENGTH: usize = 63;
    let is_sign = |c: char| "-_.".contains(c);
    let is_valid = text.chars().all(|c| c.is_ascii_alphanumeric() || is_sign(c)) && text.trim_matches(is_sign) == text;
    (is_valid && text.len() <= MAX_LENGTH).then(|| text.into())
}
