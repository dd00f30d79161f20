//! Commit statuses.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::receiver::{Receiver, Reply};
use super::rig::Agent;
use crate::fixtures::*;
use crate::support::{TestApp, eventually};

const CREATED: Reply = Reply::With("201 Created", "{}");
const GITHUB: &str = "/api/v3/repos/org/shop/statuses/";
const GITLAB: &str = "/api/v4/projects/org%2Fshop/statuses/";
const GITEA: &str = "/api/v1/repos/org/shop/statuses/";

fn forge(service: &str, receiver: &Receiver) -> Value {
    json!({"type": service, "url": format!("{}/org/shop.git", receiver.url), "tokenFrom": {"env": "TOKEN"}})
}

/// The statuses that a commit has been given, but for the one that only a slow release gets.
fn statuses(receiver: &Receiver, api: &str, commit: &str) -> Vec<String> {
    let posts = receiver.posts(&format!("{api}{commit}")).into_iter().filter(|post| post.is_taken);
    let show = |body: &Value| {
        let name = body.get("context").unwrap_or(&body["name"]);
        format!("{} {}: {}", text(name), text(&body["state"]), text(&body["description"]))
    };
    posts.map(|post| show(&post.json)).filter(|status| !status.ends_with("deploying")).collect()
}

#[test]
fn each_forge_gets_the_state_of_each_commit_once() {
    let is_first = AtomicBool::new(true);
    let receiver = Receiver::start(move |post| match post.path.starts_with(GITLAB) {
        true if post.json["state"] == "pending" => Reply::With("400 Bad Request", "Cannot transition status"),
        true if is_first.swap(false, Ordering::SeqCst) => Reply::With("409 Conflict", ""),
        _ => CREATED,
    });
    let app = TestApp::shared();
    let entries = ["github", "gitlab", "gitea"].map(|it| forge(it, &receiver).with("/link", receiver.url.as_str()));
    app.project(&[json!({"name": "a"}), json!({"name": "b"})]).notifying(json!(entries));
    let start = || Agent::start(&app, app.agent().env("TOKEN", "t0ken"));
    let all_get = |commit: &str, words: &str| [GITHUB, GITLAB, GITEA].map(|api| receiver.gets(api, &[commit, words]));
    let good = app.source("a", &[config_map("a", "1")]).source("b", &[config_map("b", "1")]).push();
    let agent = start();
    let [github, gitlab, gitea] = all_get(&good, "success");
    let want = json!({"state": "success", "description": "2 apps are in sync", "target_url": receiver.url});
    assert_eq!(gitlab.json, want.clone().with("/name", "windlass"));
    assert_eq!([&github.json, &gitea.json], [&want.with("/context", "windlass"); 2]);
    assert_eq!(
        [&github.headers["authorization"], &gitlab.headers["private-token"], &gitea.headers["authorization"]],
        ["Bearer t0ken", "t0ken", "token t0ken"]
    );

    app.write("b/typo.yaml", "kind: [");
    let refused = app.push();
    all_get(&refused, "failed: b");
    agent.stop();
    let agent = start();
    agent.says("Refused", "typo");
    agent.fetches(3);
    app.write("windlass.yaml", "apps: [");
    let unreadable = app.push();
    all_get(&unreadable, "cannot be read");
    for (api, failure) in [(GITHUB, "failure"), (GITLAB, "failed"), (GITEA, "failure")] {
        let want = [
            ["windlass success: 2 apps are in sync".to_owned()],
            [format!("windlass {failure}: failed: b")],
            [format!("windlass {failure}: the project cannot be read")],
        ];
        assert_eq!([&good, &refused, &unreadable].map(|commit| statuses(&receiver, api, commit)), want);
    }
}

#[test]
fn replicas_give_each_target_one_status_and_close_one_that_is_superseded() {
    let (app, receiver) = (TestApp::shared(), Receiver::start(|_| CREATED));
    let targets = json!([{"name": "test"}, {"name": "prod", "namespace": "$APP-2", "stage": 2}]);
    let small = |n| json!({"name": format!("a{n}"), "source": "small", "vars": {"NAME": format!("a{n}")}});
    let apps: Vec<_> = (0..6).map(small).chain([json!({"name": "web", "targets": targets})]).collect();
    let hook = json!({"type": "webhook", "url": format!("{}/hook", receiver.url), "events": ["AwaitingApproval"]});
    app.project(&apps).notifying(json!([forge("github", &receiver), hook]));
    let project = std::fs::read_to_string(app.dir().join("windlass.yaml")).unwrap();
    app.write("windlass.yaml", &format!("{project}stages: [{{stage: 2, approval: manual}}]\n"));
    let first = app.source("small", &[config_map("${NAME}", "1")]).source("web", &[config_map("web", "1")]).push();
    let agents = [(); 2].map(|()| Agent::start(&app, app.agent().env("TOKEN", "t0ken")));
    let has = |commit: &str, count: usize| {
        let mut all = eventually("the statuses are posted", || {
            Some(statuses(&receiver, GITHUB, commit)).filter(|all| all.len() >= count)
        });
        all.sort();
        all
    };
    let want = [
        "windlass success: 6 apps are in sync",
        "windlass/prod pending: waiting: web",
        "windlass/test success: 1 app is in sync",
    ];
    assert_eq!(has(&first, 3), want);

    let second = app.source("web", &[config_map("web", "2")]).push();
    assert_eq!(has(&second, 3), want);
    let closed = has(&first, 4).remove(1);
    assert!(closed.starts_with(&format!("windlass/prod error: superseded by {}", &second[..7])), "{closed}");
    app.windlass("promote web --target prod").succeeds();
    assert_eq!(has(&second, 4)[2], "windlass/prod success: 1 app is in sync");
    assert_eq!(agents.map(Agent::stop), [Some(0); 2]);
    assert_eq!([&first, &second].map(|commit| statuses(&receiver, GITHUB, commit).len()), [4, 4]);
    assert_eq!(receiver.events("/hook", "web"), ["AwaitingApproval"; 2], "there is one for each release");
}

#[test]
fn agents_that_follow_different_parts_of_a_repository_have_different_statuses() {
    let (app, receiver) = (TestApp::shared(), Receiver::start(|_| CREATED));
    app.project(&[json!({"name": "a"})]).notifying(json!([forge("gitea", &receiver)]));
    app.source("clusters/eu/a", &[config_map("a", "1")]);
    std::fs::rename(app.dir().join("windlass.yaml"), app.dir().join("clusters/eu/windlass.yaml")).unwrap();
    let commit = app.push();
    app.program("git").args("push -q origin main:live").succeeds();
    let narrowed = app.agent().args("--ref refs/heads/live --path ./clusters/eu/windlass.yaml --app a");
    let _agent = Agent::start(&app, narrowed.env("TOKEN", "t0ken"));
    assert_eq!(receiver.gets(GITEA, &[&commit, "success"]).json["context"], "windlass/live/clusters/eu/a");
}
