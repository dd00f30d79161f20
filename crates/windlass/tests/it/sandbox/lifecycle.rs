//! `up` and `down`.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use windlass_sandbox::Guard;

use crate::support::{
    Outcome, Run, TestApp, WINDLASS, eventually, is_alive, path_with_kubernetes, sandbox_pids, wait_until_ended,
};

const PROGRAMS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

fn up(app: &TestApp) -> Run {
    app.windlass("sandbox up --dir box").env("PATH", path_with_kubernetes())
}

fn guard(dir: &Path) -> Guard {
    Guard::new(Path::new(WINDLASS), dir).unwrap()
}

/// A directory of programs that all run `script`.
fn stand_ins(app: &TestApp, script: &str) -> PathBuf {
    let program = app.write("bin/script", &format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n"));
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    for name in PROGRAMS {
        symlink(&program, program.with_file_name(name)).unwrap();
    }
    app.dir().join("bin")
}

#[test]
fn up_and_down_keep_to_their_directory_and_can_be_repeated() {
    let app = TestApp::offline();
    let dir = app.dir().canonicalize().unwrap().join("box");
    let _guard = guard(&dir);
    let users_kubeconfig = app.write(".kube/config", "not: [even, yaml");
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy_url = format!("http://{}", proxy.local_addr().unwrap());
    let in_a_busy_shell = || {
        let run = up(&app).env("KUBECONFIG", &users_kubeconfig).env("ETCD_DATA_DIR", "elsewhere");
        ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "ALL_PROXY"].iter().fold(run, |run, it| run.env(it, &proxy_url))
    };

    for racer in [in_a_busy_shell().spawn(), in_a_busy_shell().spawn()] {
        assert_eq!(Outcome::of(racer).exits(0).stdout, format!("{}/kubeconfig\n", dir.display()));
    }
    let first = sandbox_pids(&dir);
    assert_eq!(first.iter().filter(|pid| is_alive(pid)).count(), 5);
    let again = in_a_busy_shell().args("-o json").succeeds().json();
    assert_eq!(sandbox_pids(&dir), first);
    assert_eq!(again["kubeconfig"], dir.join("kubeconfig").to_str().unwrap());
    assert!(again["server"].as_str().unwrap().starts_with("https://127.0.0.1:"));
    assert_eq!(fs::metadata(&dir).unwrap().permissions().mode() & 0o777, 0o700);
    app.program("kubectl").args("--kubeconfig box/kubeconfig run at-once --image any").succeeds();

    assert_eq!(app.windlass("sandbox down --dir box -o json").succeeds().json()["removed"], true);
    wait_until_ended(&first);
    assert!(!dir.exists());
    assert_eq!(app.windlass("sandbox down --dir box -o json").succeeds().json()["removed"], false);
    assert_eq!(fs::read_to_string(users_kubeconfig).unwrap(), "not: [even, yaml");
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err(), "the proxy was used");
}

#[test]
fn a_sandbox_that_died_is_replaced_and_one_whose_directory_is_deleted_stops() {
    let app = TestApp::offline();
    let dir = app.dir().join("box");
    let _guard = guard(&dir);
    let pid_file = fs::File::open(app.write("box/pid/etcd", "")).unwrap();
    pid_file.lock().unwrap();
    let mut survivor = Command::new("sleep").process_group(0).arg("300").stdin(pid_file).spawn().unwrap();
    app.write("box/pid/etcd", &survivor.id().to_string());
    for left_over in [".windlass-sandbox", "started", "etcd/old-data"] {
        app.write(&format!("box/{left_over}"), "");
    }

    up(&app).succeeds();
    assert!(!survivor.wait().unwrap().success());
    assert!(!dir.join("etcd/old-data").exists());

    let running = sandbox_pids(&dir);
    fs::rename(&dir, app.dir().join("trash")).unwrap();
    wait_until_ended(&running);
}

#[test]
fn a_directory_that_is_no_sandbox_is_left_alone() {
    let app = TestApp::offline();
    let thesis = app.write("box/thesis.tex", "years of work");
    up(&app).fails().stderr_has("box is not a sandbox");
    app.windlass("sandbox down --dir box").fails().stderr_has("box is not a sandbox");
    assert_eq!(fs::read_dir(app.dir().join("box")).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(&thesis).unwrap(), "years of work");

    fs::remove_file(thesis).unwrap();
    app.windlass("sandbox down --dir box").succeeds().stderr_has("no sandbox");
    assert!(app.dir().join("box").is_dir());
}

#[test]
fn down_spares_a_process_that_has_been_given_a_recorded_pid() {
    let app = TestApp::offline();
    let mut bystander = Command::new("sleep").arg("300").process_group(0).spawn().unwrap();
    app.write("box/.windlass-sandbox", "");
    app.write("box/pid/etcd", &bystander.id().to_string());
    let outcome = app.windlass("sandbox down --dir box").run();
    let was_spared = is_alive(&bystander.id().to_string());
    bystander.kill().unwrap();
    bystander.wait().unwrap();
    outcome.exits(0).stderr_has("Removed");
    assert!(was_spared);
}

#[test]
fn a_program_that_exits_fails_the_start_with_its_last_words() {
    let app = TestApp::offline();
    let bin = stand_ins(&app, r#"case $0 in */etcd) exec sleep 300 ;; *) echo "unknown flag"; exit 1 ;; esac"#);
    up(&app).env("PATH", bin).fails().stderr_has("kube-apiserver exited").stderr_has("unknown flag");
    wait_until_ended(&sandbox_pids(&app.dir().join("box")));
    assert!(app.dir().join("box/log/kube-apiserver.log").exists());
}

#[test]
fn a_start_that_is_killed_leaves_nothing_running() {
    let app = TestApp::offline();
    let dir = app.dir().join("box");
    let mut starting = up(&app).env("PATH", stand_ins(&app, "exec sleep 300")).spawn();
    let started = eventually("two programs run", || Some(sandbox_pids(&dir)).filter(|pids| pids.len() == 2));
    starting.kill().unwrap();
    starting.wait().unwrap();
    wait_until_ended(&started);
    eventually("the directory is gone", || (!dir.exists()).then_some(()));
}

#[test]
fn without_programs_it_says_what_to_install() {
    let app = TestApp::offline();
    let failure = up(&app).env("PATH", app.dir()).fails();
    failure.stderr_has("needs etcd, kube-apiserver").stderr_has("hint: install micromamba, mamba, conda or pixi");
}
