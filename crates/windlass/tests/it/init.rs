//! `windlass init`: the command itself here, and what it makes of each kind of repository in the modules.

mod controllers;
mod examples;
mod plain;

use std::fs;

use serde_json::{Value, json};
use windlass_formats::Project;
use windlass_manifest::FileName;
use windlass_manifest::yaml::{self, Dialect};

use crate::support::TestApp;

/// Writes below `repo` each file that follows a line `=== PATH`.
fn repository(files: &str) -> TestApp {
    let app = TestApp::offline();
    add(&app, files);
    app
}

fn add(app: &TestApp, files: &str) {
    app.files(&files.replace("=== ", "=== repo/"));
}

fn config_map(name: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}\n")
}

/// What `init` printed, which has been read as a project.
struct Drafted {
    project: Value,
    result: Value,
}

#[track_caller]
fn drafted(app: &TestApp, flags: &str) -> Drafted {
    let result = app.windlass(&format!("init repo{flags} --print -o json")).succeeds().json();
    let text = result["text"].as_str().unwrap();
    let document = yaml::parse(text, FileName::new("windlass.yaml"), Dialect::Settings).unwrap().remove(0);
    Project::read(&document).unwrap_or_else(|problems| panic!("{problems:?}\n{text}"));
    Drafted { project: serde_json::to_value(&document).unwrap(), result }
}

impl Drafted {
    fn names(&self) -> String {
        let apps = self.project["apps"].as_array().unwrap().iter();
        apps.map(|app| app["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    fn text(&self) -> &str {
        self.result["text"].as_str().unwrap()
    }

    /// Without its name.
    #[track_caller]
    fn app(&self, name: &str) -> Value {
        let app = self.project["apps"].as_array().unwrap().iter().find(|app| app["name"] == name);
        let mut app = app.unwrap_or_else(|| panic!("no app {name} in\n{}", self.text())).clone();
        app.as_object_mut().unwrap().remove("name");
        app
    }

    /// These and no others were not carried over, in this order, and the file says so too.
    #[track_caller]
    fn lists(&self, starts: &[&str]) {
        let comments = self.text().split_once("# Not carried over:\n").map_or("", |(_, rest)| rest);
        let lines: Vec<&str> = comments.lines().map_while(|line| line.strip_prefix("# - ")).collect();
        assert_eq!(lines.len(), self.result["notCarriedOver"].as_array().unwrap().len());
        let fits = lines.len() == starts.len() && lines.iter().zip(starts).all(|(line, start)| line.starts_with(start));
        assert!(fits, "expected {starts:#?} in\n{}", self.text());
    }
}

#[test]
fn it_writes_once_and_overwrites_nothing() {
    let app = repository(&format!("=== web/a.yaml\n{}=== web/broken.yaml\na: [\n", config_map("a")));
    let file = app.dir().join("repo/windlass.yaml");
    let printed = app.windlass("init repo --print").succeeds().stderr_has("web/broken.yaml:").stdout;
    assert!(!file.exists());

    let written = app.windlass("init repo").succeeds().stdout_has("Wrote repo/windlass.yaml with 1 app.");
    written.stdout_has("Not carried over:\n  web/broken.yaml:");
    assert_eq!(fs::read_to_string(&file).unwrap(), printed);
    assert_eq!(app.windlass("init repo --print").succeeds().stdout, printed);

    fs::write(&file, "mine").unwrap();
    app.windlass("init repo").fails().stderr_has("repo/windlass.yaml exists already");
    assert_eq!(fs::read_to_string(&file).unwrap(), "mine");

    fs::remove_file(&file).unwrap();
    std::os::unix::fs::symlink("elsewhere", &file).unwrap();
    assert_eq!(app.windlass("init repo -o json").fails().json()["event"], "error");
    assert!(!app.dir().join("repo/elsewhere").exists());

    fs::remove_file(&file).unwrap();
    let result = app.windlass("init repo -o json").succeeds().json();
    assert_eq!(result["file"], "repo/windlass.yaml");
    assert_eq!(result["apps"], json!([{"name": "web", "from": "web", "contexts": []}]));
}

#[test]
fn with_nothing_to_deploy_it_writes_nothing() {
    let app = repository("=== ci.yaml\nsteps: []\n");
    app.windlass("init repo").fails().stderr_has("found nothing to deploy in repo");
    app.windlass("init missing").fails().stderr_has("cannot read the directory missing");
    app.windlass("init repo/ci.yaml").fails().stderr_has("cannot read the directory repo/ci.yaml");
    assert!(!app.dir().join("repo/windlass.yaml").exists());
}

#[test]
fn text_from_the_repository_stays_text() {
    let name = "a\nkind: x\x1b[2J\u{2028}#";
    let app = repository("");
    app.write(&format!("repo/{name}/a.yaml"), &config_map("a"));
    app.write(&format!("repo/b{name}.yaml"), "a: [");
    let draft = drafted(&app, "");
    assert_eq!(draft.app("a-kind-x-2j"), json!({"source": name}));
    draft.lists(&["ba\\nkind: x\\u{1b}[2J\\u{2028}#.yaml:"]);
    app.windlass("init repo").succeeds().never_says("\x1b").never_says("\nkind");
}

#[test]
fn line_endings_and_encodings_make_no_difference() {
    let app = examples::copy("flux", TestApp::offline());
    let clean = drafted(&app, "");
    for file in ["clusters/main/apps.yaml", "apps/kustomization.yaml", "apps/catalog/app/release.yaml"] {
        let path = app.dir().join("repo").join(file);
        let text = format!("\u{feff}{}---\n", fs::read_to_string(&path).unwrap()).replace('\n', "\r\n");
        fs::write(path, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>()).unwrap();
    }
    assert_eq!(drafted(&app, "").text(), clean.text());
}
