//! Finds the fields that a custom resource's schema does not allow together.
//!
//! Only forms whose meaning is certain are read: a wrong guess would remove somebody's field.

use windlass_manifest::{Node, Text};

/// Groups of fields of which at most one may be set.
pub fn read(schema: &Node) -> Vec<Vec<Text>> {
    let rules = schema.items_at(&["x-kubernetes-validations"]).iter().filter_map(|rule| rule.str_at(&["rule"]));
    let forbidden_pair = schema.get("not").and_then(only_required).filter(|names| names.len() == 2);
    let groups = one_of(schema).into_iter().chain(forbidden_pair).chain(rules.filter_map(from_rule));
    groups.filter(|group| group.len() > 1).collect()
}

/// `oneOf: [{required: [a]}, {required: [b]}]`, where a further branch may allow neither.
fn one_of(schema: &Node) -> Option<Vec<Text>> {
    let branches = schema.get("oneOf")?.as_list()?;
    let single = |branch| only_required(branch).filter(|names| names.len() == 1);
    Some(branches.iter().filter_map(single).flatten().collect())
}

/// The fields of a schema that asks for nothing but their presence.
fn only_required(schema: &Node) -> Option<Vec<Text>> {
    let names = schema.get("required")?.as_list()?;
    let is_blank = |(_, field): (_, &Node)| field.as_map().is_some_and(|map| map.is_empty());
    let plain = schema.as_map()?.keys().all(|key| key == "required" || key == "properties")
        && schema.entries_at(&["properties"]).all(is_blank);
    plain.then(|| names.iter().filter_map(Node::as_str).map(Text::from).collect())
}

/// The usual ways to say "at most one of" in CEL.
fn from_rule(rule: &str) -> Option<Vec<Text>> {
    let rule: String = rule.split_whitespace().collect();
    let mut parts = rule.split("has(self.");
    let mut outline = parts.next()?.to_owned();
    let mut names: Vec<Text> = Vec::new();
    for part in parts {
        let (name, rest) = part.split_once(')').filter(|(name, _)| name.chars().all(char::is_alphanumeric))?;
        let index = names.iter().position(|known| known == name).unwrap_or(names.len());
        if index == names.len() {
            names.push(name.into());
        }
        outline += &format!("#{index}{rest}");
    }
    says_at_most_one(&outline, names.len()).then_some(names)
}

/// `outline` is a rule with `#n` for the presence of its n-th field.
fn says_at_most_one(outline: &str, count: usize) -> bool {
    const PAIRS: [&str; 8] = [
        "#0!=#1",
        "!(#0&&#1)",
        "!#0||!#1",
        "#0?!#1:true",
        "#0?!#1:#1",
        "(#0&&!#1)||(!#0&&#1)",
        "(!#0&&#1)||(#0&&!#1)",
        "(#0||#1)&&!(#0&&#1)",
    ];
    let joined = |term: fn(usize) -> String, by| (0..count).map(term).collect::<Vec<_>>().join(by);
    let list = format!("[{}]", joined(|n| format!("#{n}"), ","));
    let counts = [
        joined(|n| format!("(#{n}?1:0)"), "+"),
        format!("{list}.filter(x,x).size()"),
        format!("{list}.filter(x,x==true).size()"),
    ];
    let bounded = |count: &String| matches!(outline.strip_prefix(count), Some("==1" | "<=1" | "<2"));
    PAIRS.contains(&outline) || outline == format!("{list}.exists_one(x,x)") || counts.iter().any(bounded)
}
