//! Flux's expressions.

use super::*;
use crate::{Basis, Status};

#[test]
fn the_expressions_are_tried_in_fluxs_order() {
    let check = Check::Cel(Expressions {
        in_progress: Some(code("status.busy")),
        failed: Some(code("status.lost")),
        current: code("status.up"),
    });
    for (status, want) in [
        (
            json!({"busy": true, "lost": true, "up": true}),
            "Progressing `inProgress` at rules.yaml:10 is true: status.busy",
        ),
        (json!({"busy": false, "lost": true, "up": true}), "Degraded `failed` at rules.yaml:10 is true: status.lost"),
        (json!({"busy": false, "lost": false, "up": true, "observedGeneration": 2}), "Healthy"),
        (json!({"busy": false, "lost": false, "up": true, "observedGeneration": "1"}), "Healthy"),
        (json!({"busy": false, "lost": true, "observedGeneration": 3}), "Progressing waiting for its controller"),
        (
            json!({"busy": false, "lost": false, "up": false}),
            "Progressing `current` at rules.yaml:10 is not true yet: status.up",
        ),
        (json!({"busy": false, "up": true}), "Progressing `failed` at rules.yaml:10: no such key: lost"),
        (json!(null), "Progressing `inProgress` at rules.yaml:10: no such key: status"),
    ] {
        let health = judge(check.clone(), status);
        assert_eq!((shown(&health).as_str(), health.basis), (want, Basis::UserRule));
    }
}

#[test]
fn fluxs_language_is_there() {
    let status = json!({"n": 3, "ratio": 0.5, "phase": "Up", "since": "2030-01-02T03:04:05Z", "zones": ["a", "b"],
        "many": (0..1000).collect::<Vec<_>>(), "conditions": [{"type": "Ready", "status": "True", "observedGeneration": 2}]});
    for text in [
        "status.conditions.filter(c, c.type == 'Ready').all(c, c.status == 'True')",
        "status.conditions.exists(c, has(c.observedGeneration) && c.observedGeneration == metadata.generation)",
        "status.conditions.exists_one(c, c.type in ['Ready', 'Synced']) && status.conditions[0].type == 'Ready'",
        "status.conditions.map(c, c.type + '=' + c.status).join(',') == 'Ready=True'",
        "status.?missing.orValue([]).size() == 0 && status.?phase == optional.of('Up') && !status.?a.b.hasValue()",
        "status.?phase.optMap(p, p + '!').value() == 'Up!' && status[?'a'].or(status.?n).value() == 3",
        "[?status.?a, ?status.?n] == [3] && {?'a': status.?a, 'n': 1} == {'n': 1}",
        "status.missing == 1 || status.phase == 'Up'",
        "status.n - 4 == -1 && type(status.n) == int && status.n > 2.5 && status.ratio < 1 && status.n == 3.0",
        "int('3') == status.n && string(status.n) == '3' && double(status.n) / 2.0 == 1.5",
        "status.phase.lowerAscii().startsWith('u') && status.phase.matches('^U.$') && matches(status.phase, 'p')",
        "'a-b'.replace('-', '.').split('.') == status.zones && 'abab'.lastIndexOf('a') == 2 && 'ab'.indexOf('b') == 1",
        "'%s:%d'.format([status.phase, status.n]) == 'Up:3' && strings.quote('a') == '\"a\"'",
        "sets.contains(status.zones, ['a']) && sets.intersects([1], [1, 2]) && !sets.equivalent([1], [2])",
        "string(base64.decode(base64.encode(b'up'))) == 'up'",
        "timestamp(status.since) + duration('1h30m') > timestamp('2030-01-02T04:00:00Z')",
        "timestamp(status.since).getHours() == 3 && timestamp(status.since) - timestamp(status.since) < duration('1s')",
        "status.many.map(n, n * 2).filter(n, n in status.many).size() == 500",
        "kind == 'Database' && apiVersion.endsWith('/v1') ? size(status.zones) == 2 : false",
    ] {
        assert_eq!(shown(&judge(current(text), status.clone())), "Healthy", "{text}");
    }
}

#[test]
fn an_expression_that_gives_no_verdict_is_a_failed_rule() {
    for (text, want) in [
        ("status.phase", "`current` must give true or false, and gave a string"),
        ("status.phase > 1", "no matching overload"),
        ("1 / 0 == 1", "zero"),
        ("status.phase.replace(1, 2) == ''", "no matching overload"),
    ] {
        let health = judge(current(text), json!({"phase": "Up"}));
        assert_eq!((health.status, health.basis), (Status::Unknown, Basis::FailedRule), "{text}");
        assert!(health.message.starts_with("the rule failed at rules.yaml:10: "), "{}", health.message);
        assert!(health.message.contains(want), "{}", health.message);
    }
}

#[test]
fn a_broken_expression_is_refused_at_its_line() {
    for (text, line, want) in [
        ("status.a ==\n  && true".into(), 11, "`current` is no valid CEL"),
        ("true &&\n\n  status.a.lenght() > 0".into(), 12, "calls `lenght`, and there is no such function"),
        ("Thing{a: 1} == 1".into(), 10, "builds a message"),
        ("(".repeat(2000) + "1" + &")".repeat(2000), 10, "`current` is nested too deep"),
        ("status.zones.all(c)".into(), 10, "it is written as in `list.all(x, x > 0)`"),
        ("[".repeat(4000), 10, "`current` is nested too deep"),
        ("a".to_owned() + &".a".repeat(4000), 10, "`current`"),
        ("1".to_owned() + &"+1".repeat(4000), 10, "`current`"),
        ("true || ".repeat(2000) + "true", 10, "longer than 8 KiB"),
    ] {
        let problem = for_everything(current(&text)).unwrap_err();
        assert!(problem.message.contains(want), "{problem}");
        assert_eq!(problem.position.unwrap().to_string(), format!("rules.yaml:{line}"), "{problem}");
    }
}
