//! Killed at any moment, the same command finishes the job; and so does one with other manifests.

mod histories;
mod mirrors;
pub mod shop;
mod statefulsets;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use shop::{Shop, State};

use crate::fixtures::config_map;
use crate::support::{Fault, Outcome, Proxy, Run, TestApp};

/// By default a sweep kills at one write in this many.
const STRIDE: usize = 5;

/// The writes at which a sweep kills: `first`, `first + stride` and so on.
struct Sweep {
    first: usize,
    stride: usize,
    /// How many lives are tried at once, each in a namespace of its own. Each of them ends with one that is not cut.
    side_by_side: usize,
}

impl Sweep {
    /// Reads WINDLASS_KILLS, which is `all` or a seed. Any five seeds in a row cover all writes.
    fn from_env() -> Self {
        let seed = match std::env::var("WINDLASS_KILLS").as_deref() {
            Ok("all") => return Self { first: 0, stride: 1, side_by_side: 4 },
            Ok(seed) => seed.parse().expect("WINDLASS_KILLS is `all` or a number"),
            Err(_) => 2,
        };
        Self { first: seed % STRIDE, stride: STRIDE, side_by_side: 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Command {
    Install,
    Upgrade,
    Rollback,
    Delete,
    Forget,
}

/// How many runs of each command were cut.
type Cuts = BTreeMap<Command, usize>;

impl Shop {
    /// Kills the run at its write of this number, counted from 0. Returns that write, or None if it had fewer.
    fn cut(&self, run: Run, at: usize, fault: &Fault) -> Option<String> {
        let (cut_at, outcome) = self.run_until_write(run, at, fault);
        if cut_at.is_none() {
            outcome.exits(0);
        }
        cut_at
    }

    /// The same for a run that may fail, whose outcome is returned too.
    fn run_until_write(&self, run: Run, at: usize, fault: &Fault) -> (Option<String>, Outcome) {
        let cut_at = Arc::new(Mutex::new(None));
        let cut = cut_at.clone();
        let fault = fault.clone();
        let mut writes = 0;
        let mut is_locked = false;
        self.proxy.set_rule(move |request| {
            let mut cut = cut.lock().unwrap();
            if cut.is_some() {
                return Fault::Stall;
            }
            // Renewals come by the clock, and would shift the numbers from run to run.
            let is_renewal = is_locked && request.is_of_lock() && request.method == "PUT";
            if !request.is_write() || is_renewal {
                return Fault::None;
            }
            is_locked |= request.is_of_lock();
            writes += 1;
            if writes <= at {
                return Fault::None;
            }
            *cut = Some(format!("{} {}", request.method, request.path()));
            fault.clone()
        });
        let mut child = run.spawn();
        while cut_at.lock().unwrap().is_none() && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(10));
        }
        child.kill().unwrap();
        let outcome = Outcome::of(child);
        let cut_at = cut_at.lock().unwrap().clone();
        self.proxy.take_log();
        self.proxy.set_rule(|_| Fault::None);
        self.shorten_lease();
        (cut_at, outcome)
    }

    /// Cuts `run`, lets `next` follow, and compares with `want`. Returns whether there was a write to cut.
    fn survives(&self, run: Run, (at, fault): (usize, &Fault), next: impl Fn() -> Run, want: &State) -> bool {
        let cut_at = self.cut(run, at, fault);
        let case = format!("{fault:?} at write {at} ({cut_at:?})");
        let was_gone = self.state().is_empty();
        let outcome = next().run();
        let has_nothing_to_delete = was_gone && outcome.stderr.contains("there is no app");
        assert!(outcome.code == Some(0) || has_nothing_to_delete, "{case}\n{outcome}");
        self.assert_settled(want, &format!("{case}\n{outcome}"));
        cut_at.is_some()
    }
}

/// Tries `life` for each write of the [`Sweep`], until none of its commands has that many writes.
///
/// A life is four commands on one app, each of which is cut at the given write. Each must have `fewest` writes.
fn sweep(fewest: usize, life: impl Fn(&Shop, usize) -> [(Command, bool); 4] + Sync) {
    let Sweep { first, stride, side_by_side } = Sweep::from_env();
    let next = AtomicUsize::new(first);
    let is_over = AtomicBool::new(false);
    let cuts = Mutex::new(Cuts::new());
    let work = || {
        let mut shop = Shop::new();
        while !is_over.load(Ordering::SeqCst) {
            let results = life(&shop, next.fetch_add(stride, Ordering::SeqCst));
            shop = shop.successor();
            is_over.fetch_or(results.iter().all(|(_, was_cut)| !was_cut), Ordering::SeqCst);
            for (command, was_cut) in results {
                *cuts.lock().unwrap().entry(command).or_default() += usize::from(was_cut);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..side_by_side {
            scope.spawn(work);
        }
    });
    let cuts = cuts.into_inner().unwrap();
    println!("{cuts:?}");
    let expected = (first..fewest).step_by(stride).count();
    assert!(cuts.len() == 4 && cuts.values().all(|count| *count >= expected), "too few writes were seen: {cuts:?}");
}

// A cut after one write leaves what a cut before the next does, so between them these two tests follow every state
// with both the same command and another.

#[test]
fn cut_before_any_write_the_same_command_finishes_the_job() {
    sweep(12, |shop, at| {
        let cut = (at, &Fault::Stall);
        let again = |run: &dyn Fn() -> Run, want| shop.survives(run(), cut, run, want);
        [
            (Command::Install, again(&|| shop.apply(1), shop::state_of(1))),
            (Command::Upgrade, again(&|| shop.apply(2), shop::state_of(2))),
            (Command::Rollback, again(&|| shop.rollback(), shop::state_of(1))),
            (Command::Delete, again(&|| shop.delete(), &State::new())),
        ]
    });
}

#[test]
fn cut_after_any_write_other_manifests_leave_no_orphan() {
    sweep(12, |shop, at| {
        let cut = (at, &Fault::StallAfter);
        let then_apply = |run, version, want| shop.survives(run, cut, || shop.apply(version), want);
        // Early cuts leave the way back to what was running nothing to change, and its hooks need not run again.
        let mut as_before = shop::state_of(3).clone();
        as_before.insert(shop::HOOK.into(), Value::Null);
        [
            (Command::Install, then_apply(shop.apply(1), 2, shop::state_of(2))),
            (Command::Upgrade, then_apply(shop.apply(1), 3, shop::state_of(3))),
            (Command::Rollback, then_apply(shop.rollback(), 3, &as_before)),
            (Command::Delete, then_apply(shop.delete(), 3, &as_before)),
        ]
    });
}

#[test]
fn an_install_cut_before_it_has_a_record_can_be_deleted() {
    let install = |at| {
        let shop = Shop::new();
        assert!(shop.survives(shop.apply(1), (at, &Fault::StallAfter), || shop.delete(), &State::new()));
    };
    std::thread::scope(|scope| {
        for at in 0..5 {
            scope.spawn(move || install(at));
        }
    });
}

/// Holds the deletion of `configmap/old` back until `meanwhile` has run.
fn prune_old_after(app: &TestApp, meanwhile: impl FnOnce()) -> Outcome {
    let is_done = Arc::new(AtomicBool::new(false));
    let (send, deletions) = std::sync::mpsc::channel();
    let may_pass = is_done.clone();
    let proxy = Proxy::start(app, move |request| {
        if !request.is_write() || !request.path().ends_with("/old") || may_pass.load(Ordering::SeqCst) {
            return Fault::None;
        }
        let _ = send.send(());
        Fault::Busy(429)
    });
    let run = app.objects(&[config_map("kept", "1")]).apply().through(&proxy).spawn();
    deletions.recv_timeout(Duration::from_secs(90)).unwrap();
    meanwhile();
    is_done.store(true, Ordering::SeqCst);
    Outcome::of(run)
}

#[test]
fn a_prune_spares_an_object_that_was_replaced_after_the_plan() {
    let app = TestApp::shared();
    app.objects(&[config_map("kept", "1"), config_map("old", "ours")]).apply().succeeds();
    let api = app.cluster().api();
    let config_maps = format!("/api/v1/namespaces/{}/configmaps", app.name);
    let replace = || {
        api.send("DELETE", &format!("{config_maps}/old"), None);
        api.send("POST", &config_maps, Some(config_map("old", "a stranger's")));
    };
    prune_old_after(&app, replace).exits(0);
    app.delete().succeeds();
    assert_eq!(app.get("configmap/old")["data"]["key"], "a stranger's");
}

#[test]
fn a_prune_spares_an_object_that_another_app_took_after_the_plan() {
    let app = TestApp::shared();
    app.objects(&[config_map("kept", "1"), config_map("old", "")]).apply().succeeds();
    app.source("theirs", &[config_map("old", "")]);
    let take = || drop(app.windlass("apply theirs --app theirs -n $APP --take-over --yes").succeeds());
    prune_old_after(&app, take).exits(1).stderr_has("was taken from the app after the plan was made");
    app.apply().succeeds();
    app.get("configmap/old");
}

#[test]
fn the_docs_name_tests_that_exist() {
    let tests = std::process::Command::new(std::env::current_exe().unwrap()).arg("--list").output().unwrap().stdout;
    let tests = String::from_utf8(tests).unwrap();
    let quoted = include_str!("../../../../docs/internals/reliability.md").split('`').skip(1).step_by(2);
    let names: Vec<_> = quoted.filter(|word| word.matches('_').count() >= 2 && !word.contains(' ')).collect();
    assert!(names.len() > 20);
    for name in names {
        assert!(tests.contains(&format!("{name}: test")), "there is no test {name}");
    }
}
