//! An app has one agent at a time.

use serde_json::json;

use crate::agent::rig::Agent;
use crate::fixtures::*;
use crate::support::TestApp;

#[test]
fn an_agent_of_another_ref_or_path_is_refused_until_the_first_is_stopped() {
    let app = TestApp::shared();
    // Both directories hold the same project, by its name.
    let write = |directory: &str, value: &str| {
        let apps = ["a", "b"].map(|name| json!({"name": name, "namespace": "$APP", "source": name}));
        let project =
            json!({"apiVersion": "windlass.dev/v1", "kind": "Project", "metadata": {"name": "$APP"}, "apps": apps});
        app.write(&format!("{directory}/windlass.yaml"), &project.to_string());
        for name in ["a", "b"] {
            app.source(&format!("{directory}/{name}"), &[config_map(name, value)]);
        }
    };
    write("live", "from the other ref");
    write("copy", "from the other path");
    app.push();
    app.program("git").args("push -q origin main:trial").succeeds();
    write("live", "from the first");
    app.push();
    let start = |flags: &str| Agent::start(&app, app.agent().args(flags).env("WINDLASS_LOCK_DURATION", "3s"));

    let first = start("--ref main --path live");
    first.wait_for_state("synced", &["a", "b"]);
    let before = app.versions_of("configmaps,secrets");
    let other_ref = start("--ref trial --path live --app a");
    let other_path = start("--ref main --path copy --app b");
    let narrower = start("--ref main --path live --app a");
    for (agent, whose) in [(&other_ref, "main"), (&other_path, "live")] {
        let refusal = agent.says("Refused", "")["diagnostics"][0].take();
        assert!(text(&refusal["message"]).contains(whose), "{refusal}");
    }
    narrower.wait_for_state("synced", &["a"]);
    first.fetches(2);
    assert_eq!(app.versions_of("configmaps,secrets"), before);

    // A person's --take-over gives no app of a living agent away.
    app.windlass("apply --project live --yes --take-over").succeeds();
    first.fetches(3);
    other_path.fetches(3);
    for name in ["a", "b"] {
        assert_eq!(app.get(&format!("configmap/{name}"))["data"]["key"], "from the first");
    }
    for agent in [narrower, first] {
        assert!(!agent.reasons().contains(&"Refused".into()));
        assert_eq!(agent.stop(), Some(0));
    }

    app.wait_for("configmap/a", "/data/key", "from the other ref");
    app.wait_for("configmap/b", "/data/key", "from the other path");
}
