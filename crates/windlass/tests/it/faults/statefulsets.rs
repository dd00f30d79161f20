//! A StatefulSet is replaced, and a stuck pod deleted, whichever write a run is killed at.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::Sweep;
use super::shop::Shop;
use crate::fixtures::{Edit, job};
use crate::statefulsets::{
    PARTITION, SIZE, add_class, capacities, crashing, database, each, images, members, unscaled,
};
use crate::support::{Fault, Run, eventually};

/// Plays `life` for each write of the [`Sweep`], until it says that its command had fewer.
fn sweep(fewest: usize, life: impl Fn(&Shop, usize) -> bool + Sync) {
    let Sweep { first, stride, side_by_side } = Sweep::from_env();
    let next = AtomicUsize::new(first);
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..side_by_side {
            scope.spawn(|| {
                while !is_over.load(Ordering::SeqCst) {
                    let at = next.fetch_add(stride, Ordering::SeqCst);
                    let was_cut = life(&new_shop(), at);
                    assert!(was_cut || at >= fewest, "there were only {at} writes");
                    is_over.fetch_or(!was_cut, Ordering::SeqCst);
                }
            });
        }
    });
}

fn new_shop() -> Shop {
    let shop = Shop::new();
    add_class(&shop.app);
    shop
}

impl Shop {
    fn apply_set(&self, set: &Value) -> Run {
        self.app.objects(std::slice::from_ref(set));
        self.windlass("apply manifests --app $APP --yes --timeout 60s")
    }

    /// Kills the run once the server has carried out the write of this number. Returns whether there was one.
    fn cut_after(&self, run: Run, at: usize) -> bool {
        self.cut(run, at, &Fault::StallAfter).is_some()
    }

    /// Kills the run between the deletion of its StatefulSet and the creation.
    fn cut_in_the_gap(&self, run: Run) {
        self.proxy.set_rule(|request| {
            let creates = request.is_write() && request.path().ends_with("/statefulsets");
            if creates { Fault::Stall } else { Fault::None }
        });
        let mut child = run.spawn();
        eventually("the StatefulSet is gone", || self.app.try_get("statefulset/db").is_none().then_some(()));
        child.kill().unwrap();
        child.wait().unwrap();
        self.proxy.set_rule(|_| Fault::None);
        self.shorten_lease();
    }

    #[track_caller]
    fn assert_at_rest(&self, set: &Value) {
        self.app.objects(std::slice::from_ref(set)).plan().arg("--exit-code").succeeds();
        let uid = self.app.uid("statefulset/db");
        let owners = each(&self.app, "pods", "/metadata/ownerReferences/0/uid");
        assert!(owners.iter().all(|owner| uid == *owner), "{owners:?}");
        let (_, record) = self.app.record().unwrap();
        assert!(record["pending"].is_null() && record["inventory"][0]["replaced"].is_null(), "{record}");
    }

    #[track_caller]
    fn assert_no_pod_is_left(&self) {
        let is_gone = |kind| self.app.get(kind)["items"] == json!([]);
        eventually("all is gone", || {
            ["statefulsets", "pods", "controllerrevisions"].map(is_gone).iter().all(|it| *it).then_some(())
        });
    }
}

/// A StatefulSet whose replica count is left to others, and whose first pod stays at its revision.
fn partitioned(image: &str, size: &str) -> Value {
    unscaled(database(image, size)).with(PARTITION, 1)
}

/// Leaves three pods, of which the first is at `db:1` and the others at `db:2`.
fn install_partitioned(shop: &Shop) -> Vec<String> {
    shop.apply_set(&partitioned("db:1", "1Gi")).succeeds();
    shop.app.kubectl("scale statefulset db --replicas 3").succeeds();
    shop.apply_set(&partitioned("db:2", "1Gi")).succeeds();
    members(&shop.app)
}

#[track_caller]
fn assert_still_partitioned(shop: &Shop, before: &[String], size: &str, case: &str) {
    shop.assert_at_rest(&partitioned("db:2", size));
    assert_eq!(members(&shop.app), before, "{case}");
    let set = shop.app.get("statefulset/db");
    let revisions = each(&shop.app, "pods", "/metadata/labels/controller-revision-hash");
    assert_eq!(set["status"]["currentRevision"], revisions[0], "{case}");
    assert_eq!((&set["spec"]["replicas"], set.pointer(PARTITION)), (&json!(3), Some(&json!(1))), "{case}");
}

#[test]
fn growth_cut_after_any_write_is_finished_by_the_same_command() {
    sweep(12, |shop, at| {
        let before = install_partitioned(shop);
        let grown = partitioned("db:2", "2Gi");
        let was_cut = shop.cut_after(shop.apply_set(&grown), at);
        shop.apply_set(&grown).succeeds();
        assert_still_partitioned(shop, &before, "2Gi", &format!("write {at}"));
        assert_eq!(capacities(&shop.app), ["2Gi"; 3], "write {at}");
        assert_eq!(shop.app.get("statefulset/db").pointer(SIZE).unwrap(), "2Gi", "write {at}");
        was_cut
    });
}

#[test]
fn growth_cut_after_any_write_can_be_rolled_back_or_deleted() {
    sweep(12, |shop, at| {
        let before = install_partitioned(shop);
        let was_cut = shop.cut_after(shop.apply_set(&partitioned("db:2", "2Gi")), at);
        shop.windlass("rollback $APP 2 --yes").succeeds();
        assert_still_partitioned(shop, &before, "1Gi", &format!("write {at}"));

        shop.cut_after(shop.apply_set(&partitioned("db:2", "3Gi")), at);
        shop.delete().succeeds();
        shop.assert_no_pod_is_left();
        was_cut
    });
}

#[test]
fn pods_without_their_set_are_deleted_whichever_write_is_cut() {
    sweep(6, |shop, at| {
        shop.apply_set(&database("db:1", "1Gi")).succeeds();
        shop.cut_in_the_gap(shop.apply_set(&database("db:1", "2Gi")));
        let was_cut = shop.cut_after(shop.delete(), at);
        let outcome = shop.delete().run();
        assert!(outcome.code == Some(0) || outcome.stderr.contains("there is no app"), "write {at}\n{outcome}");
        shop.assert_no_pod_is_left();
        assert_eq!(capacities(&shop.app), ["2Gi"; 2], "write {at}");
        was_cut
    });
}

#[test]
fn pods_without_their_set_are_pruned_or_adopted_by_other_manifests() {
    let shop = new_shop();
    shop.apply_set(&database("db:1", "1Gi")).succeeds();
    shop.app.kubectl("rollout restart statefulset db").succeeds();
    shop.app.kubectl("rollout status statefulset db").succeeds();
    let before = members(&shop.app);
    shop.cut_in_the_gap(shop.apply_set(&database("db:1", "2Gi")));
    shop.apply_set(&database("db:1", "3Gi")).succeeds();
    assert_eq!((members(&shop.app), capacities(&shop.app)), (before, vec!["3Gi".into(); 2]));

    shop.cut_in_the_gap(shop.apply_set(&database("db:1", "4Gi")));
    shop.apply_set(&crate::fixtures::config_map("other", "")).succeeds();
    shop.assert_no_pod_is_left();
    assert_eq!(capacities(&shop.app), ["4Gi"; 2]);

    shop.apply_set(&database("db:1", "4Gi")).succeeds();
    shop.cut_in_the_gap(shop.apply_set(&database("db:1", "5Gi")));
    shop.delete().arg("--prune-data").succeeds();
    eventually("the claims are gone", || members(&shop.app).is_empty().then_some(()));
}

#[test]
fn a_new_selector_and_claim_template_cut_after_any_write_strand_no_pod() {
    sweep(10, |shop, at| {
        let old = database("db:1", "1Gi");
        shop.apply_set(&old).succeeds();
        let new = old
            .with("/spec/selector/matchLabels/app", "store")
            .with("/spec/template/metadata/labels/app", "store")
            .with("/spec/volumeClaimTemplates/0/metadata/name", "disk");
        let apply = || shop.apply_set(&new).arg("--replace-immutable");
        let was_cut = shop.cut_after(apply(), at);
        apply().succeeds();
        shop.assert_at_rest(&new);
        let claims = each(&shop.app, "pods", "/spec/volumes/0/persistentVolumeClaim/claimName");
        assert_eq!(claims, ["disk-db-0", "disk-db-1"], "write {at}");
        assert_eq!(capacities(&shop.app).len(), 4, "write {at}");
        was_cut
    });
}

#[test]
fn a_rollback_cut_after_any_write_still_deletes_the_stuck_pod() {
    sweep(6, |shop, at| {
        let good = database("db:1", "1Gi");
        shop.apply_set(&good).succeeds();
        let ready = shop.app.uid("pod/db-0");
        shop.apply_set(&crashing(database("db:2", "1Gi"))).fails();
        let was_cut = shop.cut_after(shop.rollback(), at);
        shop.rollback().args("--timeout 60s").succeeds();
        shop.assert_at_rest(&good);
        assert_eq!((images(&shop.app), shop.app.uid("pod/db-0")), (vec!["db:1".into(); 2], ready), "write {at}");
        was_cut
    });
}

#[test]
fn a_field_of_a_replacement_that_was_cut_short_is_removed_after_another_failure() {
    let shop = new_shop();
    shop.apply_set(&database("db:1", "1Gi")).succeeds();
    // The creation leaves no managedFields that say which fields the manifest has declared.
    shop.proxy.set_rule(|request| {
        let creates = request.is_write() && request.path().ends_with("/statefulsets");
        if creates { Fault::StallAfter } else { Fault::None }
    });
    let mut child = shop.apply_set(&database("db:1", "2Gi").annotated("trial", "yes")).spawn();
    let trial = || shop.app.try_get("statefulset/db")?["metadata"]["annotations"].get("trial").cloned();
    eventually("the StatefulSet is created", trial);
    child.kill().unwrap();
    child.wait().unwrap();
    shop.proxy.set_rule(|_| Fault::None);
    shop.shorten_lease();

    let fixed = database("db:1", "2Gi");
    shop.app.objects(&[fixed.clone(), job("migrate").argo("hook", "PreSync").simulating("exit-code", "1")]);
    shop.windlass("apply manifests --app $APP --yes").fails();
    shop.apply_set(&fixed).succeeds();
    assert_eq!(trial(), None);
}
