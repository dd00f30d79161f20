//! Which rule judges an object, and what is kept of the rules.

use super::*;
use crate::{Basis, Status};

/// A rule whose message is its pattern.
fn named(pattern: &str) -> Rule {
    Rule::new(pattern.into(), script(&format!("return {{status = 'Degraded', message = '{pattern}'}}"))).unwrap()
}

fn ranked(patterns: &[&str]) -> HealthRules {
    HealthRules::ranked(patterns.iter().map(|pattern| named(pattern)).collect())
}

fn object(api_version: &str, kind: &str) -> Object {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}}).into()
}

#[test]
fn the_most_specific_rule_wins_whatever_the_order() {
    let mut patterns =
        ["*", "*.test/*", "db.test/*", "db.test/Data*", "db.test/Database", "/Service", "apps/Deployment"];
    for _ in 0..2 {
        let rules = ranked(&patterns);
        for (api_version, kind, want) in [
            ("db.test/v1", "Database", "db.test/Database"),
            ("db.test/v2", "DataSet", "db.test/Data*"),
            ("db.test/v1", "User", "db.test/*"),
            ("a.b.test/v1", "User", "*.test/*"),
            ("v1", "Service", "/Service"),
            ("serving.example/v1", "Service", "*"),
            ("apps/v1", "Deployment", "apps/Deployment"),
        ] {
            let health = rules.assess(&object(api_version, kind));
            assert_eq!((health.message.as_str(), health.basis), (want, Basis::UserRule));
        }
        patterns.reverse();
    }
}

#[test]
fn an_earlier_layer_wins_and_can_turn_a_rule_off() {
    let live = database(json!({}));
    let source = ranked(&["db.test/Database"]);
    assert_eq!(HealthRules::layered([ranked(&["db.test/*"]), source.clone()]).assess(&live).message, "db.test/*");

    let off = vec![Rule::new("db.test/Database".into(), Check::Disabled).unwrap()];
    let rules = HealthRules::layered([off.into(), source]);
    assert_eq!(rules.assess(&live), crate::assess(&live));
    assert!(!rules.has_rule(&live));
    assert!(rules.narrowed_to(&[live]).is_empty());
}

#[test]
fn stored_rules_judge_alike_and_ignore_what_does_not_matter() {
    let mut objects = [object("db.test/v1", "User"), object("v1", "Service"), object("db.test/v1", "Database")];
    let rules = ranked(&["db.test/*", "other.test/*", "/Service"]);
    let narrowed = rules.narrowed_to(&objects);
    let stored = serde_json::to_value(&narrowed).unwrap();
    assert_eq!(stored[1]["kinds"], json!(["db.test/Database", "db.test/User"]));
    let read: HealthRules = serde_json::from_value(stored).unwrap();
    for object in &objects {
        assert_eq!(read.assess(object), rules.assess(object));
    }

    objects.reverse();
    assert_eq!(ranked(&["/Service", "db.test/*"]).narrowed_to(&objects), narrowed);
    assert_ne!(ranked(&["/Service", "db.test/?*"]).narrowed_to(&objects), narrowed);
    let moved = Check::Cel(Expressions { in_progress: None, failed: None, current: Code { line: 3, ..code("true") } });
    assert_eq!(for_everything(moved), for_everything(current("true")));
}

#[test]
fn an_object_that_is_being_deleted_is_never_healthy() {
    let mut live = database(json!({}));
    live.set_at(&["metadata", "deletionTimestamp"], "2030-01-01T00:00:00Z");
    for (check, want) in [
        (current("true"), "Progressing being deleted"),
        (script("return {status = 'Healthy'}"), "Progressing being deleted"),
        (script("return {status = 'Suspended', message = 'paused'}"), "Progressing being deleted"),
        (script("error('no')"), "Progressing being deleted"),
        (script("return {status = 'Degraded', message = 'a finalizer is stuck'}"), "Degraded a finalizer is stuck"),
    ] {
        assert_eq!(shown(&for_everything(check).unwrap().assess(&live)), want);
    }
}

#[test]
fn no_message_holds_a_value_of_a_secret() {
    let metadata = json!({"name": "keys", "annotations": {"copy": "hunter2"}});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"key": "hunter2"}}).into();
    let hidden = "the message of the rule at rules.yaml:10 is hidden, since it depends on the Secret's values";
    for (text, status, message) in [
        ("return {status = 'Healthy', message = obj.metadata.name}", Status::Healthy, "keys"),
        ("return {status = 'Healthy', message = obj.data.key:reverse()}", Status::Healthy, "***"),
        ("return {status = 'Healthy', message = obj.metadata.annotations.copy}", Status::Healthy, "***"),
        ("error(obj.data.key)", Status::Unknown, "the rule failed at rules.yaml:10: ***"),
        ("if #obj.data.key > 3 then error(obj.data.key) end return {status = 'Healthy'}", Status::Unknown, hidden),
    ] {
        let health = for_everything(script(text)).unwrap().assess(&secret);
        assert_eq!((health.status, health.message.as_str()), (status, message), "{text}");
    }
}

#[test]
fn a_rule_that_misses_its_kind_by_its_spelling_is_warned_of() {
    for (pattern, is_warned_of) in [
        ("db.test/database", true),
        ("DB.test/*", true),
        ("db.test/databases", true),
        ("/Database", true),
        ("db.test/Database", false),
        ("other.test/Database", false),
        ("db.test/Backup", false),
    ] {
        let rules = HealthRules::from(vec![Rule::new(pattern.into(), current("true")).unwrap()]);
        let warnings = rules.near_misses(&[database(json!({})), database(json!({}))]);
        assert_eq!(warnings.len(), usize::from(is_warned_of), "{pattern}");
    }
}
