//! A project's mirrors and `forget`, killed at each of their writes.

use serde_json::{Value, json};

use super::shop::Shop;
use super::{Command, sweep};
use crate::fixtures::{Edit, config_map, deployment};
use crate::support::{Fault, Run};

/// What is known once a command has been killed and another has followed it.
struct Stop {
    command: Command,
    was_cut: bool,
    /// All that the namespace holds.
    state: String,
}

/// Installs, rotates, deletes and forgets an app with mirrors. The mirror `shared` has another app's claim too.
fn life(shop: &Shop, at: usize) -> [Stop; 4] {
    let app = &shop.app;
    let api = app.cluster().api();
    let originals = format!("/api/v1/namespaces/{}-from/configmaps", app.name);
    api.create_namespace(&format!("{}-from", app.name));
    for name in ["used", "spare", "shared"] {
        api.send("POST", &originals, Some(config_map(name, "1")));
    }
    let web = deployment("web", "web:1").in_container("envFrom", json!([{"configMapRef": {"name": "used"}}]));
    app.source("web", &[web]).source("other", &[config_map("other", "")]);
    let mirroring = |names: &[&str]| -> Run {
        let mirror = |name: &&str| json!({"kind": "ConfigMap", "namespace": "$APP-from", "name": name});
        let own = json!({"name": "$APP", "source": "web", "mirror": names.iter().map(mirror).collect::<Value>()});
        app.project(&[own, json!({"name": "other", "mirror": [mirror(&"shared")]})]);
        shop.windlass("apply --yes --app $APP")
    };
    let stop = |command, run: Run, next: &dyn Fn() -> Run| {
        let cut_at = shop.cut(run, at, &Fault::StallAfter);
        let outcome = next().run();
        assert!(outcome.code == Some(0) || outcome.stderr.contains("there is no app"), "{cut_at:?}\n{outcome}");
        let state = format!("{:#}", json!(shop.state())).replace(&app.name, "APP");
        Stop { command, was_cut: cut_at.is_some(), state }
    };
    let all = || mirroring(&["used", "spare", "shared"]);
    let delete = || shop.delete();
    let forget = || shop.windlass("forget $APP --yes");
    let first = all();
    shop.windlass("apply --yes --app other").succeeds();
    let installed = stop(Command::Install, first, &|| mirroring(&["used"]));
    api.send("PATCH", &format!("{originals}/used"), Some(json!({"data": {"key": "2"}})));
    let rotated = stop(Command::Upgrade, all(), &all);
    let deleted = stop(Command::Delete, delete(), &delete);
    all().succeeds();
    [installed, rotated, deleted, stop(Command::Forget, forget(), &forget)]
}

#[test]
fn cut_after_any_write_no_mirror_or_claim_is_left_behind() {
    let undisturbed = life(&Shop::new(), usize::MAX).map(|stop| stop.state);
    let count = |words| undisturbed.each_ref().map(|state| state.matches(words).count());
    assert_eq!(count("configmaps/spare"), [0, 1, 0, 1]);
    assert_eq!(count("claims.windlass.dev/APP"), [1, 3, 0, 0]);
    assert_eq!(count("claims.windlass.dev/other"), [1; 4]);
    sweep(6, |shop, at| {
        let stops = life(shop, at);
        for (Stop { command, state: found, .. }, wanted) in stops.iter().zip(&undisturbed) {
            assert!(found == wanted, "{command:?} at write {at}\nfound {found}\nwanted {wanted}");
        }
        stops.map(|stop| (stop.command, stop.was_cut))
    });
}
