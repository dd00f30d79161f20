//! The hook that a forge calls after a push.

use std::io::{Read, Write};
use std::net::TcpStream;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::rig::Agent;
use crate::fixtures::*;
use crate::support::{Run, TestApp, eventually};

/// It is also a signing token of GitLab, whose key is `key`.
const SECRET: &str = "whsec_a2V5";

/// An agent that fetches only when it is told to.
fn waiting_agent(app: &TestApp) -> Run {
    let run = app.windlass("agent -n $APP --interval 1h --listen 127.0.0.1:0 --webhook-listen 127.0.0.1:0 -o json");
    run.arg("--repo").arg(app.remote()).env("TMPDIR", app.dir().join(".tmp"))
}

impl Agent {
    /// Sends a request to the hook's port, and returns the status. `head` lacks its last line break.
    fn hook(&self, head: &str, body: &str) -> u16 {
        let address = eventually("it listens", || self.lines().first().map(|it| text(&it["webhook"]).to_owned()));
        let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), [0; 12]);
        stream.write_all(format!("{head}\r\nHost: agent\r\n\r\n{body}").as_bytes()).unwrap();
        stream.read_exact(&mut answer).unwrap();
        str::from_utf8(&answer[9..]).unwrap().parse().unwrap()
    }

    fn is_pushed(&self, header: &str, body: &str) -> u16 {
        self.hook(&format!("POST /hook HTTP/1.1\r\nContent-Length: {}\r\n{header}", body.len()), body)
    }
}

#[test]
fn only_a_hook_that_knows_the_secret_is_followed_by_a_fetch() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "a"})]).source("a", &[config_map("a", "1")]).push();
    let agent = Agent::start(&app, waiting_agent(&app).env("WINDLASS_WEBHOOK_SECRET", format!("{SECRET}\n")));
    agent.says("Applied", "revision 1");
    let fetches =
        || agent.get("/metrics").1.lines().find(|it| it.starts_with("windlass_git_fetches_total")).map(String::from);
    let before = fetches();
    // The body is no JSON, and comes in many pieces.
    let body = "{".repeat(1 << 20);
    let (right, wrong) = (app.hmac(SECRET, &body), app.hmac("other", &body));
    let signed = STANDARD.encode(hex::decode(app.hmac("key", &format!("7.100.{body}"))).unwrap());
    let standard = |id: u8| format!("webhook-id: {id}\r\nwebhook-timestamp: 100\r\nwebhook-signature: v1,{signed}");

    for header in [
        "X-GitHub-Event: push".into(),
        format!("X-Hub-Signature-256: sha256={wrong}"),
        "X-Gitea-Signature: \r\nX-Hub-Signature-256: sha256=".into(),
        "X-Gitlab-Token: whsec_".into(),
        standard(8),
    ] {
        assert_eq!(agent.is_pushed(&header, &body), 401, "{header}");
    }
    let token = format!("X-Gitlab-Token: {SECRET}");
    assert_eq!(agent.hook(&format!("POST / HTTP/1.1\r\n{token}\r\nContent-Length: {}", 26 << 20), ""), 413);
    let endless = format!("{:x}\r\n{}", 26 << 20, "x".repeat((25 << 20) + 1));
    assert_eq!(agent.hook(&format!("POST / HTTP/1.1\r\n{token}\r\nTransfer-Encoding: chunked"), &endless), 413);
    assert_eq!(agent.hook("GET /metrics HTTP/1.1", ""), 405);
    assert_eq!(fetches(), before);

    for header in
        [format!("X-Hub-Signature-256: sha256={right}"), format!("X-Gitea-Signature: {right}"), token, standard(7)]
    {
        let commit = app.push();
        assert_eq!(agent.is_pushed(&header, &body), 200, "{header}");
        agent.says("NewCommit", &commit);
    }
    assert!(!agent.log().contains(SECRET));
}

#[test]
fn a_hook_to_one_replica_makes_every_replica_fetch() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "a"})]).source("a", &[config_map("a", "1")]).push();
    let agents = [(); 2].map(|()| Agent::start(&app, waiting_agent(&app)));
    for agent in &agents {
        agent.says("Replicas", "2 alive");
        agent.says("NewCommit", "");
    }
    for hooked in [0, 0, 1] {
        let commit = app.push();
        assert_eq!(agents[hooked].is_pushed("X-GitHub-Event: push", "{}"), 200);
        agents.iter().for_each(|agent| drop(agent.says("NewCommit", &commit)));
    }
}
