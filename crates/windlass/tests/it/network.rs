//! A rough network and server; and what a run costs in requests.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::time::Duration;

use serde_json::{Value, json};

use crate::faults::shop::{Shop, State, state_of};
use crate::fixtures::{Edit, config_map, deployment};
use crate::support::{Cluster, Fault, Outcome, Proxy, Request, TestApp, eventually, signal, wait_until_ended};

fn config_maps(count: usize) -> Vec<Value> {
    (0..count).map(|index| config_map(&format!("c{index}"), "1")).collect()
}

/// Does `fault` to the first attempt at each of the chosen requests.
fn once_each(fault: Fault, is_chosen: fn(&Request) -> bool) -> impl FnMut(&Request) -> Fault {
    let mut failed = HashSet::new();
    move |request| {
        let key = (request.method.clone(), request.url.clone(), request.headers.get("content-length").cloned());
        if is_chosen(request) && !failed.remove(&key) && failed.insert(key) { fault.clone() } else { Fault::None }
    }
}

fn live_through(fault: Fault, is_chosen: fn(&Request) -> bool, notice: &str) {
    let shop = Shop::new();
    shop.proxy.set_rule(once_each(fault, is_chosen));
    let gone = State::new();
    let life = [
        (shop.apply(1), state_of(1)),
        (shop.apply(2), state_of(2)),
        (shop.rollback(), state_of(1)),
        (shop.delete(), &gone),
    ];
    for (run, want) in life {
        let outcome = run.succeeds().stderr_has("retrying").stderr_has(notice);
        shop.assert_settled(want, &outcome.to_string());
        assert!(shop.app.lease().is_none());
    }
}

#[test]
fn every_write_may_lose_its_answer() {
    live_through(Fault::ResetAfter, Request::is_write, "connection closed");
}

#[test]
fn every_request_may_be_reset() {
    live_through(Fault::Reset, |request| !request.is_watch(), "connection closed");
}

#[test]
fn server_errors_pass() {
    let app = TestApp::shared();
    let mut codes = [500, 502, 503, 504].into_iter().cycle();
    let mut fails = once_each(Fault::Reset, |_| true);
    let proxy = Proxy::start(&app, move |request| match fails(request) {
        Fault::None => Fault::None,
        _ => Fault::Status(codes.next().unwrap()),
    });
    let applied = app.objects(&config_maps(3)).apply().args("-o json").through(&proxy).succeeds();
    let applied = applied.stderr_has("HTTP 500").stderr_has("HTTP 502").stderr_has("HTTP 503").stderr_has("HTTP 504");
    assert_eq!(applied.json_lines().last().unwrap()["outcome"], "succeeded");
    app.plan().arg("--exit-code").succeeds();
}

#[test]
fn a_stalled_answer_meets_its_deadline() {
    let app = TestApp::shared();
    let is_chosen = |it: &Request| it.url == "/apis" || (it.path().ends_with("/c0") && it.method == "PATCH");
    let proxy = Proxy::start(&app, once_each(Fault::StallAfter, is_chosen));
    app.objects(&config_maps(2))
        .apply()
        .args("--request-timeout 3s")
        .through(&proxy)
        .succeeds()
        .stderr_has("no answer within 3s");
    app.plan().arg("--exit-code").succeeds();
}

#[test]
fn too_many_requests_slow_the_run_down() {
    let app = TestApp::shared();
    let slowly = |request: &Request| {
        if request.method == "PATCH" { Fault::Delay(Duration::from_secs(1)) } else { Fault::None }
    };
    let proxy = Proxy::start(&app, slowly);
    let most_at_once = |log: &[Request], of: fn(&Request) -> bool| {
        log.iter().filter(|it| it.method == "PATCH" && of(it)).map(|it| it.alongside + 1).max().unwrap()
    };
    app.objects(&config_maps(50)).plan().through(&proxy).succeeds();
    let unhindered = most_at_once(&proxy.take_log(), Request::is_dry_run);
    assert!((20..=32).contains(&unhindered), "{unhindered}");

    let mut refusals = 0..20;
    proxy.set_rule(move |it| if it.is_dry_run() && refusals.next().is_some() { Fault::Busy(429) } else { slowly(it) });
    app.apply().through(&proxy).succeeds().stderr_has("HTTP 429");
    let log = proxy.take_log();
    assert!(most_at_once(&log, Request::is_write) <= 18);
    let mut refused = HashMap::new();
    for request in log.iter().filter(|it| it.is_dry_run()) {
        let earlier = refused.insert(&request.url, request.at);
        assert!(earlier.is_none_or(|at| request.at - at >= Duration::from_secs(1)), "Retry-After was not kept");
    }
}

#[test]
fn retries_end_when_the_server_stays_away() {
    let app = TestApp::shared();
    let mut writes = 0;
    let proxy = Proxy::start(&app, move |request| {
        writes += usize::from(request.is_write() && request.method == "PATCH");
        if writes > 5 { Fault::Status(502) } else { Fault::None }
    });
    let failed = app.objects(&config_maps(100)).apply().args("--request-timeout 2s").through(&proxy).fails();
    failed.stderr_has("retrying").stderr_has("(tried ").stderr_has("Not done:");
    let tried: HashSet<_> = proxy.take_log().into_iter().filter(Request::is_write).map(|it| it.url).collect();
    assert!(tried.len() < 60, "{} requests each had a patience of their own", tried.len());
}

#[test]
fn a_watch_may_expire_break_or_fall_silent() {
    let app = TestApp::shared();
    let expired = json!({"type": "ERROR", "object": {"code": 410, "reason": "Expired", "message": "too old"}});
    let mut faults = [
        Fault::Body(format!("{expired}\n")),
        Fault::Status(410),
        Fault::Body("{\"type\":".into()),
        Fault::Reset,
        Fault::Stall,
    ]
    .into_iter();
    let is_chosen = |request: &Request| request.is_watch() && request.path().ends_with("/deployments");
    let proxy =
        Proxy::start(&app, move |it| if is_chosen(it) { faults.next().unwrap_or(Fault::None) } else { Fault::None });
    app.objects(&[deployment("web", "web:1").simulating("ready-after", "never")]);
    let run = app.apply().args("--request-timeout 3s").through(&proxy).spawn();
    let mut watches = 0;
    eventually("a watch gets through", || {
        watches += proxy.take_log().iter().filter(|it| is_chosen(it)).count();
        (watches > 5).then_some(())
    });
    app.kubectl("annotate pods --all --overwrite sandbox.windlass.dev/ready-after=1ms").succeeds();
    Outcome::of(run).exits(0);
}

#[test]
fn lists_are_paged_and_start_again_when_a_page_has_expired() {
    let app = TestApp::shared();
    app.objects(&config_maps(10)).apply().succeeds();
    let mut expiries = 0..1;
    let proxy = Proxy::start(&app, move |request| {
        let is_later_page = request.url.contains("continue=ey") && request.url.contains("dev%2Fapp");
        if is_later_page && expiries.next().is_some() {
            Fault::Status(410)
        } else {
            Fault::Rewrite("limit=500", "limit=3")
        }
    });
    app.plan().arg("--exit-code").through(&proxy).succeeds();
    let log = proxy.take_log();
    assert_eq!(
        log.iter().filter(|it| it.path().ends_with("/configmaps") && it.url.contains("dev%2Fapp")).count(),
        2 + 4
    );
    assert!(!log.iter().any(|it| it.path().contains("/configmaps/c")), "an object was missed, and fetched by name");
}

#[test]
fn a_token_that_expires_midway_is_replaced() {
    let app = TestApp::shared();
    app.kubectl("create rolebinding deployer --clusterrole cluster-admin --serviceaccount $APP:default").succeeds();
    let token = || app.kubectl("create token default").succeeds().stdout.trim().to_owned();
    let proxy = Proxy::plain(&app);
    let credential = |token: &str| {
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}})
            .to_string()
    };
    let plugin =
        json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": ["login"]}});
    let file = json!({"tokenFile": app.dir().join("login")});
    for (round, user) in [plugin, file.clone(), file].into_iter().enumerate() {
        let spell = |token: String| if round == 0 { credential(&token) } else { token };
        let old = token();
        let is_renewed = round < 2;
        let login = app.write("login", &spell(old.clone()));
        let new = spell(token());
        let mut has_expired = false;
        proxy.log_in_as(user);
        proxy.set_rule(move |request| {
            if request.is_write()
                && request.method == "PATCH"
                && !std::mem::replace(&mut has_expired, true)
                && is_renewed
            {
                fs::write(&login, &new).unwrap();
            }
            if has_expired && request.headers["authorization"] == format!("Bearer {old}") {
                Fault::Status(401)
            } else {
                Fault::None
            }
        });
        let outcome = app.objects(&config_maps(3 * (round + 1))).apply().through(&proxy).run();
        outcome.exits(i32::from(!is_renewed)).stderr_has("HTTP 401");
    }
}

#[test]
fn a_refusal_is_doubted_only_after_an_outage_and_until_the_server_is_ready() {
    let app = TestApp::shared();
    let is_chosen = |it: &Request| it.path().ends_with("/c0") && it.method == "PATCH";
    let attempts = |first: Fault, unready_answers: usize| {
        let mut first = Some(first);
        let mut unready = 0..unready_answers;
        let proxy = Proxy::start(&app, move |request| match request.path() {
            "/readyz" if unready.next().is_some() => Fault::Status(500),
            _ if is_chosen(request) => first.take().unwrap_or(Fault::Status(403)),
            _ => Fault::None,
        });
        app.objects(&config_maps(1)).plan().through(&proxy).fails().stderr_has("a fault of the proxy");
        proxy.take_log().into_iter().filter(is_chosen).count()
    };
    assert_eq!(attempts(Fault::Status(403), 2), 1);
    assert_eq!(attempts(Fault::Reset, 0), 3);
    assert_eq!(attempts(Fault::Status(502), 2), 5);

    // Some clusters show /readyz to nobody.
    let mut first = Some(Fault::Reset);
    let proxy = Proxy::start(&app, move |request| match request.path() {
        "/readyz" => Fault::Status(403),
        _ if is_chosen(request) => first.take().unwrap_or(Fault::Status(403)),
        _ => Fault::None,
    });
    app.plan().args("--request-timeout 2s").through(&proxy).fails().stderr_has("HTTP 403");
}

struct Restarted(Child);

impl Drop for Restarted {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Kills the API server of a test's own sandbox, and starts it again with the same command line.
fn restart_api_server(cluster: &Cluster) -> Restarted {
    let dir = cluster.sandbox().dir();
    let pid = fs::read_to_string(dir.join("pid/kube-apiserver")).unwrap();
    let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap();
    signal("KILL", &pid);
    wait_until_ended(&[pid]);
    let mut words = line.split_terminator('\0');
    let mut command = Command::new(words.next().unwrap());
    let log = dir.join("log/kube-apiserver.log");
    let mut server =
        Restarted(command.args(words).current_dir(dir).stderr(File::create(&log).unwrap()).spawn().unwrap());
    eventually("the API server listens again", || {
        assert!(server.0.try_wait().unwrap().is_none(), "it has exited: {}", fs::read_to_string(&log).unwrap());
        TcpStream::connect(cluster.sandbox().server().trim_start_matches("https://")).ok()
    });
    server
}

#[test]
fn the_api_server_may_restart() {
    let app = TestApp::on(Cluster::private());
    let later = config_map("later", "1").argo("sync-wave", "1");
    app.objects(&[config_maps(300), vec![deployment("web", "web:1"), later]].concat());
    // The administrator needs no role, and so would not notice that a new server has read none yet.
    app.kubectl("create rolebinding deployer --clusterrole cluster-admin --user deployer").succeeds();
    app.wait_until_allowed("get pods --as deployer");
    let run = app.apply().args("--request-timeout 60s --as deployer").spawn();
    let api = app.cluster().api();
    let first = format!("/api/v1/namespaces/{}/configmaps/c0", app.name);
    eventually("the first object is written", || api.get(&first));
    let _server = restart_api_server(app.cluster());
    Outcome::of(run).exits(0).stderr_has("retrying");
    app.plan().arg("--exit-code").succeeds();
    assert!(app.lease().is_none());
}

#[test]
fn an_unchanged_app_costs_no_write_and_the_same_reads_whatever_its_size() {
    let cost = |count| {
        let app = TestApp::shared();
        let proxy = Proxy::plain(&app);
        let large = (0..count).map(|index| config_map(&format!("c{index}"), &"x".repeat(4000)));
        app.objects(&large.chain([deployment("web", "web:1")]).collect::<Vec<_>>()).apply().through(&proxy).succeeds();
        proxy.take_log();
        app.apply().through(&proxy).succeeds().stdout_has("No changes");
        let log = proxy.take_log();
        assert_eq!(log.iter().map(|it| it.method.as_str()).collect::<BTreeSet<_>>(), ["GET"].into());
        log
    };
    let small = cost(1);
    let large = cost(50);
    assert_eq!(small.len(), large.len());
    assert!(large.iter().any(|it| it.path().ends_with("/configmaps") && it.is_gzipped), "no list was compressed");
    assert!(large.iter().any(|it| it.url == "/api" && it.status == Some(304)), "discovery was downloaded again");
    assert!(!large.iter().any(|it| it.url.starts_with("/openapi/v3/")), "a schema was downloaded again");
    assert!(!large.iter().any(|it| it.url.contains(".v1.0")), "the stored revision was read");
}
