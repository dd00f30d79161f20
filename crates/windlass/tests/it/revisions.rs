//! What `history`, `diff --revision` and `render --revision` show of stored revisions.

use serde_json::json;

use crate::fixtures::*;
use crate::support::TestApp;

#[test]
fn history_names_the_commit_and_the_images_that_have_changed() {
    let app = TestApp::shared();
    let idle = |name, image| deployment(name, image).with("/spec/replicas", 0);
    app.objects(&[idle("web", "example.com/web:1"), idle("cache", "cache:7")]).push();
    app.apply().succeeds();
    app.objects(&[idle("web", "example.com/web:2")]);
    let commit = app.program("git").args("-c user.name=release-bot -c user.email=t@example.com commit -qam");
    commit.arg("Drop the \x1b[2Jcache\n\nIt is not used.").succeeds();
    app.apply().succeeds();
    app.windlass("rollback $APP -n $APP --yes").succeeds();

    let history = app.windlass("history $APP -n $APP").succeeds().stdout_has("+cache:7, +web:1");
    history.stdout_has("web:1 -> 2, -cache:7").stdout_has("release-bot").never_says("\x1b").never_says("not used");
    let revisions = &app.windlass("history $APP -n $APP -o json").succeeds().json()["revisions"];
    assert_eq!(Vec::from_iter(items(revisions).map(|it| text(&it["author"]))), ["t", "release-bot", "t"]);
    assert_eq!(revisions[2]["subject"], "change");
    let changes = json!([{"old": "example.com/web:1", "new": "example.com/web:2"}, {"old": "cache:7", "new": null}]);
    assert_eq!(revisions[1]["changedImages"], changes);
}

#[test]
fn a_subject_is_stored_without_the_secret_values_of_any_app() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "a"}), json!({"name": "b"})]);
    app.source("a", &[secret("a", "hunter2h")]).source("b", &[secret("b", "hunter2hunter2")]).push();
    let commit = app.program("git").args("-c user.name=t -c user.email=t@example.com commit -q --allow-empty -m");
    commit.arg("Rotate to hunter2hunter2").succeeds();
    app.windlass("apply --yes").succeeds();
    for name in ["a", "b"] {
        let history = app.windlass(&format!("history {name} -n $APP -o json")).succeeds().json();
        assert_eq!(history["revisions"][0]["subject"], "Rotate to ***");
    }
}

#[test]
fn stored_revisions_are_shown_and_compared_without_a_secret_value() {
    const VALUES: [&str; 2] = ["hunter2hunter2", "swordfish99"];
    let app = TestApp::shared();
    for (value, only_here) in VALUES.into_iter().zip(["old", "new"]) {
        let url = config_map("url", &format!("db://shop:{value}@{only_here}"));
        app.objects(&[secret("db", value), url, config_map(only_here, ""), config_map("same", "")]).apply().succeeds();
    }
    let run = |line: &str, code| app.windlass(&format!("{line} $APP -n $APP")).run().exits(code);
    let masked = |line, code| run(line, code).never_says(VALUES[0]).never_says(VALUES[1]).never_says("aHVudGVy");

    masked("render --revision 1", 0).stdout_has("db://shop:***@old").stdout_has("key: (hidden)");
    assert_eq!(items(&masked("render --revision 2 -o json", 0).json()["items"]).count(), 4);
    let diff = masked("diff --revision 1..2", 1).stdout_has("--- revision-1/").stdout_lacks("same");
    assert_eq!(diff.stdout, masked("diff --revision 2", 1).stdout);
    let diffs = masked("diff --revision 1..2 -o json", 1).json();
    let entries = items(&diffs["diffs"]).map(|it| format!("{} {}", text(&it["action"]), text(&it["object"]["name"])));
    assert_eq!(Vec::from_iter(entries), ["create new", "delete old", "update url", "update db"]);
    assert_eq!(masked("diff --revision 2..2", 0).stdout, "");

    run("diff --revision 1..7", 2).stderr_has("no revision 7");
    run("diff --revision 1", 2).stderr_has("no revision before 1");
    run("diff --revision 1..x", 2).stderr_has("such as 3..5");
    run("render --revision 7", 1).stderr_has("no revision 7");
    run("render --revision 1 --decrypt", 1).stderr_has("cannot be used with");
}
