//! Seeded values of 3 to 60 bytes are planted through every way in, and no command prints one.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::agent::rig::Agent;
use crate::fixtures::*;
use crate::sources::sops::Vault;
use crate::support::{Outcome, TestApp, seeds};

const WAYS: &str = "plain url settings literal envfile file sopsSecret sopsMap sopsEnv sopsJsonnet sopsValues \
    given valuesFrom targetPath varsFrom varName varKey varValues lookup";
/// What a template makes of each value that it gets.
const CHART_FIELDS: [&str; 6] = [
    r#"printf "mysql -p%s -h db" $value"#,
    "$value | upper",
    r#"$value | splitList "" | reverse | join """#,
    r#"printf "u:%s" $value | b64enc"#,
    "$value | sha256sum",
    r#"printf "level: debug\nkey: %s\n" ($value | trunc -12)"#,
];

/// One value for each way in.
struct Planted(BTreeMap<&'static str, String>);

impl Planted {
    fn new(random: &mut Rng) -> Self {
        Self(WAYS.split_whitespace().map(|way| (way, value_for(way, random))).collect())
    }

    /// Each value as it is, and as the templates reshape it.
    fn forms(&self) -> Vec<(&'static str, String)> {
        let forms = |value: &String| {
            let tail = value[value.len().saturating_sub(12)..].to_owned();
            let sum = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(value));
            let encoded = [value.clone(), format!("u:{value}")].map(|it| STANDARD.encode(it).replace('=', ""));
            let in_json = json!(value).to_string().trim_matches('"').to_owned();
            [value.clone(), in_json, value.to_uppercase(), value.chars().rev().collect(), tail, sum]
                .into_iter()
                .chain(encoded)
        };
        self.0.iter().flat_map(|(way, value)| forms(value).map(|form| (*way, form))).collect()
    }
}

/// Half of the values are short. Each starts so that no output has it by chance.
fn value_for(way: &str, random: &mut Rng) -> String {
    let length = if random.bool() { random.usize(3..8) } else { random.usize(8..=60) };
    let is_a_name = matches!(way, "varName" | "varKey");
    let (start, alphabet) = match random.usize(0..if is_a_name { 2 } else { 5 }) {
        0 => ("qy", "abcdefghijklmnopqrstuvwxyz"),
        1 => ("y3", "ghijkmnopuvw0123456789"),
        2 => ("Q7", "ghjkGHJKXYZ0123456789"),
        3 => ("q%", "xyzXYZ019-_.+*!^~"),
        _ => ("z!", if matches!(way, "url" | "settings") { "xyz019+*!^" } else { "xyz019&<>@/:=+" }),
    };
    let alphabet = Vec::from_iter(alphabet.chars());
    let length = if is_a_name { length.min(50) } else { length };
    start.chars().chain((2..length).map(|_| alphabet[random.usize(..alphabet.len())])).collect()
}

struct Shop {
    vault: Vault,
    forbidden: Vec<(&'static str, String)>,
    seed: u64,
}

impl Shop {
    fn new(seed: u64) -> Self {
        Self { vault: Vault::new(TestApp::shared()), forbidden: Vec::new(), seed }
    }

    /// Writes the project, and the Secrets that it reads from the cluster.
    fn plant(&mut self, planted: &Planted) {
        self.forbidden.extend(planted.forms());
        let value = |way: &str| planted.0[way].as_str();
        let with_data = |name: &str, data: Value| secret(name, "").with("/stringData", data);
        let variables = ["varsFrom", "varName", "varKey", "varValues"].map(|way| (way.to_owned(), json!(value(way))));
        self.vault.app.kubectl_apply(&documents(&[
            with_data("vars", Value::Object(variables.into_iter().collect())),
            with_data("values", json!({"values.yaml": json!({"valuesFrom": value("valuesFrom")}).to_string()})),
            secret("one-value", value("targetPath")),
            secret("theirs", value("lookup")),
        ]));

        let url = format!("postgres://shop:{}@db:5432/shop", value("url"));
        let settings = format!("[db]\nhost = db\npassword = {}\n", value("settings"));
        let args = json!([format!("-p{}", value("plain")), "--pin=1${varsFrom}1", "--level=debug"]);
        self.vault.app.source(
            "plain",
            &[
                with_data("login", json!({"key": value("plain"), "url": url, "settings.ini": settings})),
                deployment("web", "web:1").in_container("args", args),
                config_map("for-${varName}", "x").with("/data/of-${varKey}", "${varsFrom^^}"),
            ],
        );
        self.vault.encrypt(
            "plain/secret.yaml",
            &secret("sealed", value("sopsSecret")).to_string(),
            "--encrypted-regex ^stringData$",
        );
        self.vault.encrypt(
            "plain/map.yaml",
            &config_map("sealed", value("sopsMap")).to_string(),
            "--encrypted-regex ^data$",
        );

        let generators = json!({"generatorOptions": {"disableNameSuffixHash": true},
            "secretGenerator": [{"name": "made", "literals": [format!("a={}", value("literal"))], "envs": ["a.env"], "files": ["file"]}],
            "configMapGenerator": [{"name": "made", "envs": ["sealed.env"]}]});
        self.vault.app.write("generated/kustomization.yaml", &generators.to_string());
        self.vault.app.write("generated/a.env", &format!("B={}\n", value("envfile")));
        self.vault.app.write("generated/file", &format!("{}\n", value("file")));
        self.vault.encrypt("generated/sealed.env", &format!("C={}\n", value("sopsEnv")), "");

        self.vault.encrypt("program/sealed.json", &json!({"v": value("sopsJsonnet")}).to_string(), "");
        let data = "{a: std.asciiUpper(v), b: std.join('', std.reverse(std.stringChars(v))), level: 'debug'}";
        let object = format!("{{apiVersion: 'v1', kind: 'ConfigMap', metadata: {{name: 'program'}}, data: {data}}}");
        self.vault.app.write("program/main.jsonnet", &format!("local v = (import 'sealed.json').v; {object}"));

        self.vault.encrypt("sealed-values.yaml", &json!({"sopsValues": value("sopsValues")}).to_string(), "");
        self.write_chart();
        let chart = json!({"path": "chart", "valuesFiles": ["sealed-values.yaml"], "varsIn": "values",
            "values": {"password": value("given"), "varValues": "${varValues}"},
            "valuesFrom": [{"kind": "Secret", "name": "values"},
                {"kind": "Secret", "name": "one-value", "valuesKey": "key", "targetPath": "targetPath"}]});
        let sources = json!(["plain", "generated", "program", chart]);
        self.vault.app.project(&[json!({"name": "shop", "source": null, "sources": sources, "varsFrom": [{"kind": "Secret", "name": "vars"}]})]);
    }

    fn write_chart(&self) {
        let looked_up = r#"((lookup "v1" "Secret" .Release.Namespace "theirs").data.key | b64dec)"#;
        let values = format!(
            "list .Values.sopsValues .Values.valuesFrom .Values.targetPath .Values.varValues .Values.password {looked_up}"
        );
        let fields = CHART_FIELDS
            .iter()
            .enumerate()
            .map(|(n, field)| format!("  f{n}-{{{{ $index }}}}: {{{{ {field} | toJson }}}}\n"));
        let each = |body: &str| format!("{{{{- range $index, $value := {values} }}}}\n{body}{{{{- end }}}}\n");
        let head = |kind: &str| format!("apiVersion: v1\nkind: {kind}\nmetadata: {{name: chart}}\n");
        self.vault.app.write("chart/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
        self.vault.app.write(
            "chart/templates/map.yaml",
            &format!("{}data:\n{}", head("ConfigMap"), each(&String::from_iter(fields))),
        );
        self.vault
            .app
            .write("chart/templates/secret.yaml", &(head("Secret") + "stringData: {a: {{ toJson .Values.password }}}"));
        self.vault
            .app
            .write("chart/templates/NOTES.txt", &each("Log in with {{ $value }},\nor with {{ upper $value }}.\n"));
    }

    /// Adds a Job that fails, and that logs each value in several ways.
    fn add_failure(&self, planted: &Planted) {
        let lines =
            planted.0.values().map(|value| format!("code={value} -p{value} x{value}x {}", STANDARD.encode(value)));
        let log = Vec::from_iter(Vec::from_iter(lines).chunks(3).map(|some| some.join("; "))).join("\n");
        let leaky = job("leaky").simulating("exit-code", "1").simulating("log", &log);
        self.vault.app.write("plain/job.yaml", &leaky.to_string());
    }

    #[track_caller]
    fn check(&self, what: &str, output: &str) {
        for (way, form) in &self.forbidden {
            let line = output.lines().find(|line| line.contains(form));
            assert!(line.is_none(), "seed {}: `{what}` prints {form}, which came by {way}: {line:?}", self.seed);
        }
    }

    #[track_caller]
    fn run(&self, command: &str, code: i32) -> Outcome {
        let run = self.vault.windlass(command);
        let outcome = run.env("WINDLASS_LOG", "debug").run();
        self.check(command, &format!("{}\n{}", outcome.stdout, outcome.stderr));
        outcome.exits(code)
    }
}

#[test]
fn no_command_prints_a_planted_value() {
    for seed in seeds(0..1) {
        let mut random = Rng::with_seed(seed);
        let mut shop = Shop::new(seed);
        shop.plant(&Planted::new(&mut random));
        shop.run("diff", 1).stdout_has("--level=debug").stdout_has("mysql -p*** -h db").stdout_has("level: debug");
        shop.run("apply --yes", 0).stderr_has("Log in with ***");
        shop.run("plan --exit-code", 0);

        let rotated = Planted::new(&mut random);
        shop.plant(&rotated);
        for (command, code) in
            [("plan", 0), ("plan -o markdown", 0), ("diff -o json", 1), ("plan --out .saved -o json", 0)]
        {
            shop.run(command, code).stdout_has("program");
        }
        shop.check("the saved plan", &std::fs::read_to_string(shop.vault.app.dir().join(".saved")).unwrap());

        shop.add_failure(&rotated);
        shop.run("apply --yes -o json", 1).stdout_has("log: code=*** -p***");
        shop.run("status shop", 0).stdout_has("log: code=*** -p***");
        for command in ["status shop -o json", "history shop", "list -n $APP -o json"] {
            shop.run(command, 0);
        }
        shop.run("status -o json", 0).stdout_has("revision 2 has failed");
        shop.run("logs shop", 0).stdout_has("code=*** -p***");
        for (command, code) in
            [("render shop --revision 1", 0), ("render shop --revision 2", 0), ("diff shop --revision 1..2", 1)]
        {
            shop.run(command, code).stdout_has("program");
        }
        shop.run("history shop -o json", 0).stdout_has("leaky");

        shop.vault.app.push();
        let run = shop
            .vault
            .app
            .agent()
            .env("SOPS_AGE_KEY_FILE", shop.vault.app.dir().join("key"))
            .env("WINDLASS_LOG", "debug");
        let agent = Agent::start(&shop.vault.app, run);
        agent.says("Failed", "leaky");
        shop.check("agent", &(agent.log() + &agent.get("/metrics").1));
        agent.stop();
        shop.check(
            "the Events",
            &shop
                .vault
                .app
                .kubectl("get events --field-selector involvedObject.kind=ConfigMap -o yaml")
                .succeeds()
                .stdout,
        );

        shop.run("rollback shop --yes", 0).stdout_has("program");
        shop.run("delete shop --yes", 0);
    }
}
