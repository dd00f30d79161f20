//! The crate `validation` against the API server: what it refuses the server refuses, and what it passes the server takes.
//! `WINDLASS_SEEDS=0..200` tries more generated patterns and updates.

use fastrand::Rng;
use serde_json::{Value, json};
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{FileName, Node};
use windlass_validation::{Findings, Validator};

use crate::fixtures::{Edit, items, text, widget, widget_crd};
use crate::support::{Api, TestApp, eventually, seeds};

const SEEDS: std::ops::Range<u64> = 0..2;

/// A CRD whose version v1 has a field for each row of a table. Its version v0 takes anything, to store invalid objects.
struct Oracle {
    app: TestApp,
    api: Api,
    minor_version: u64,
    version: Node,
    validator: Validator,
    stored: usize,
    disagreements: Vec<String>,
}

impl Oracle {
    fn new(rows: &mut Vec<Value>) -> Self {
        let app = TestApp::shared();
        let api = app.cluster().api();
        let minor_version = text(&api.get("/version").unwrap()["minor"]).trim_end_matches('+').parse().unwrap();
        rows.retain(|row| row["since"].as_u64().unwrap_or(0) <= minor_version);
        let fields = rows.iter().enumerate().map(|(index, row)| (format!("f{index}"), completed(&row["schema"])));
        let fields = Value::Object(fields.collect());
        let mut crd = widget_crd().with("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties", fields);
        let anything = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = crd["spec"]["versions"].as_array_mut().unwrap();
        versions.push(json!({"name": "v0", "served": true, "storage": false, "schema": anything}));
        let version = versions[0].clone().into();
        let crd = serde_json::from_str(&crd.to_string().replace("$APP", &app.name)).unwrap();
        api.send("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", Some(crd));
        let validator = Validator::default();
        let oracle = Self { app, api, minor_version, version, validator, stored: 0, disagreements: Vec::new() };
        eventually("the CRD is served", || oracle.api.get(&oracle.path("v1")));
        oracle
    }

    fn path(&self, version: &str) -> String {
        format!("/apis/{0}.test/{version}/namespaces/{0}/widgets", self.app.name)
    }

    fn object(&self, version: &str, name: &str, spec: &Value) -> Value {
        widget(name, "").with("/apiVersion", format!("{}.test/{version}", self.app.name)).with("/spec", spec.clone())
    }

    /// Stores an object, whether it is valid or not, and reads it back.
    fn store(&mut self, spec: &Value) -> Option<Value> {
        self.stored += 1;
        let name = format!("old-{}", self.stored);
        self.api.try_send("POST", &self.path("v0"), Some(self.object("v0", &name, spec)))?;
        self.api.get(&format!("{}/{name}", self.path("v1")))
    }

    /// Has both judge the creation of an object with this spec, or the update of `old` to it.
    fn compare(&mut self, spec: &Value, old: Option<&Value>) -> Findings {
        let (method, path, object) = match old {
            None => ("POST", self.path("v1"), self.object("v1", "new", spec)),
            Some(old) => {
                let path = format!("{}/{}", self.path("v1"), text(&old["metadata"]["name"]));
                ("PUT", path, old.clone().with("/spec", spec.clone()))
            }
        };
        let is_accepted = self.api.try_send(method, &format!("{path}?dryRun=All"), Some(object.clone())).is_some();
        let findings = self.validator.check(&self.version, &object.into(), old.cloned().map(Node::from).as_ref());
        // Servers before 1.30 do not let an invalid value be.
        let is_sure = findings.undecided.is_none() && (old.is_none() || self.minor_version >= 30);
        if if findings.faults.is_empty() { is_sure && !is_accepted } else { is_accepted } {
            let old = old.map(|old| old["spec"].to_string());
            self.disagreements.push(format!("{spec} after {old:?}: accepted is {is_accepted}, but {findings:?}"));
        }
        findings
    }

    #[track_caller]
    fn assert_agreement(&self, rows: &[Value]) {
        let is_named = |index: &usize| self.disagreements.iter().any(|it| it.contains(&format!("\"f{index}\"")));
        let schemas: Vec<_> =
            (0..rows.len()).filter(is_named).map(|at| format!("f{at}: {}", rows[at]["schema"])).collect();
        assert!(self.disagreements.is_empty(), "{}\n{}", self.disagreements.join("\n"), schemas.join("\n"));
    }
}

/// Spells out the table's `rules`, and bounds all sizes, without which the server finds the rules too costly.
fn completed(schema: &Value) -> Value {
    let Some(map) = schema.as_object() else { return schema.clone() };
    let mut map: serde_json::Map<_, _> = map.iter().map(|(key, value)| (key.clone(), completed(value))).collect();
    if let Some(rules) = map.remove("rules") {
        map.insert("x-kubernetes-validations".into(), items(&rules).map(|rule| json!({"rule": rule})).collect());
    }
    let keyword = match schema["type"].as_str() {
        Some("string") => "maxLength",
        Some("array") => "maxItems",
        Some("object") => "maxProperties",
        _ => return map.into(),
    };
    map.entry(keyword).or_insert(50.into());
    map.into()
}

fn table() -> Vec<Value> {
    let documents = yaml::parse(include_str!("table.yaml"), FileName::new("table.yaml"), Dialect::Kubectl).unwrap();
    serde_json::from_str(&documents[0].to_json()).unwrap()
}

fn spec(field: usize, value: &Value) -> Value {
    json!({format!("f{field}"): value})
}

#[test]
fn values_are_judged_as_the_server_judges_them() {
    let mut rows = table();
    let mut oracle = Oracle::new(&mut rows);
    for (field, row) in rows.iter().enumerate() {
        for value in items(&row["values"]) {
            let findings = oracle.compare(&spec(field, value), None);
            if findings.faults.is_empty() && findings.undecided.is_some() {
                oracle.disagreements.push(format!("{} is undecided", spec(field, value)));
            }
        }
        for value in items(&row["open"]) {
            oracle.compare(&spec(field, value), None);
        }
    }

    // Every value replaces every other where rules see both, or a part may stay as it is. Elsewhere a few do.
    let mut rngs: Vec<_> = seeds(SEEDS).map(Rng::with_seed).collect();
    for (field, row) in rows.iter().enumerate() {
        let schema = row["schema"].to_string();
        let is_about_updates = ["oldSelf", "list-type", "allOf"].iter().any(|word| schema.contains(word));
        let values: Vec<_> = items(&row["values"]).chain(items(&row["open"])).collect();
        for old in &values {
            if !is_about_updates && !rngs.iter_mut().any(|rng| rng.u8(..20) == 0) {
                continue;
            }
            let Some(old) = oracle.store(&spec(field, old)) else { continue };
            for value in &values {
                oracle.compare(&spec(field, value), Some(&old));
            }
        }
    }
    oracle.assert_agreement(&rows);
}

#[test]
fn generated_patterns_match_what_they_match_in_go() {
    const ATOMS: &str =
        r"a K é . \d \D \s \S \w \W \. \- \< \x61 \141 \pL \PL \p{Lu} } ] {a} & ~ # \Qa.\E (a|\d) (?i:k) (?s:.)";
    const MEMBERS: &str = r"a-k é \d \W \s \- \] [ && ~~ +-- . $ { [:alpha:] [:^digit:] \pN \n";
    const ANCHORS: [&str; 8] = ["", "", "", "^", "$", r"\b", r"\B", r"\z"];
    const COUNTS: [&str; 9] = ["", "", "", "*", "+", "?", "{2}", "{0,1}?", "{,1}"];
    const CHARACTERS: &str = "aakKé1٣ \u{a0}\n.-,<[]{}&~_";
    fn word(words: &'static str, rng: &mut Rng) -> &'static str {
        rng.choice(words.split(' ').collect::<Vec<_>>()).unwrap()
    }
    let term = |rng: &mut Rng| {
        let atom = match rng.u8(..4) {
            0 => format!("[{}{}]", word(MEMBERS, rng), word(MEMBERS, rng)),
            1 => format!("[^{}]", word(MEMBERS, rng)),
            _ => word(ATOMS, rng).into(),
        };
        format!("{}{atom}{}", rng.choice(ANCHORS).unwrap(), rng.choice(COUNTS).unwrap())
    };
    let characters: Vec<_> = CHARACTERS.chars().collect();
    let mut rows = Vec::new();
    for rng in &mut seeds(SEEDS).map(Rng::with_seed).collect::<Vec<_>>() {
        for _ in 0..6 {
            let pattern: String = (0..rng.usize(1..3)).map(|_| term(rng)).collect();
            let mut text = || (0..rng.usize(..4)).map(|_| characters[rng.usize(..characters.len())]).collect();
            let values: Vec<String> = (0..8).map(|_| text()).collect();
            rows.push(json!({"schema": {"type": "string", "pattern": pattern}, "values": values}));
        }
    }
    let mut oracle = Oracle::new(&mut rows);
    for (field, row) in rows.iter().enumerate() {
        for value in items(&row["values"]) {
            assert_eq!(oracle.compare(&spec(field, value), None).undecided, None, "{row}");
        }
    }
    oracle.assert_agreement(&rows);
}

#[test]
fn a_rule_that_runs_away_or_nests_without_end_is_undecided() {
    let numbers: Vec<_> = (0..300).collect();
    for rule in [
        "self.all(a, self.all(b, self.all(c, self.all(d, a + b + c + d >= 0)))) && false || self[0] > 0".into(),
        format!("{}false{}", "(".repeat(5000), ")".repeat(5000)),
        format!("0{} < 0", " + 1".repeat(4000)),
        format!("['aa']{}[0] == ''", ".map(a, a + a + a + a)".repeat(30)),
    ] {
        let list = json!({"type": "array", "items": {"type": "integer"}, "x-kubernetes-validations": [{"rule": rule}]});
        let version = json!({"schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": list}}}});
        let findings = Validator::default().check(&version.into(), &json!({"spec": numbers}).into(), None);
        assert!(findings.faults.is_empty() && findings.undecided.is_some(), "{findings:?}");
    }
}
