//! `windlass agent` on a git remote on disk.

mod alerts;
mod health;
mod notifications;
mod push;
mod receiver;
pub mod rig;
mod runaway;
mod statuses;

use std::fs;

use rig::Agent;
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::{Proxy, TestApp, eventually};

fn event_reasons(app: &TestApp) -> Vec<String> {
    let events = app.get("events");
    items(&events["items"])
        .filter(|it| it["source"]["component"] == "windlass")
        .map(|it| text(&it["reason"]).into())
        .collect()
}

#[test]
fn two_agents_share_the_apps_and_one_takes_over_from_the_other() {
    let app = TestApp::shared();
    // Enough that both replicas have some, but for one run in a quarter of a million.
    let names: Vec<String> = ["web".into()].into_iter().chain((1..19).map(|n| format!("a{n:02}"))).collect();
    let needing =
        |name: &String| json!({"name": name, "source": "small", "vars": {"NAME": name}, "dependsOn": ["web"]});
    app.project(&[json!({"name": "web"})].into_iter().chain(names[1..].iter().map(needing)).collect::<Vec<_>>());
    let commit = |value: &str| {
        app.source("web", &[deployment("web", &format!("web:{value}")), job("migrate").argo("hook", "PreSync")]);
        app.source("small", &[config_map("${NAME}", &format!("v{value}"))]).push()
    };
    let all_have = |value: &str| {
        let count = |maps: Value| items(&maps["items"]).filter(|it| it["data"]["key"] == format!("v{value}")).count();
        eventually(&format!("every app has {value}"), || (count(app.get("configmaps")) == 18).then_some(()));
    };
    let image = format!("{CONTAINER}/image");
    commit("1");
    let [first, second] = [(); 2].map(|()| Agent::start(&app, app.agent()));
    let are_shared = || {
        let shares = [&first, &second].map(|agent| agent.apps("synced"));
        (shares.concat().len() == names.len() && shares.iter().all(|share| !share.is_empty())).then_some(())
    };
    all_have("1");
    eventually("each app is one replica's", are_shared);

    let pushed = commit("2");
    all_have("2");
    let history = app.windlass("history web -o json").succeeds().json();
    assert_eq!(
        (&history["revisions"][1]["commit"], &history["revisions"][1]["outcome"]),
        (&json!(pushed), &json!("healthy"))
    );

    let hook = app.uid("job/migrate");
    app.kubectl("set image deployment/web main=edited:1").succeeds();
    app.kubectl("delete configmap/a01").succeeds();
    app.wait_for("deployment/web", &image, "web:2");
    all_have("2");
    assert_eq!(app.uid("job/migrate"), hook);

    app.windlass("plan --app web --image web=hotfix:1").succeeds().stderr_has("will undo");
    app.windlass("rollback web --yes").succeeds().stderr_has("the rollback suspends it");
    app.windlass("status web").succeeds().stdout_has("rollback to revision 1");
    commit("3");
    [&first, &second].iter().for_each(|agent| agent.fetches(6));
    assert_eq!(app.get("deployment/web").pointer(&image).unwrap(), "web:1");
    assert_eq!(app.get("configmap/a01")["data"]["key"], "v2", "it depends on web, which is not as the commit says");
    app.windlass("resume web").succeeds();
    all_have("3");
    eventually("each app is one replica's", are_shared);

    drop(first);
    commit("4");
    all_have("4");
    eventually("the survivor has every app", || (second.apps("synced").len() == names.len()).then_some(()));
    let reasons = event_reasons(&app);
    assert!(
        ["Applied", "DriftRepaired", "Suspended"].iter().all(|it| reasons.contains(&it.to_string())),
        "{reasons:?}"
    );
    assert_eq!(second.stop(), Some(0));
    assert_eq!(app.names_of("leases"), [""; 0]);
}

#[test]
fn trouble_is_reported_and_leaves_the_cluster_as_it_is() {
    let (app, outside) = (TestApp::shared(), TestApp::offline());
    app.project(&[json!({"name": "a"}), json!({"name": "b"})]);
    app.source("a", &[config_map("one", "1")]).source("b", &[secret("two", "s3cr3t-value")]);
    let proxy = Proxy::plain(&app);
    let agent = Agent::start(&app, app.agent().through(&proxy));
    agent.says("FetchFailed", "does not appear to be a git repository");
    assert_eq!([agent.get("/healthz").0, agent.get("/readyz").0], [200, 503]);
    app.push();
    eventually("both apps are synced", || (agent.apps("synced") == ["a", "b"]).then_some(()));
    assert_eq!(agent.get("/readyz").0, 200);

    agent.fetches(4);
    proxy.take_log();
    app.push();
    agent.fetches(8);
    let writes: Vec<_> = proxy.take_log().into_iter().filter(|request| request.is_write()).collect();
    assert!(
        writes.iter().all(|write| write.path().contains("/leases/windlass-agent.")),
        "a commit that changes nothing"
    );

    let is_repaired = || {
        app.patch("configmap/one", json!({"data": {"key": "edited"}}));
        app.wait_for("configmap/one", "/data/key", "1");
    };
    let elsewhere = outside.write("theirs.yaml", &config_map("theirs", "").to_string());
    std::os::unix::fs::symlink(&elsewhere, app.dir().join("a/link.yaml")).unwrap();
    app.push();
    agent.says("Refused", "a/link.yaml");
    is_repaired();

    app.write("windlass.yaml", "apps: [");
    agent.says("BadCommit", &app.push());
    assert!(agent.get("/metrics").1.contains("windlass_bad_commit 1"));
    is_repaired();
    assert!(!agent.log().contains("s3cr3t"));
    assert_eq!(agent.stop(), Some(0));
    let agent = Agent::start(&app, app.agent());
    is_repaired();

    fs::remove_file(app.dir().join("a/link.yaml")).unwrap();
    app.project(&[json!({"name": "a"})]).push();
    agent.says("Orphaned", "the app b in");
    assert_eq!(app.names_of("configmaps,secrets -l windlass.dev/app"), ["configmap/one", "secret/two"]);
    let reasons = eventually("the last Event is stored", || {
        Some(event_reasons(&app)).filter(|it| it.contains(&"Orphaned".into()))
    });
    assert!(["FetchFailed", "Refused", "BadCommit"].iter().all(|it| reasons.contains(&it.to_string())), "{reasons:?}");
}

#[test]
fn submodules_are_deployed_and_a_missing_one_prunes_nothing() {
    let (app, library) = (TestApp::shared(), TestApp::offline());
    let git = |line: &str| drop(app.program("git").args("-c protocol.file.allow=always").args(line).succeeds());
    library.source("one", &[config_map("one", "1")]).source("two", &[config_map("two", "1")]).push();
    app.project(&[json!({"name": "a", "source": {"path": "a", "directory": {"recurse": true}}})]);
    app.source("a", &[config_map("own", "1")]).push();
    let up_to_root = vec![".."; app.remote().components().count() - 1].join("/");
    git(&format!("submodule add -q {up_to_root}{} a/library", library.remote().display()));
    git("add -f .gitmodules");
    app.push();
    app.deploy_project();
    let deployed = || app.names_of("configmaps -l windlass.dev/app");

    let agent = Agent::start(&app, app.agent());
    agent.says("FetchFailed", "the submodule a/library: cannot fetch");
    assert!(agent.log().contains("transport 'file' not allowed"));
    assert_eq!(deployed(), ["configmap/one", "configmap/own", "configmap/two"]);
    agent.stop();

    let allowed = app.write(".gitconfig", "[protocol \"file\"]\nallow = always\n");
    let agent = Agent::start(&app, app.agent().env("GIT_CONFIG_GLOBAL", allowed));
    // The third commit comes into the first one's directory.
    for value in ["2", "3", "4"] {
        library.source("one", &[config_map("one", value)]).push();
        git("submodule update -q --remote");
        agent.says("Applied", &app.push());
        assert_eq!(app.get("configmap/one")["data"]["key"], value);
        let _ = fs::remove_dir_all(library.dir().join("two"));
    }
    assert_eq!(deployed(), ["configmap/one", "configmap/own"]);

    git("config -f .gitmodules submodule.a/library.update none");
    agent.says("Applied", &app.push());
    assert_eq!(deployed(), ["configmap/own"]);
}

#[test]
fn an_object_moves_between_apps_without_being_deleted() {
    let app = TestApp::shared();
    let [one, two, moved] = ["one", "two", "moved"].map(|name| config_map(name, ""));
    app.source("a", &[one.clone(), moved.clone()]).source("b", std::slice::from_ref(&two));
    app.project(&[json!({"name": "a"}), json!({"name": "b"})]).push();
    let agent = Agent::start(&app, app.agent());
    eventually("both apps are synced", || (agent.apps("synced") == ["a", "b"]).then_some(()));
    let uid = app.uid("configmap/moved");
    app.source("a", &[one]).source("b", &[two, moved]).push();
    app.wait_for("configmap/moved", "/metadata/labels/windlass.dev~1app", "b");
    assert_eq!(app.uid("configmap/moved"), uid);
}

#[test]
fn nothing_is_pruned_while_an_app_that_may_have_it_does_not_render() {
    let app = TestApp::shared();
    let [one, two, moved, dropped] = ["one", "two", "moved", "dropped"].map(|name| config_map(name, ""));
    app.source("a", &[one, moved.clone(), dropped]).source("b", std::slice::from_ref(&two));
    app.project(&[json!({"name": "a"}), json!({"name": "b"})]).push();
    let agent = Agent::start(&app, app.agent());
    eventually("both apps are synced", || (agent.apps("synced") == ["a", "b"]).then_some(()));
    let uid = app.uid("configmap/moved");

    app.source("a", &[config_map("one", "new")]).source("b", &[two, moved]);
    let typo = app.write("b/typo.yaml", "kind: [");
    app.push();
    agent.says("Applied", "revision 2");
    assert_eq!(app.get("configmap/one")["data"]["key"], "new");
    assert_eq!(app.uid("configmap/moved"), uid);
    agent.says("Warning", "nothing is pruned while b does not render");

    fs::remove_file(typo).unwrap();
    app.push();
    app.wait_for("configmap/moved", "/metadata/labels/windlass.dev~1app", "b");
    assert_eq!(app.uid("configmap/moved"), uid);
    let left = ["configmap/moved", "configmap/one", "configmap/two"];
    eventually("the rest is pruned", || (app.names_of("configmaps -l windlass.dev/app") == left).then_some(()));
}

#[test]
fn a_prune_that_was_held_back_needs_no_further_commit() {
    let app = TestApp::shared();
    let [one, two, dropped] = ["one", "two", "dropped"].map(|name| config_map(name, ""));
    app.source("a", &[one.clone(), dropped]).source("b", &[two]);
    let waiting = json!({"name": "b", "varsFrom": [{"kind": "ConfigMap", "name": "vars"}]});
    app.project(&[json!({"name": "a"}), waiting]).push();
    let agent = Agent::start(&app, app.agent());
    agent.says("Applied", "dropped");
    app.source("a", &[one]).push();
    agent.says("Warning", "nothing is pruned while b does not render");
    app.kubectl_apply(&config_map("vars", "").to_string());
    let left = ["configmap/one", "configmap/two"];
    eventually("it is pruned", || (app.names_of("configmaps -l windlass.dev/app") == left).then_some(()));
}

#[test]
fn a_changed_variable_goes_through_the_stages() {
    let app = TestApp::shared();
    app.kubectl_apply(&config_map("vars", "web:1").to_string());
    let context = app.kubectl("config current-context").succeeds().stdout.trim().to_owned();
    let targets = json!([{"name": "first"}, {"name": "second", "namespace": "$APP-2", "stage": 2}]);
    let vars_from = json!([{"kind": "ConfigMap", "name": "vars", "namespace": "$APP"}]);
    app.project(&[json!({"name": "web", "context": context, "targets": targets, "varsFrom": vars_from})]);
    app.write("web/a.yaml", &documents(&[deployment("web", "${key}"), paused_canary()]));
    app.push();
    let agent = Agent::start(&app, app.agent());
    agent.says("Applied", "second");
    app.kubectl_apply(&config_map("vars", "web:2").to_string());
    agent.says("CanaryPaused", "first");
    agent.fetches(4);
    assert_eq!(app.names_of("deployments -n $APP-2"), ["deployment.apps/web"]);
    let hint = format!("`windlass suspend web -n {}-2 --context {context}`", app.name);
    app.windlass("plan --target second").succeeds().stderr_has(&hint);
}

#[test]
fn canaries_stages_and_mirrors_are_carried_on() {
    let app = TestApp::shared();
    app.kubectl_apply(&secret("tls", "first").to_string());
    let canary = paused_canary();
    let web = |image| deployment("web", image).in_container("envFrom", json!([{"secretRef": {"name": "tls"}}]));
    let commit = |web: Value| app.source("web", &[web.clone(), canary.clone()]).source("plain", &[web]).push();
    let targets = json!([{"name": "first"}, {"name": "second", "namespace": "$APP-2", "stage": 2, "source": "plain"}]);
    app.project(&[
        json!({"name": "web", "targets": targets, "mirror": [{"kind": "Secret", "name": "tls", "namespace": "$APP"}]}),
    ]);
    let (second, image) = ("deployment/web -n $APP-2", format!("{CONTAINER}/image"));

    // It never gets ready, and the commit that mends it must not wait for the timeout of an hour.
    commit(web("web:0").with("/spec/template/spec/nodeSelector", json!({"no": "such"})));
    let agent = Agent::start(&app, app.agent().args("--timeout 1h"));
    app.wait_for("deployment/web", &image, "web:0");
    commit(web("web:1"));
    app.wait_for(second, "/status/availableReplicas", 1);

    commit(web("web:2"));
    agent.says("CanaryPaused", "first");
    agent.fetches(4);
    assert_eq!(app.get(second).pointer(&image).unwrap(), "web:1");

    // Neither the paused canary nor the stage that it holds back keeps drift from being repaired, or a mirror fresh.
    let canary = app.get("deployment/web-canary")["metadata"]["generation"].clone();
    app.kubectl("set image deployment/web main=edited:1").succeeds();
    app.wait_for("deployment/web", &image, "web:1");
    app.kubectl("delete deployment/web").succeeds();
    app.wait_for("deployment/web", &image, "web:1");
    let before = app.get(second)["spec"]["template"].clone();
    app.kubectl_apply(&secret("tls", "second").to_string());
    app.wait_for("secret/tls -n $APP-2", "/data/key", "c2Vjb25k");
    eventually("the mirror's user restarts", || (app.get(second)["spec"]["template"] != before).then_some(()));
    assert_eq!(app.get(second).pointer(&image).unwrap(), "web:1");
    assert_eq!(app.get("deployment/web-canary")["metadata"]["generation"], canary);

    app.windlass("promote web").succeeds();
    app.wait_for(second, &image, "web:2");
    app.kubectl_apply(&secret("tls", "third").to_string());
    app.wait_for("secret/tls -n $APP-2", "/data/key", "dGhpcmQ=");
}

#[test]
fn its_manifests_apply_and_their_own_role_is_enough_beside_rights_in_one_namespace() {
    let app = TestApp::without_namespace(crate::support::Cluster::shared());
    let base = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/agent");
    let rendered = app.windlass("render").arg(base).succeeds().stdout;
    let rendered =
        rendered.replace("namespace: windlass\n", "namespace: $APP\n").replace("name: windlass\n", "name: $APP\n");
    let namespaced: Vec<_> = rendered.split("---\n").filter(|it| !it.contains("kind: ClusterRoleBinding")).collect();
    app.manifests(&namespaced.join("---\n")).apply().succeeds().never_says("warning");

    let account = format!("system:serviceaccount:{}:windlass-agent", app.name);
    app.kubectl("create namespace $APP-apps").succeeds();
    app.kubectl("create rolebinding agent -n $APP-apps --clusterrole admin --user").arg(&account).succeeds();
    let receiver = receiver::Receiver::start(|_| receiver::OK);
    app.kubectl_apply(&secret("chat", &receiver.url).to_string());
    app.source("small", &[config_map("one", "1")])
        .project(&[json!({"name": "small", "namespace": "$APP-apps"})])
        .notifying(json!([{"type": "webhook", "urlFrom": {"secret": {"name": "chat", "key": "key"}}}]))
        .push();
    let agent = Agent::start(&app, app.agent().arg("--as").arg(&account));
    agent.says("Applied", "small");
    app.kubectl("delete configmap/one -n $APP-apps").succeeds();
    agent.says("DriftRepaired", "ConfigMap/one");
    receiver.gets("/", &["DriftRepaired"]);
    assert!(["WatchFailed", "not delivered"].iter().all(|it| !agent.log().contains(it)), "{}", agent.log());
    app.wait_until_allowed(&format!("watch leases --as {account}"));
}
