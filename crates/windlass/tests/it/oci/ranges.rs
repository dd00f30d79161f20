//! Ranges of versions, beside Helm's and over the tags of git.

use serde_json::json;
use windlass_fetch::versions::{Range, Version};

use super::{config_map, project};
use crate::support::{TestApp, seeds};

const OPERATORS: [&str; 13] = ["", "=", "!=", ">", "<", ">=", "=>", "<=", "=<", "~", "~>", "^", ">= "];
const PRERELEASES: [&str; 5] = ["-0", "-rc.2", "-rc.10", "-rc.a", "-rc"];

fn version(random: &mut fastrand::Rng, parts: &[&str]) -> String {
    let numbers: Vec<_> = (0..random.usize(1..=4).min(3)).map(|_| *random.choice(parts).unwrap()).collect();
    let prerelease = if random.u8(..4) == 0 { random.choice(PRERELEASES).unwrap() } else { "" };
    let (start, end) = random.choice([("", ""), ("", ""), ("v", ""), ("", "+b-1")]).unwrap();
    format!("{start}{}{prerelease}{end}", numbers.join("."))
}

fn range(random: &mut fastrand::Rng) -> String {
    let bound = |random: &mut fastrand::Rng| version(random, &["0", "0", "1", "1", "2", "2", "x", "*"]);
    let term = |random: &mut fastrand::Rng| format!("{}{}", random.choice(OPERATORS).unwrap(), bound(random));
    match random.u8(..8) {
        0 => format!("{} - {}", bound(random), bound(random)),
        1 => format!("{} || {}", term(random), range(random)),
        2 | 3 => format!("{}{}{}", term(random), random.choice([" ", ",", " , "]).unwrap(), term(random)),
        _ => term(random),
    }
}

#[test]
fn a_range_admits_what_helms_does() {
    let app = TestApp::offline();
    app.write("c/Chart.yaml", "apiVersion: v2\nname: c\nversion: 1.0.0\n");
    let row = "{{ range $.Values.versions }}{{ semverCompare $range . | ternary 1 0 }}{{ end }}";
    app.write(
        "c/templates/rows.yaml",
        &format!("{{{{ range $range := .Values.ranges }}}}\n#={row}{{{{ end }}}}\nkind: A"),
    );
    for seed in seeds(0..1) {
        let mut random = fastrand::Rng::with_seed(seed);
        let versions: Vec<_> = (0..60).map(|_| version(&mut random, &["0", "1", "2"])).collect();
        let ranges: Vec<_> = (0..300).map(|_| range(&mut random)).collect();
        app.write("c/values.yaml", &json!({"versions": versions, "ranges": ranges}).to_string());
        let output = app.program("helm").args("template c").succeeds().stdout;
        let rows: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("#=")).collect();
        assert_eq!(rows.len(), ranges.len());
        for (text, row) in ranges.iter().zip(rows) {
            let range: Range = text.parse().unwrap();
            for (version, verdict) in versions.iter().zip(row.chars()) {
                let is_admitted = range.admits(&Version::parse(version).unwrap());
                assert_eq!(is_admitted, verdict == '1', "seed {seed}: {version} in {text}");
            }
        }
    }
    for text in ["", "main", "1.2.3.4", ">=", "1 ||", "1,", "1 - ", "1.2-", "99999999999999999999"] {
        assert!(text.parse::<Range>().is_err(), "{text}");
    }
}

#[test]
fn a_git_source_takes_the_highest_tag_in_its_range() {
    let app = TestApp::offline();
    let git = |line: &str| {
        app.program("git").args("-c user.name=t -c user.email=t@example.test -C repo").args(line).succeeds()
    };
    app.program("git").args("init -q repo").succeeds();
    for (tag, flags) in [("v1.10.0", "-m annotated"), ("1.9.0", ""), ("1.11", ""), ("2.0.0", "")] {
        app.write("repo/map.yaml", &config_map(tag));
        for line in ["add -A", "commit -qm change", &format!("tag {tag} {flags}")] {
            git(line);
        }
    }
    let render = |fields: &str| {
        project(&app, &format!("{{git: {{url: repo, {fields}}}, path: .}}"));
        app.windlass("render")
    };
    render("semver: 1.x").succeeds().stdout_has("is-v1.10.0-here");
    render("semver: <1.10").succeeds().stdout_has("is-1.9.0-here");
    render("semver: 3.x").fails().stderr_has("no tag is in that range");
    render("semver: 1.x, ref: main").fails().stderr_has("either `ref` or `semver`");
}
