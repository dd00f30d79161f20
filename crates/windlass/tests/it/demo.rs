//! `windlass demo`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use serde_json::json;

use crate::support::{
    Outcome, Run, TestApp, child_running, eventually, path_with_kubernetes, sandbox_pids, signal, wait_until_ended,
};

fn demo(app: &TestApp) -> Run {
    fs::create_dir(app.dir().join("tmp")).unwrap();
    app.windlass("demo").env("PATH", path_with_kubernetes()).env("TMPDIR", app.dir().join("tmp"))
}

fn temporary_files(app: &TestApp) -> Vec<PathBuf> {
    fs::read_dir(app.dir().join("tmp")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Waits for the first apply to begin, and returns the sandbox's processes.
fn sandbox_of(demo: &mut Child, app: &TestApp) -> Vec<String> {
    let mut lines = BufReader::with_capacity(1, demo.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("$ windlass apply")), "the demo ended before it applied anything");
    let pids = sandbox_pids(&temporary_files(app)[0]);
    assert_eq!(pids.len(), 5);
    pids
}

#[test]
fn it_releases_twice_on_its_own_cluster_and_leaves_nothing() {
    let app = TestApp::offline();
    let users_cluster = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = users_cluster.local_addr().unwrap();
    let config = json!({
        "clusters": [{"name": "prod", "cluster": {"server": format!("https://{address}")}}],
        "contexts": [{"name": "prod", "context": {"cluster": "prod"}}],
        "current-context": "prod",
    });
    let kubeconfig = app.write(".kube/config", &config.to_string());
    let run = demo(&app).env("KUBECONFIG", &kubeconfig).env("HTTPS_PROXY", format!("http://{address}"));
    let run =
        run.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("KUBERNETES_SERVICE_PORT", address.port().to_string());

    let mut child = run.spawn();
    let pids = sandbox_of(&mut child, &app);
    let mut outcome = Outcome::of(child).exits(0).never_says("warning");
    for text in
        ["Job/migrate", "Discount/students", "bookshop:1.0 -> registry.example/bookshop:1.1", "1 prune", "No changes"]
    {
        outcome = outcome.stdout_has(text);
    }

    outcome.stderr_has("Promoted revision 2 of web").stderr_has("the canary of Deployment/web was withdrawn");

    wait_until_ended(&pids);
    assert_eq!(temporary_files(&app), Vec::<PathBuf>::new());
    assert_eq!(fs::read_to_string(kubeconfig).unwrap(), config.to_string());
    users_cluster.set_nonblocking(true).unwrap();
    assert!(users_cluster.accept().is_err(), "the user's cluster was contacted");
}

/// A Ctrl-C goes to the demo and to its step. The demo is held still, so that it hears of both at once.
#[test]
fn ctrl_c_stops_the_sandbox() {
    let app = TestApp::offline();
    let mut child = demo(&app).into_command().process_group(0).spawn().unwrap();
    let (pids, pid) = (sandbox_of(&mut child, &app), child.id().to_string());
    let step = eventually("a step runs", || child_running(&pid, "bookshop"));
    signal("STOP", &pid);
    signal("INT", &format!("-{pid}"));
    wait_until_ended(&[step]);
    signal("CONT", &pid);
    Outcome::of(child).exits(1).stderr_has("the demo was interrupted");
    wait_until_ended(&pids);
    assert_eq!(temporary_files(&app), Vec::<PathBuf>::new());
}

#[test]
fn a_step_that_fails_stops_the_sandbox() {
    let app = TestApp::offline();
    let mut child = demo(&app).spawn();
    let pids = sandbox_of(&mut child, &app);
    fs::write(temporary_files(&app)[0].join("bookshop/broken.yaml"), "a: [").unwrap();
    Outcome::of(child).exits(1).stderr_has("broken.yaml").stderr_has("the demo stopped");
    wait_until_ended(&pids);
    assert_eq!(temporary_files(&app), Vec::<PathBuf>::new());
}

#[test]
fn the_sample_fleet_is_served_until_ctrl_c() {
    let app = TestApp::offline();
    // As in a git hook, the environment names a repository that is not the demo's.
    let run = demo(&app).args("--ui --listen 127.0.0.1:0").env("GIT_DIR", app.dir().join("repository"));
    let mut child = run.into_command().process_group(0).spawn().unwrap();
    let mut address = String::new();
    BufReader::with_capacity(1, child.stdout.as_mut().unwrap()).read_line(&mut address).unwrap();
    assert!(address.starts_with("http://127.0.0.1:"), "{address}{}", Outcome::of(child));
    let group = KilledOnPanic(format!("-{}", child.id()));
    let dir = temporary_files(&app).remove(0);
    let pids = sandbox_pids(&dir);
    assert_eq!(pids.len(), 6, "the page's server is one of the sandbox's processes");

    let client: ureq::Agent = ureq::Agent::config_builder().proxy(None).max_redirects(0).build().into();
    assert!(client.get(address.trim()).call().unwrap().status().as_u16() < 400);
    let windlass =
        |line| app.windlass(line).arg("--project").arg(dir.join("shop")).env("KUBECONFIG", dir.join("kubeconfig"));
    let status = windlass("status -o json").succeeds().json();
    let unusual = status["apps"].as_array().unwrap().iter().filter(|row| row["sync"] != "Synced");
    let mut unusual: Vec<_> = unusual.map(|row| json!([row["name"], row["target"], row["sync"]])).collect();
    unusual.sort_by_key(ToString::to_string);
    let expected = [
        ["catalog", "production-eu", "Drifted"],
        ["checkout", "production-eu", "Paused"],
        ["mailer", "production-eu", "Suspended"],
        ["sales-tax", "production-us", "Failed"],
        ["search", "production-us", "AwaitingApproval"],
    ];
    assert_eq!(json!(unusual), json!(expected));
    windlass("history storefront").succeeds().stdout_has("Turn on wish lists");
    windlass("plan --app reviews").succeeds().stdout_has("reviews:0.5.0");
    // The rest of the canary is measured too, so the server of metrics must still be there.
    windlass("promote checkout").succeeds();

    signal("INT", &group.0);
    assert_eq!(Outcome::of(child).exits(0).never_says("error").stdout, "");
    wait_until_ended(&pids);
    assert_eq!(temporary_files(&app), Vec::<PathBuf>::new());
    assert!(!app.dir().join("repository").exists());
}

/// The process group of a demo that would otherwise serve for ever after its test has failed.
struct KilledOnPanic(String);

impl Drop for KilledOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = Command::new("kill").args(["-s", "KILL", "--", &self.0]).status();
        }
    }
}

#[test]
fn an_address_that_is_taken_is_refused_before_a_sandbox_starts() {
    let app = TestApp::offline();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let run = demo(&app).args("--ui --listen").arg(taken.local_addr().unwrap().to_string());
    run.fails().stderr_has("cannot listen at").never_says("control plane");
}
