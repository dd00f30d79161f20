//! Plays random histories of releases, rollbacks, kills and hand edits. After each, nothing is lost, and a good release
//! ends healthy.

mod ledger;
mod release;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use fastrand::Rng;
use ledger::{CRDS, Ledger};
use release::{Flaw, Release};
use serde_json::json;

use super::shop::Shop;
use crate::fixtures::*;
use crate::statefulsets::add_class;
use crate::support::{Fault, Outcome, eventually};

/// How many things happen to an app between its install and the release that has to mend it.
const MOVES: usize = 6;
/// What a run may take that is allowed to fail. A good one that takes longer is one more sort of failure.
const TIMEOUT: &str = "--timeout 20s";
/// The same for a release that nothing but its timeout will end.
const SHORT_TIMEOUT: &str = "--timeout 6s";

/// The seeds that WINDLASS_HISTORIES names, as in `0..200`.
fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("WINDLASS_HISTORIES") else { return 0..4 };
    let bounds = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    bounds.expect("WINDLASS_HISTORIES is a range of seeds, such as 0..200")
}

#[test]
fn after_any_history_nothing_is_lost_and_a_good_release_mends_the_app() {
    let seeds = Mutex::new(seeds());
    let next_seed = || seeds.lock().unwrap().next();
    let failed = Mutex::new(Vec::new());
    let work = || {
        let mut shop = Shop::new();
        while let Some(seed) = next_seed() {
            let mut history = History::begin(&shop, seed);
            if catch_unwind(AssertUnwindSafe(|| history.play())).is_ok() {
                eprintln!("seed {seed} has passed: {}", history.endings.join(", "));
            } else {
                eprintln!("--- the history of seed {seed}, in {}:\n{}", shop.app.name, history.log.join("\n"));
                failed.lock().unwrap().push(seed);
            }
            history.clear_away();
            shop = shop.successor();
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(work);
        }
    });
    assert_eq!(failed.into_inner().unwrap(), [0; 0], "these seeds have failed");
}

struct History<'a> {
    shop: &'a Shop,
    rng: Rng,
    ledger: Ledger,
    releases: Vec<Release>,
    /// What has happened so far, for the report of a failure.
    log: Vec<String>,
    /// How each run that may fail has ended.
    endings: Vec<String>,
}

impl<'a> History<'a> {
    fn begin(shop: &'a Shop, seed: u64) -> Self {
        shop.app.cluster().api().create_namespace(&shop.app.name);
        add_class(&shop.app);
        let (rng, ledger) = (Rng::with_seed(seed), Ledger::open(&shop.app));
        Self { shop, rng, ledger, releases: Vec::new(), log: Vec::new(), endings: Vec::new() }
    }

    fn play(&mut self) {
        self.release(Flaw::None);
        for _ in 0..MOVES {
            self.take_stock();
            self.make_move();
        }
        self.take_stock();
        self.mend();
        self.take_stock();
    }

    fn take_stock(&mut self) {
        assert_eq!(self.ledger.losses(&self.shop.app), [""; 0]);
        self.ledger.add_entries(&self.shop.app);
    }

    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).unwrap()
    }

    fn make_move(&mut self) {
        use Flaw::*;
        match self.rng.u8(..12) {
            0..3 => self.release(None),
            3..7 => {
                let flaw = self.pick([WebCrashes, DatabaseCrashes, MigrationFails, CheckFails, WebhookIsDown]);
                self.release(flaw);
            }
            7..9 => {
                let revision = self.pick(["", "", "1", "2"]);
                let flags = self.pick(["", "--full"]);
                self.run(&format!("rollback $APP {revision} --yes {flags} {TIMEOUT}"));
            }
            9 => {
                let command = self.pick(["promote", "abort"]);
                self.run(&format!("{command} $APP {TIMEOUT}"));
            }
            10 => self.edit_by_hand(),
            _ => {
                let parts = self.pick(["configmaps", "configmaps,secrets"]);
                self.kubectl(&format!("delete {parts} -l windlass.dev/record=$APP"));
            }
        }
    }

    fn next_release(&mut self, flaw: Flaw) -> Release {
        Release::random(self.releases.len() as u32 + 1, flaw, &mut self.rng)
    }

    fn release(&mut self, flaw: Flaw) {
        let release = self.next_release(flaw);
        self.write(&release);
        self.releases.push(release);
        let flags = self.pick(["", "", "--rollback-on-failure"]);
        let timeout = if flaw == Flaw::WebhookIsDown { SHORT_TIMEOUT } else { TIMEOUT };
        self.run(&format!("apply manifests --app $APP --yes {flags} {timeout}"));
    }

    fn write(&mut self, release: &Release) {
        self.log.push(format!("{release:?}"));
        self.shop.app.objects(&release.objects());
    }

    /// Runs a command that may fail, and one time in three kills it at a write.
    fn run(&mut self, line: &str) {
        let at = if self.rng.u8(..3) == 0 { self.rng.usize(..30) } else { usize::MAX };
        let fault = self.pick([Fault::Stall, Fault::StallAfter]);
        let (cut_at, outcome) = self.shop.run_until_write(self.shop.windlass(line), at, &fault);
        self.log.push(format!("{fault:?} at {cut_at:?}\n{outcome}"));
        let command = line.split(' ').next().unwrap_or_default();
        self.endings.push(outcome.code.map_or(format!("{command} killed"), |code| format!("{command} exit {code}")));
        assert!(cut_at.is_some() || matches!(outcome.code, Some(0 | 1 | 3 | 4)), "{outcome}");
    }

    fn edit_by_hand(&mut self) {
        let Release { web, database, .. } = self.releases[self.releases.len() - 1];
        let grown = json!({"spec": {"resources": {"requests": {"storage": "5Gi"}}}});
        let line = self.pick([
            format!("set image deployment/{web} main=edited:1"),
            format!("scale deployment/{web} statefulset/{database} --replicas 0"),
            format!("delete deployment/{web} service/web"),
            format!("delete statefulset/{database} --cascade=orphan --wait=false"),
            format!("patch pvc/data-{database}-0 -p {grown}"),
            format!("annotate pods -l app={web} sandbox.windlass.dev/exit-code=1 --overwrite"),
            format!("set image statefulset/{database} main=edited:1"),
        ]);
        self.kubectl(&line);
    }

    /// Runs kubectl, which may find nothing to edit, or be turned away by the webhook.
    fn kubectl(&mut self, line: &str) {
        self.log.push(self.shop.app.kubectl(line).run().to_string());
    }

    /// Applies a good release with no flag but `--yes`: an earlier one, or a new one.
    fn mend(&mut self) {
        let wants_earlier = self.rng.bool();
        let earlier = self.releases.iter().rfind(|release| release.is_good()).cloned().filter(|_| wants_earlier);
        let release = match earlier {
            Some(earlier) if !self.was_withdrawn(&earlier) => earlier,
            _ => std::iter::repeat_with(|| self.next_release(Flaw::None)).find(Release::is_good).unwrap(),
        };
        self.write(&release);
        self.succeed("apply manifests --app $APP --yes");
        self.succeed("plan manifests --app $APP --exit-code");

        let app = &self.shop.app;
        assert_eq!(app.get("configmap/address")["data"]["key"], release.tag.to_string());
        assert_eq!(app.names_of("deployments"), [format!("deployment.apps/{}", release.web)]);
        for (name, want) in
            [(release.web, format!("web:{}", release.tag)), (release.database, format!("db:{}", release.database_tag))]
        {
            eventually(&format!("all pods of {name} run {want}"), || {
                let pods = app.get(&format!("pods -l app={name}"));
                let images: Vec<_> =
                    items(&pods["items"]).map(|pod| text(&pod["spec"]["containers"][0]["image"])).collect();
                (!images.is_empty() && images.iter().all(|image| *image == want)).then_some(())
            });
        }
        assert_eq!(self.succeed("status $APP -o json").json()["health"], "Healthy");
    }

    /// Whether the canary of this release was withdrawn, which makes it no good one until somebody passes `--retry`.
    fn was_withdrawn(&mut self, release: &Release) -> bool {
        self.write(release);
        self.succeed("plan manifests --app $APP -o json").json()["canary"]["withdrawn"].is_string()
    }

    fn succeed(&mut self, line: &str) -> Outcome {
        let outcome = self.shop.windlass(line).succeeds();
        self.log.push(outcome.to_string());
        outcome
    }

    /// Removes what would slow the cluster down for the histories that follow.
    fn clear_away(&self) {
        let name = &self.shop.app.name;
        let webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
        for path in
            [format!("{webhooks}/{name}"), format!("{CRDS}/widgets.{name}.test"), format!("/api/v1/namespaces/{name}")]
        {
            self.shop.app.cluster().api().send("DELETE", &path, None);
        }
    }
}
