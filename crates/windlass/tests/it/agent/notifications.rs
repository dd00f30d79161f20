//! Messages to webhooks and chats.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::receiver::{OK, Post, Receiver, Reply};
use super::rig::Agent;
use crate::fixtures::*;
use crate::support::{Fault, Proxy, TestApp, eventually, signal};

fn hook(receiver: &Receiver, path: &str) -> Value {
    json!({"type": "webhook", "url": format!("{}{path}", receiver.url)})
}

#[test]
fn a_signed_webhook_hears_each_change_of_state_once_also_across_a_restart() {
    let (app, receiver) = (TestApp::shared(), Receiver::start(|_| OK));
    app.kubectl_apply(&secret("signing", "the-key\n").to_string());
    let signed = hook(&receiver, "/all")
        .with("/secretFrom", json!({"secret": {"name": "signing", "key": "key"}}))
        .with("/tokenFrom", json!({"env": "TOKEN"}));
    let entries = json!([signed, hook(&receiver, "/few").with("/events", json!(["Refused"]))]);
    let project = || app.project(&[json!({"name": "a"}), json!({"name": "b"})]).notifying(entries.clone());
    let start = || Agent::start(&app, app.agent().env("TOKEN", "t0ken"));
    let commit = project().source("a", &[config_map("a", "1")]).source("b", &[config_map("b", "1")]).push();
    let agent = start();

    let post = receiver.gets("/all", &[r#""app":"a""#]);
    let want = json!({"event": "Applied", "app": "a", "target": null, "revision": 1, "commit": commit,
        "message": "revision 1: ConfigMap/a", "id": post.json["id"], "time": post.json["time"]});
    assert_eq!(post.json, want);
    assert_eq!(post.headers["x-signature"], format!("sha256={}", app.hmac("the-key", &post.body)));
    assert_eq!([&post.headers["authorization"], &post.headers["content-type"]], ["Bearer t0ken", "application/json"]);
    receiver.gets("/all", &[r#""app":"b""#]);

    let typo = app.write("a/typo.yaml", "kind: [");
    receiver.gets("/few", &["Refused", "a/typo.yaml", &app.push()]);
    receiver.gets("/all", &["Refused"]);
    agent.stop();
    // The entries move to other lines, which does not make them other destinations.
    app.write("windlass.yaml", &format!("\n{}", fs::read_to_string(app.dir().join("windlass.yaml")).unwrap()));
    app.push();
    let agent = start();
    agent.says("Refused", "a/typo.yaml");
    eventually("the other app is found in sync", || (agent.apps("synced") == ["b"]).then_some(()));
    fs::remove_file(typo).unwrap();
    receiver.gets("/all", &["InSync", &app.push()]);

    app.write("windlass.yaml", "apps: [");
    receiver.gets("/all", &["BadCommit", &app.push()]);
    agent.fetches(2);
    receiver.gets("/all", &["NewCommit", "the project can be read again", &project().push()]);
    let away = app.dir().join(".away");
    fs::rename(app.remote(), &away).unwrap();
    receiver.gets("/all", &["FetchFailed"]);
    fs::rename(&away, app.remote()).unwrap();
    receiver.gets("/all", &["FetchRecovered"]);
    agent.stop();

    assert_eq!(receiver.events("/all", "a"), ["Applied", "Refused", "InSync"]);
    assert_eq!(receiver.events("/all", "b"), ["Applied"]);
    assert_eq!([receiver.posts("/all").len(), receiver.posts("/few").len()], [8, 1]);
}

#[test]
fn replicas_that_start_together_and_hand_over_say_each_thing_once() {
    let (app, receiver) = (TestApp::shared(), Receiver::start(|_| Reply::Slowly));
    app.project(&[json!({"name": "a"}), json!({"name": "b"})]).notifying(json!([hook(&receiver, "/")]));
    app.source("a", &[config_map("a", "1")]).write("b/typo.yaml", "kind: [");
    app.push();
    let [first, second] = [(); 2].map(|()| Agent::start(&app, app.agent()));
    receiver.gets("/", &["Applied"]);
    receiver.gets("/", &["Refused"]);
    first.stop();
    let has_all = || second.apps("synced") == ["a"] && second.apps("refused") == ["b"];
    eventually("the other has taken over", || has_all().then_some(()));
    second.stop();
    assert_eq!([receiver.events("/", "a"), receiver.events("/", "b")], [["Applied"], ["Refused"]]);
}

#[test]
fn a_replica_waits_for_its_turn_and_then_leaves_out_what_has_been_said() {
    let is_held = Arc::new(AtomicBool::new(true));
    let (held, asked) = (is_held.clone(), Arc::new(AtomicBool::new(false)));
    let is_asked = asked.clone();
    let receiver = Receiver::start(move |_| {
        asked.store(true, Ordering::SeqCst);
        eventually("the answer is let go", || (!held.load(Ordering::SeqCst)).then_some(()));
        OK
    });
    let app = TestApp::shared();
    app.project(&[json!({"name": "a"})]).notifying(json!([hook(&receiver, "/")])).write("a/typo.yaml", "kind: [");
    app.push();
    let first = Agent::start(&app, app.agent());
    eventually("the first is sending", || is_asked.load(Ordering::SeqCst).then_some(()));
    // Without the first one's Lease, the second finds itself alone and has the same app.
    signal("STOP", &first.id());
    app.kubectl("delete leases -l windlass.dev/agent").succeeds();
    let second = Agent::start(&app, app.agent());
    second.says("Refused", "a/typo.yaml");
    second.fetches(2);
    signal("CONT", &first.id());
    is_held.store(false, Ordering::SeqCst);
    assert_eq!([first.stop(), second.stop()], [Some(0); 2]);
    assert_eq!(receiver.events("/", "a"), ["Refused"]);
}

#[test]
fn failures_outages_and_drift_are_told_once_and_with_no_secret_or_log() {
    let (app, receiver) = (TestApp::shared(), Receiver::start(|_| OK));
    app.kubectl_apply(&secret("vars", "s3cr3t-tag").to_string());
    let failing = json!({"name": "job", "varsFrom": [{"kind": "Secret", "name": "vars"}]});
    app.project(&[json!({"name": "web"}), failing]).notifying(json!([hook(&receiver, "/")]));
    app.source("web", &[deployment("web", "web:1"), secret("login", "s3cr3t-login")]);
    let migration = job("run-${key}").simulating("exit-code", "1").simulating("log", "a line of the log");
    app.source("job", &[migration.argo("hook", "PreSync"), config_map("job", "1")]).push();
    let agent = Agent::start(&app, app.agent());
    receiver.gets("/", &["Failed", "revision 1 has failed", "Job/run-"]);
    receiver.gets("/", &["Applied", "Deployment/web"]);

    app.patch("secret/login", json!({"stringData": {"key": "s3cr3t-edited"}}));
    receiver.gets("/", &["DriftRepaired", "Secret/login"]);
    app.crash_pods();
    receiver.gets("/", &["Unhealthy"]);
    agent.stop();

    // The successor tries the failed release again, and finds that the outage has ended.
    app.kubectl("delete pods -l app=web --wait=false").succeeds();
    let agent = Agent::start(&app, app.agent());
    receiver.gets("/", &["Recovered"]);
    agent.says("Failed", "job");
    agent.stop();
    assert_eq!(receiver.events("/", "web"), ["Applied", "DriftRepaired", "Unhealthy", "Recovered"]);
    assert_eq!(receiver.events("/", "job").iter().filter(|event| *event == "Failed").count(), 1);
    for Post { body, .. } in receiver.posts("/") {
        assert!(["s3cr3t", "czNjcjN0", "a line of the log"].iter().all(|it| !body.contains(it)), "{body}");
    }
}

#[test]
fn a_refused_commit_and_drift_that_cannot_be_repaired_are_two_states() {
    let (app, receiver) = (TestApp::shared(), Receiver::start(|_| OK));
    app.project(&[json!({"name": "a"})]).notifying(json!([hook(&receiver, "/")]));
    app.source("a", &[config_map("one", "1")]).push();
    let proxy = Proxy::plain(&app);
    let agent = Agent::start(&app, app.agent().through(&proxy));
    receiver.gets("/", &["Applied"]);
    proxy.set_rule(|it| if it.is_write() && it.path().ends_with("/one") { Fault::Status(403) } else { Fault::None });
    app.patch("configmap/one", json!({"data": {"key": "edited"}}));
    receiver.gets("/", &["drift cannot be repaired"]);

    app.write("a/typo.yaml", "kind: [");
    for _ in 0..2 {
        agent.says("NewCommit", &app.push());
        receiver.gets("/", &["Refused"]);
        proxy.take_log();
        eventually("the repair is tried again", || {
            proxy.take_log().into_iter().find(|it| it.is_write() && it.path().ends_with("/one"))
        });
    }
    proxy.set_rule(|_| Fault::None);
    receiver.gets("/", &["Recovered", "drift is repaired again"]);
    assert_eq!(receiver.events("/", "a"), ["Applied", "Failed", "Refused", "DriftRepaired", "Recovered"]);
}

#[test]
fn a_ledger_that_cannot_be_written_stops_no_message() {
    let (app, receiver) = (TestApp::shared(), Receiver::start(|_| OK));
    app.project(&[json!({"name": "a"})]).notifying(json!([hook(&receiver, "/")])).write("a/typo.yaml", "kind: [");
    app.push();
    let is_of_ledger = |path: &str| path.contains("/configmaps/windlass-agent.");
    let proxy = Proxy::start(&app, move |it| if is_of_ledger(it.path()) { Fault::Status(403) } else { Fault::None });
    let agent = Agent::start(&app, app.agent().through(&proxy));
    agent.says("Warning", "a restart may repeat it");
    agent.says("NewCommit", &app.push());
    agent.fetches(2);
    fs::remove_file(app.dir().join("a/typo.yaml")).unwrap();
    receiver.gets("/", &["Applied", &app.source("a", &[config_map("a", "1")]).push()]);
    assert_eq!(receiver.events("/", "a"), ["Refused", "Applied"]);
}

#[test]
fn a_chat_gets_one_post_for_a_commit_in_which_nothing_is_markup() {
    let receiver = Receiver::start(|post| match post.path.as_str() {
        "/bot" => Reply::With("200 OK", r#"{"ok": false, "error": "channel_not_found"}"#),
        "/teams" => Reply::With("202 Accepted", ""),
        _ => OK,
    });
    let (app, link) = (TestApp::shared(), format!("{}/page?a&b", receiver.url));
    app.project(&[json!({"name": "a"}), json!({"name": "b"})]).notifying(json!([
        {"type": "slack", "urlFrom": {"env": "SLACK_URL"}, "link": link},
        {"type": "slack", "url": format!("{}/bot", receiver.url), "channel": "ops", "tokenFrom": {"env": "TOKEN"}},
        {"type": "teams", "url": format!("{}/teams", receiver.url), "link": link},
    ]));
    app.source("a", &[config_map("a", "1")]).source("b", &[config_map("b", "1")]).push();
    let git = || app.program("git").args("-c user.name=t -c user.email=t@example.com");
    git().args("commit -q --allow-empty -m").arg("Tell <!channel> & [all](x)").succeeds();
    git().args("push -q origin main").succeeds();
    let agent = app.agent().env("SLACK_URL", format!("{}/slack", receiver.url)).env("TOKEN", "xoxb-1");
    let agent = Agent::start(&app, agent);
    agent.says("Warning", "it answers channel_not_found, so a message is dropped");
    for path in ["/slack", "/teams"] {
        receiver.gets(path, &["Applied a: revision 1: ConfigMap/a"]);
        receiver.gets(path, &["Applied b: revision 1: ConfigMap/b"]);
    }

    // Only a machine so busy that the apps end seconds apart gives each a post of its own.
    let [a, b] =
        ["ConfigMap/a", "ConfigMap/b"].map(|it| text(&agent.says("Applied", it)["time"]).parse::<Timestamp>().unwrap());
    if a.duration_since(b).abs().as_secs() < 1 {
        assert_eq!([receiver.posts("/slack").len(), receiver.posts("/teams").len()], [1, 1]);
    }

    let slack = receiver.gets("/slack", &[]).json;
    assert!(text(&slack["text"]).ends_with(": Tell &lt;!channel&gt; &amp; [all](x)"), "{slack}");
    let blocks: Vec<_> = items(&slack["attachments"][0]["blocks"]).collect();
    let (last, lines) = blocks.split_last().unwrap();
    assert!(lines.iter().all(|block| block["text"]["type"] == "plain_text"), "{slack}");
    assert_eq!(last["elements"][0]["text"], format!("<{}|Open Windlass>", link.replace('&', "&amp;")));
    let bot = receiver.gets("/bot", &[r#""channel":"ops""#]);
    assert_eq!(bot.headers["authorization"], "Bearer xoxb-1");

    let teams = receiver.gets("/teams", &["Tell <!channel> & [all](x)"]).json;
    let (attachment, card) = (&teams["attachments"][0], &teams["attachments"][0]["content"]);
    assert_eq!([&teams["type"], &attachment["contentType"]], ["message", "application/vnd.microsoft.card.adaptive"]);
    assert_eq!([&card["type"], &card["version"], &card["actions"][0]["url"]], ["AdaptiveCard", "1.4", &link]);
    assert!(items(&card["body"]).all(|block| block["inlines"][0]["type"] == "TextRun"), "{card}");
}

#[test]
fn a_subject_is_masked_or_left_out_and_a_prune_is_called_one() {
    let (app, receiver) = (TestApp::shared(), Receiver::start(|_| OK));
    let slack = json!({"type": "slack", "url": format!("{}/slack", receiver.url)});
    let waiting = json!({"name": "b", "varsFrom": [{"kind": "ConfigMap", "name": "vars"}]});
    let project = |apps: &[Value]| app.project(apps).notifying(json!([slack, hook(&receiver, "/hook")]));
    let push_as = |subject: &str| {
        let git = || app.program("git").args("-c user.name=t -c user.email=t@example.com");
        git().args("commit -qam").arg(subject).succeeds();
        git().args("push -q origin main").succeeds();
    };
    let objects = |value, maps: &[&str]| {
        let maps = maps.iter().map(|name| config_map(name, ""));
        app.source("a", &Vec::from_iter(maps.chain([secret("db", value)])));
    };
    objects("swordfish99", &["early", "late"]);
    project(&[json!({"name": "a"})]).source("b", &[secret("b", "correct-horse")]).push();
    let agent = Agent::start(&app, app.agent());
    receiver.gets("/hook", &["Applied"]);

    objects("hunter2hunter2", &["late"]);
    push_as("Rotate swordfish99 to hunter2hunter2");
    receiver.gets("/slack", &["Rotate *** to ***", "revision 2: Secret/db; pruned ConfigMap/early"]);

    // The other app does not render, so its value is unknown, and the prune has to wait.
    objects("hunter2hunter2", &[]);
    project(&[json!({"name": "a"}), waiting]);
    push_as("Add correct-horse");
    let refusal = receiver.gets("/slack", &["Refused b"]);
    assert!(!refusal.body.contains("correct-horse"), "{}", refusal.body);
    receiver.gets("/hook", &["Applied", "revision 3"]);
    app.kubectl_apply(&config_map("vars", "").to_string());
    receiver.gets("/hook", &["Applied", "revision 3: pruned ConfigMap/late"]);
    assert_eq!(receiver.events("/hook", "a"), ["Applied"; 4]);
    app.windlass("history a -n $APP -o json").succeeds().stdout_has("Rotate *** to ***").never_says("hunter2");
    assert!(!agent.log().contains("hunter2"));
}

#[test]
fn a_destination_in_trouble_holds_up_nothing_and_its_address_is_never_shown() {
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let receiver = Receiver::start(move |post| match post.path.split('/').nth(1).unwrap() {
        "hanging" => Reply::Never,
        "moved" => Reply::With("307 Temporary Redirect\r\nLocation: /elsewhere", ""),
        "gone" => Reply::With("404 Not Found", "there is no /gone/s3cr3t"),
        "busy" => Reply::With("429 Too Many Requests\r\nRetry-After: 3000", ""),
        _ if down.load(Ordering::SeqCst) => Reply::With("503 Service Unavailable", ""),
        _ => OK,
    });
    let app = TestApp::shared();
    let mut entries =
        Vec::from(["hanging", "moved", "gone", "busy", "down"].map(|it| hook(&receiver, &format!("/{it}/s3cr3t"))));
    entries.extend(["MALFORMED", "UNSET"].map(|name| json!({"type": "webhook", "urlFrom": {"env": name}})));
    app.project(&[json!({"name": "a"})]).notifying(entries.into());
    app.source("a", &[config_map("a", "1")]).push();
    let agent = app.agent().env("MALFORMED", format!("{}/s3cr3t here", receiver.url)).env("WINDLASS_LOG", "debug");
    let agent = Agent::start(&app, agent);
    for words in ["answers 307", "answers 404", "answers 429", "answers 503", "is malformed", "has no UNSET"] {
        agent.says("Warning", words);
    }
    eventually("a request hangs", || receiver.posts("/hanging").pop());
    agent.says("Applied", &app.source("a", &[config_map("a", "2")]).push());

    is_down.store(false, Ordering::SeqCst);
    receiver.gets("/down", &["revision 2"]);
    let attempts = receiver.posts("/down");
    let taken: Vec<_> = attempts.iter().filter(|post| post.is_taken).collect();
    assert_eq!(Vec::from_iter(taken.iter().map(|post| &post.json["revision"])), [1, 2]);
    assert_eq!(attempts[0].body, taken[0].body);
    eventually("the next message follows a refused one", || (receiver.posts("/gone").len() == 2).then_some(()));
    assert_eq!([receiver.posts("/busy").len(), receiver.posts("/elsewhere").len()], [1, 0]);
    let shown = format!("{} {} {}", agent.log(), app.get("events"), app.get("configmaps"));
    assert!(!shown.contains("s3cr3t"), "{shown}");
}

#[test]
fn a_bad_entry_is_refused_at_its_line_without_being_quoted() {
    let app = TestApp::offline();
    for (entry, line, words) in [
        ("type: slak", 5, "slack"),
        ("type: slack", 5, "needs exactly one of"),
        ("type: slack\n  url: 127.0.0.1/s3cr3t", 6, "begins with https:// or http://"),
        ("type: slack\n  url: 'https://'", 6, "begins with https:// or http://"),
        ("type: slack\n  url: ${SLACK_URL}", 6, "`urlFrom: {env: NAME}`"),
        ("type: slack\n  urlFrom: http://127.0.0.1/s3cr3t", 6, "urlFrom"),
        ("type: slack\n  urlFrom: {env: 'http://127.0.0.1/s3cr3t'}", 6, "the name of a variable"),
        ("type: slack\n  urlFrom: {env: A, secret: {name: a, key: b}}", 6, "needs exactly one of"),
        ("type: slack\n  urlFrom: {env: A}\n  events: [Faild]", 7, "Failed"),
        ("type: slack\n  urlFrom: {env: A}\n  events: []", 7, "`events` is empty"),
        ("type: teams\n  urlFrom: {env: A}\n  channel: ops", 7, "takes no `channel`"),
        ("type: slack\n  urlFrom: {secret: {name: a, key: ''}}", 6, "`key` is empty"),
        ("type: github", 5, "needs `tokenFrom`"),
    ] {
        app.write("windlass.yaml", &format!("apiVersion: windlass.dev/v1\nkind: Project\napps: [{{name: a, source: manifests}}]\nnotify:\n- {entry}\n"));
        app.windlass("apps").fails().says(&format!("windlass.yaml:{line}")).says(words).never_says("s3cr3t");
    }
}
