use std::path::PathBuf;

use super::parse;
use crate::{Status, assess, has_rule};

/// Argo CD has no rule for these kinds and gives them no health. Here the conventions answer.
const BY_CONVENTION: [(&str, &str); 3] = [
    ("builtin/application-degraded.yaml", "Degraded"),
    ("builtin/application-healthy.yaml", "Healthy"),
    ("builtin/knative-service.yaml", "Healthy"),
];

fn folder() -> PathBuf {
    PathBuf::from(std::env::var_os("WINDLASS_CORPUS").unwrap()).join("health")
}

#[test]
#[ignore = "needs WINDLASS_CORPUS"]
fn agrees_with_argo_cd() {
    let folder = folder();
    let table = std::fs::read_to_string(folder.join("expected.tsv")).unwrap();
    let cases: Vec<_> = table.lines().skip(1).map(|line| line.split_once('\t').unwrap()).collect();
    assert!(cases.len() >= 130);
    let mut wrong = Vec::new();
    for (file, theirs) in cases {
        let live = parse(&std::fs::read_to_string(folder.join(file)).unwrap());
        let want = match BY_CONVENTION.into_iter().find(|(name, _)| *name == file) {
            Some((_, ours)) => (false, ours),
            None => (true, theirs),
        };
        let health = assess(&live);
        if (has_rule(&live), health.status.to_string().as_str()) != want {
            wrong.push(format!("{file}: want {want:?}, got {health:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// The percentage of the operators' objects that pass as Healthy, among those that Argo CD gives one of these statuses.
fn percent_passing(statuses: &[&str]) -> f64 {
    let (mut total, mut passing) = (0_u32, 0_u32);
    for line in std::fs::read_to_string(folder().join("operators.jsonl")).unwrap().lines() {
        let row: serde_json::Value = serde_json::from_str(line).unwrap();
        if statuses.contains(&row["expected"].as_str().unwrap()) {
            total += 1;
            passing += u32::from(assess(&row["object"].clone().into()).status == Status::Healthy);
        }
    }
    assert!(total >= 200);
    100.0 * f64::from(passing) / f64::from(total)
}

#[test]
#[ignore = "needs WINDLASS_CORPUS"]
fn conventions_tell_the_healthy_objects_of_operators_from_the_unhealthy() {
    let unhealthy = percent_passing(&["Degraded", "Progressing"]);
    let healthy = percent_passing(&["Healthy"]);
    println!("{unhealthy:.0}% of the unhealthy pass, and {healthy:.0}% of the healthy");
    assert!(unhealthy <= 25.0);
    assert!(healthy >= 93.0);
}
