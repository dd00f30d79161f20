use jiff::Timestamp;
use windlass_rollout::analysis::Verdict::{self, *};
use windlass_rollout::analysis::{Analysis, Late, LateValues, Probe, Run};

use crate::{metric, read, template};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn analysis(template: &str, rest: &str) -> Result<Analysis, String> {
    Ok(read(&format!("analysis: {{templates: [{{templateName: check}}], {rest}}}"), template)?.background.unwrap().1)
}

#[test]
fn limits_give_argos_verdicts() {
    // A letter a measurement; the verdict comes with the last, and no sooner.
    for (fields, measured, want) in [
        ("", "s", Successful),
        ("", "f", Failed),
        ("", "i", Inconclusive),
        ("", "eeeee", Error),
        ("interval: 1m, count: 2", "eeeeseeees", Successful),
        ("interval: 1m, count: '4', failureLimit: 1", "sfss", Successful),
        ("interval: 1m, count: 4, failureLimit: 1", "fsf", Failed),
        ("interval: 1m, inconclusiveLimit: 1", "sissssi", Inconclusive),
        ("interval: 1m, consecutiveErrorLimit: 0", "se", Error),
        ("interval: 1m, failureLimit: -1, consecutiveSuccessLimit: 2", "sffsfss", Successful),
        ("interval: 1m, count: 3, failureLimit: -1, consecutiveSuccessLimit: 2", "sfs", Failed),
        ("interval: 1m, count: 3, failureLimit: 1, consecutiveSuccessLimit: 2", "sfs", Inconclusive),
    ] {
        let analysis = analysis(&metric(fields), "").unwrap();
        let mut run = Run::new(&analysis, NOW);
        for letter in measured.chars() {
            assert_eq!(run.verdict(&analysis), None, "{fields}: {measured}");
            let verdict = [Successful, Failed, Inconclusive, Error]["sfie".find(letter).unwrap()];
            run.record(&analysis, 0, analysis.metrics[0].measurement(verdict, None, None, NOW));
            let wait = run.metrics[0].due.map(|due| due.as_second());
            assert!(wait.is_none_or(|wait| wait == if verdict == Error { 10 } else { 60 }));
        }
        assert_eq!(run.verdict(&analysis).map(|(verdict, _)| verdict), Some(want), "{fields}: {measured}");
    }
}

#[test]
fn a_dry_run_never_counts() {
    let analysis = analysis(&metric(""), "dryRun: [{metricName: '.*'}]").unwrap();
    let mut run = Run::new(&analysis, NOW);
    run.record(&analysis, 0, analysis.metrics[0].measurement(Failed, None, None, NOW));
    assert_eq!(run.verdict(&analysis).unwrap().0, Successful);
}

#[test]
fn arguments_are_filled_in_and_secret_ones_only_when_measuring() {
    let template = template(
        "args: [{name: a, value: default}, {name: team}, {name: token, valueFrom: {secretKeyRef: {name: s, key: k}}}],
         metrics: [{name: m, provider: {prometheus: {address: 'http://p:9090/', headers: [{key: T, value: '{{args.token}}'}],
                    query: 'up{{{args.a}}=\"{{ args.team }}\"}'}}}]",
    );
    let given =
        "args: [{name: a, value: b}, {name: team, valueFrom: {fieldRef: {fieldPath: \"metadata.labels['team']\"}}},
                        {name: undeclared, value: x}]";
    let analysis = analysis(&template, given).unwrap();
    assert_eq!(analysis.late["token"], Late::Secret { name: "s".into(), key: "k".into() });
    let late = LateValues::from([("token".into(), "hunter2".into())]);
    let Ok(Probe::Http(probe)) = analysis.metrics[0].probe(&late, NOW) else { panic!() };
    assert_eq!(probe.url, "http://p:9090/api/v1/query?query=up%7Bb%3D%22shop%22%7D");
    assert_eq!(probe.headers, [("T".into(), "hunter2".into())]);
}

fn measure(provider: &str, status: u16, body: &str) -> (Verdict, String) {
    let analysis = analysis(&template(&format!("metrics: [{{name: m, provider: {{{provider}}}}}]")), "").unwrap();
    let (metric, late) = (&analysis.metrics[0], LateValues::new());
    let Ok(Probe::Http(probe)) = metric.probe(&late, NOW) else { panic!() };
    let measured = metric.measure(&probe, Ok((status, body.into())), &late, &|text| text.replace("pw", "***"), NOW);
    (measured.verdict, measured.value.or(measured.remark).unwrap())
}

#[test]
fn answers_become_results() {
    let prometheus = "prometheus: {address: 'http://p', query: up}";
    let data = |kind: &str, result: &str| {
        format!(r#"{{"status":"success","data":{{"resultType":"{kind}","result":{result}}}}}"#)
    };
    let field = "web: {url: 'http://w', jsonPath: '{$.data.ok}'}";
    for (provider, status, body, verdict, shown) in [
        (prometheus, 200, data("scalar", r#"[1,"0.5"]"#), Successful, "0.5"),
        (prometheus, 200, data("vector", r#"[{"value":[1,"1"]},{"value":[1,"+Inf"]}]"#), Successful, "[1, inf]"),
        (prometheus, 200, data("matrix", r#"[{"values":[[1,"1"],[2,"2"]]}]"#), Successful, "[1, 2]"),
        (prometheus, 200, data("vector", "[]"), Error, "[]"),
        (prometheus, 200, data("vector", r#"[{"value":[1,"NaN"]}]"#), Inconclusive, "[NaN]"),
        (prometheus, 200, data("string", r#"[1,"a"]"#), Error, "the query gives no numbers"),
        (prometheus, 400, r#"{"status":"error","error":"bad pw"}"#.into(), Error, "HTTP 400: bad ***"),
        (field, 200, r#"{"data":{"ok":true}}"#.into(), Successful, "true"),
        (field, 200, "{}".into(), Error, "the answer has nothing at the jsonPath"),
        (field, 200, "<html>".into(), Error, "the answer is not JSON"),
        (field, 503, r#"{"data":{"ok":true}}"#.into(), Error, "HTTP 503"),
        ("web: {url: 'http://w'}", 200, "my pw".into(), Successful, "\"my ***\""),
    ] {
        assert_eq!(measure(provider, status, &body), (verdict, shown.into()), "{body}");
    }
}

#[test]
fn a_template_that_cannot_run_is_refused() {
    let with = |provider: &str| template(&format!("metrics: [{{name: m, provider: {{{provider}}}}}]"));
    for (template, want) in [
        (String::new(), "the sources have no AnalysisTemplate/check"),
        (template("metrics: []"), "have no metrics"),
        (template("args: [{name: a}]"), "the argument `a` has no value"),
        (template("args: [{name: a, value: b}, {name: a, value: c}]"), "two different values"),
        (
            template("metrics: [{name: m, provider: {job: {spec: {}}}}, {name: m, provider: {job: {spec: {}}}}]"),
            "two metrics",
        ),
        (with("datadog: {}"), "the provider `datadog` is not supported"),
        (with("prometheus: {address: 'http://p', query: up, authentication: {}}"), "has no field `authentication`"),
        (with("prometheus: {address: 'p:9090', query: up}"), "must start with http://"),
        (with("web: {url: 'http://w', body: x}"), "a body needs the method POST"),
        (with("web: {url: 'http://{{args.host}}'}"), "unknown placeholder {{args.host}}"),
        (metric("count: 3"), "count needs an interval"),
        (metric("interval: 1d"), "interval must be a duration"),
        (metric("failureLimit: 2"), "count is below"),
        (metric("failureLimit: -1"), "nothing could fail"),
        (metric("successCondition: 'result >'"), "successCondition is not a valid expression"),
    ] {
        let found = analysis(&template, "").err().unwrap_or_default();
        assert!(found.starts_with("app.yaml:") && found.contains(want), "{template}: {found}");
    }
}
