//! Encrypted files, made by the real sops with a key of the test's own.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use windlass_render::Options;

use super::declared::declare;
use super::{config_map, has_own_home, names, objects};
use crate::support::{Run, TestApp};

const ONLY_DATA: &str = "--encrypted-regex ^(data|stringData)$";

pub struct Vault {
    pub app: TestApp,
    recipient: String,
}

impl Vault {
    pub fn new(app: TestApp) -> Self {
        app.program("age-keygen").args("-o key").succeeds();
        let recipient = app.program("age-keygen").args("-y key").succeeds().stdout.trim().to_owned();
        Self { app, recipient }
    }

    /// Writes the file, and returns its text.
    pub fn encrypt(&self, path: &str, text: &str, flags: &str) -> String {
        let file = self.app.write(path, text);
        self.app
            .program("sops")
            .args("--encrypt --in-place --age")
            .arg(&self.recipient)
            .args(flags)
            .arg(path)
            .succeeds();
        fs::read_to_string(file).unwrap()
    }

    pub fn windlass(&self, line: &str) -> Run {
        self.app.windlass(line).env("SOPS_AGE_KEY_FILE", self.app.dir().join("key"))
    }

    /// Puts a script in the place of `program`, in which `$REAL` is that program.
    fn wrapping(&self, program: &str, script: &str, run: Run) -> Run {
        let path = std::env::var("PATH").unwrap();
        let text = format!("#!/bin/sh\nREAL=$(PATH='{path}' command -v {program})\n{script}\n");
        let file = self.app.write(&format!("bin/{program}"), &text);
        fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
        run.env("PATH", format!("{}/bin:{path}", self.app.dir().display()))
    }
}

fn secret(name: &str, password: &str) -> String {
    format!("apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\nstringData:\n  password: {password}\n")
}

fn decoded(secret: &Value, key: &str) -> String {
    String::from_utf8(STANDARD.decode(secret["data"][key].as_str().unwrap().replace('\n', "")).unwrap()).unwrap()
}

#[test]
fn manifests_are_decrypted_only_when_asked() {
    let vault = Vault::new(TestApp::offline());
    let app = &vault.app;
    let both = vault.encrypt("m/a.yaml", &(secret("a", "sesame-a") + "---\n" + &secret("b", "sesame-b")), ONLY_DATA);
    let whole = vault.encrypt("m/a.yaml", &secret("c", "sesame-c"), "");
    app.write("m/a.yaml", &format!("\u{feff}---\n{both}---\n{}---\n{whole}", config_map("d")).replace('\n', "\r\n"));
    let json = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "e"}, "data": {"x": "c2VzYW1l"}});
    let embedded = STANDARD.encode(vault.encrypt("m/b.json", &json.to_string(), ONLY_DATA));
    app.write("m/c.yaml", &format!("{}data: {{file: {embedded}}}", secret("f", "open")));
    app.write("m/.sops.yaml", "creation_rules: []");

    let clear = objects(vault.windlass("render m --decrypt"));
    assert_eq!(names(&clear), "Secret/a Secret/b ConfigMap/d Secret/c Secret/e Secret/f");
    let passwords = [0, 1, 3].map(|index| clear[index]["stringData"]["password"].as_str().unwrap());
    assert_eq!((passwords, &clear[4]), (["sesame-a", "sesame-b", "sesame-c"], &json));
    assert_eq!(serde_json::from_str::<Value>(&decoded(&clear[5], "file")).unwrap(), json);

    let outcome = vault.windlass("render m").succeeds().stdout_has("password: ENC[").never_says("sesame");
    outcome.stderr_has("m/a.yaml").stderr_has("m/b.json").stderr_has("--decrypt").never_says(".sops.yaml");
    vault.windlass("render - --decrypt").stdin(both).succeeds().stdout_has("sesame-b");
}

#[test]
fn a_failure_names_the_file_and_shows_no_value() {
    let vault = Vault::new(TestApp::offline());
    let app = &vault.app;
    let good = vault.encrypt("good.yaml", &secret("a", "sesame"), ONLY_DATA);
    app.windlass("render good.yaml --decrypt").fails().stderr_has("good.yaml").stderr_has("no key");
    vault.windlass("render good.yaml --decrypt").env("PATH", "").fails().stderr_has("good.yaml").stderr_has("`sops`");
    app.write("edited.yaml", &good.replace("name: a", "name: b"));
    vault.windlass("render edited.yaml --decrypt").fails().stderr_has("edited.yaml").stderr_has("MAC is wrong");
    app.write("retyped.yaml", &good.replacen("type:str", "type:int", 1));
    vault.windlass("render retyped.yaml --decrypt").fails().stderr_has("retyped.yaml").never_says("sesame");

    let text = vault.encrypt("lines.yaml", &(secret("a", "x") + "---\n" + &secret("7", "x")), ONLY_DATA);
    let line = text.lines().position(|line| line.ends_with("name: 7")).unwrap() + 1;
    vault.windlass("render lines.yaml --decrypt").fails().stderr_has(&format!("lines.yaml:{line}"));
}

#[test]
fn a_kustomization_decrypts_each_file_once_before_it_changes_it() {
    let vault = Vault::new(TestApp::offline());
    let app = &vault.app;
    vault.encrypt("k/s.yaml", &secret("s", "sesame"), ONLY_DATA);
    vault.encrypt("k/patch.yaml", &secret("s", "x").replace("password", "user"), ONLY_DATA);
    let files =
        [("a.ini", "[s]\nk = v\n"), ("a.json", "{\n\t\"k\": 1\n}\n"), ("a.yaml", "k: v\n"), ("a.key", "a\r\nb")];
    files.iter().for_each(|(name, text)| _ = vault.encrypt(&format!("k/{name}"), text, ""));
    app.write("k/env.enc", &vault.encrypt("a.env", "TOKEN=a b\n", "").replace('\n', "\r\n"));
    let generator = "{name: g, envs: [env.enc], files: [a.ini, a.json, a.yaml, a.key, again=a.key]}";
    let fields = "namespace: shop\nnamePrefix: x-\nresources: [s.yaml]\npatches: [{path: patch.yaml}]";
    app.write("k/kustomization.yaml", &format!("{fields}\nsecretGenerator: [{generator}]"));

    let counted = "echo >>runs; exec \"$REAL\" \"$@\"";
    let clear = objects(vault.wrapping("sops", counted, vault.windlass("render k --decrypt")));
    assert_eq!(clear[1]["metadata"], json!({"name": "x-s", "namespace": "shop"}));
    assert_eq!((&clear[1]["stringData"], clear[1].get("sops")), (&json!({"password": "sesame", "user": "x"}), None));
    for (key, text) in files.into_iter().chain([("TOKEN", "a b")]) {
        assert_eq!(decoded(&clear[0], key), text);
    }
    assert_eq!(fs::read_to_string(app.dir().join("runs")).unwrap().lines().count(), 7);

    assert_eq!(vault.windlass("build k").succeeds().stdout, app.program("kustomize").args("build k").succeeds().stdout);
    app.windlass("render k").succeeds().stderr_has("k/env.enc").stderr_has("k/patch.yaml");
}

#[test]
fn what_is_left_out_needs_no_key_unless_its_values_are_used() {
    let vault = Vault::new(TestApp::offline());
    let app = &vault.app;
    vault.encrypt("base/s.yaml", &secret("s", "sesame"), ONLY_DATA);
    app.write("base/c.yaml", &config_map("c"));
    let delete = "{apiVersion: v1, kind: Secret, metadata: {name: s}, $patch: delete}";
    app.write("k/kustomization.yaml", &format!("resources: [../base]\npatches: [{{patch: '{delete}'}}]"));
    app.write("base/kustomization.yaml", "resources: [s.yaml, c.yaml]");
    assert_eq!(names(&objects(app.windlass("render k --decrypt"))), "ConfigMap/c");
    let target = "{select: {name: c}, fieldPaths: [data.a], options: {create: true}}";
    let copy = format!("{{source: {{name: s, fieldPath: stringData.password}}, targets: [{target}]}}");
    app.write("base/kustomization.yaml", &format!("resources: [s.yaml, c.yaml]\nreplacements: [{copy}]"));
    app.windlass("render k --decrypt").fails().stderr_has("base/s.yaml").stderr_has("no key");
}

#[test]
fn what_was_encrypted_is_noted_as_secret_and_nothing_else() {
    if !has_own_home() {
        return;
    }
    let vault = Vault::new(TestApp::offline());
    let app = &vault.app;
    let keys = std::env::home_dir().unwrap().join(if cfg!(target_os = "macos") {
        "Library/Application Support"
    } else {
        ".config"
    });
    fs::create_dir_all(keys.join("sops/age")).unwrap();
    fs::copy(app.dir().join("key"), keys.join("sops/age/keys.txt")).unwrap();
    vault.encrypt("k/s.yaml", &(secret("s", "'db: {user: one}'") + "data: {a: dHdv}"), ONLY_DATA);
    vault.encrypt("k/a.env", "A=three\nB_unencrypted=open\n", "");
    app.write("k/kustomization.yaml", "resources: [s.yaml]\nconfigMapGenerator: [{name: g, envs: [a.env]}]");
    app.write("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
    vault.encrypt("v.yaml", "list:\n# a comment\n- four\n- 5\nopen_unencrypted: open", "");
    let options = Options { decrypt: true, ..Options::default() };
    let rendered = declare(app.dir(), "[k, {path: c, valuesFiles: [v.yaml]}]", &options).unwrap();
    assert_eq!(Vec::from_iter(rendered.secret_values), ["5", "dHdv", "db: {user: one}", "four", "one", "three", "two"]);
}

#[test]
fn no_ciphertext_passes_for_a_value() {
    let vault = Vault::new(TestApp::offline());
    let app = &vault.app;
    app.write("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
    app.write("c/charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}");
    app.write("c/charts/sub/templates/s.yaml", &secret("s", "{{ .Values.password | b64enc }}"));
    vault.encrypt("c/charts/sub/values.yaml", "password: sesame", "");
    vault.windlass("render c --decrypt").fails().stderr_has("still encrypted").stderr_has("sub/templates/s.yaml");

    let quoted = vault.encrypt("a.env", "A=b\n", "").replace("=ENC", "=\"ENC").replace("]\n", "]\"\n");
    let commented = format!("// a comment\n{}", vault.encrypt("a.json", "{\"a\": 1}", ""));
    for (field, text) in [("envs", quoted), ("files", commented)] {
        app.write("k/damaged", &text);
        app.write("k/kustomization.yaml", &format!("secretGenerator: [{{name: g, {field}: [damaged]}}]"));
        vault.windlass("render k --decrypt").fails().stderr_has("k/damaged");
    }

    vault.encrypt("opaque.yaml", &secret("s", "sesame"), "--input-type binary --output-type json");
    app.windlass("render opaque.yaml").succeeds().stdout_has("data: ENC[");
    app.windlass("render opaque.yaml --decrypt").fails().stderr_has("no key");
    vault.windlass("render opaque.yaml --decrypt").succeeds().stdout_has("password: sesame");
}

#[test]
fn jsonnet_imports_are_decrypted() {
    let vault = Vault::new(TestApp::offline());
    vault.encrypt("s.json", r#"{"password": "sesame"}"#, "");
    let object = "{apiVersion: 'v1', kind: 'Secret', metadata: {name: 's'}, stringData: import 's.json'}";
    vault.app.write("main.jsonnet", object);
    assert_eq!(objects(vault.windlass("render . --decrypt"))[0]["stringData"], json!({"password": "sesame"}));
    vault.app.write("main.jsonnet", "error 'bad ' + (import 's.json').password");
    vault.windlass("render . --decrypt").fails().stderr_has("bad (hidden)");
}

#[test]
fn a_charts_values_touch_neither_the_disk_nor_a_command_line() {
    let vault = Vault::new(TestApp::shared());
    let app = &vault.app;
    let template = secret("{{ .Chart.Name }}", "{{ .Values.global.password }}-{{ .Values.global.port }}");
    app.write("sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}");
    app.write("sub/templates/deep/s.yaml", &template);
    app.program("helm").args("package sub -d c/charts").succeeds();
    let dependencies = "[{name: sub, version: 1.0.0, alias: other}]";
    app.write("c/Chart.yaml", &format!("{{apiVersion: v2, name: c, version: 1.0.0, dependencies: {dependencies}}}"));
    let hook = config_map("hook") + "  annotations: {helm.sh/hook: pre-install}\n";
    let failure = "{{ if .Values.fail }}{{ fail (print `bad/` .Values.global.password `x`) }}{{ end }}";
    app.write("c/templates/s.yaml", &format!("{template}---\n{hook}{failure}"));
    vault.encrypt("c/values.yaml", "global: {port: 5432}", "");
    vault.encrypt("v.yaml", "global: {password: open-sesame}", "");

    fs::create_dir(app.dir().join("tmp")).unwrap();
    let watched = "\"$REAL\" \"$@\"; code=$?; echo \"$@\" >>seen; find tmp -type f -exec cat {} + >>seen; exit $code";
    let apply = vault.windlass("apply c --values v.yaml --app $APP -n $APP --yes").env("TMPDIR", app.dir().join("tmp"));
    vault.wrapping("helm", watched, apply).succeeds().says("ConfigMap/hook").never_says("sesame");
    let seen = fs::read_to_string(app.dir().join("seen")).unwrap();
    assert!(seen.contains("--dry-run=server") && !seen.contains("sesame"), "{seen}");
    for name in ["secret/c", "secret/other"] {
        assert_eq!(decoded(&app.get(name), "password"), "open-sesame-5432");
    }

    vault.windlass("render c --values v.yaml --decrypt --set fail=1").fails().stderr_has("bad/").never_says("sesame");
    app.windlass("render c --values v.yaml").succeeds().stdout_has("ENC[").stderr_has("v.yaml");
    app.windlass("plan c --values v.yaml --app $APP -n $APP").fails().stderr_has("v.yaml").stderr_has("no key");
}
