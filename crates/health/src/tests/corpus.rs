use std::path::PathBuf;

use super::parse;
use crate::{assess, has_rule};

/// Argo CD has no rule for these kinds and gives them no health. Here the kstatus fallback answers, and finds
/// neither a generation nor a condition that speaks against them.
const FALLBACK: [&str; 3] =
    ["builtin/application-degraded.yaml", "builtin/application-healthy.yaml", "builtin/knative-service.yaml"];

#[test]
#[ignore = "needs WINDLASS_CORPUS"]
fn agrees_with_argo_cd() {
    let folder = PathBuf::from(std::env::var_os("WINDLASS_CORPUS").unwrap()).join("health");
    let table = std::fs::read_to_string(folder.join("expected.tsv")).unwrap();
    let cases: Vec<_> = table.lines().skip(1).map(|line| line.split_once('\t').unwrap()).collect();
    assert!(cases.len() >= 130);
    let mut wrong = Vec::new();
    for (file, theirs) in cases {
        let live = parse(&std::fs::read_to_string(folder.join(file)).unwrap());
        let want = if FALLBACK.contains(&file) { (false, "Healthy") } else { (true, theirs) };
        let health = assess(&live);
        if (has_rule(&live), health.status.to_string().as_str()) != want {
            wrong.push(format!("{file}: want {want:?}, got {health:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
