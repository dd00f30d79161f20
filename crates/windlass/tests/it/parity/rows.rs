//! The table of projects.
//!
//! `$ROW` stands for a row's own namespace, to which its apps go unless they name another that begins with it. The
//! rows share a project, so their apps have different names.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::fixtures::*;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Ending {
    #[default]
    Applied,
    Refused,
    HeldUp,
}

#[derive(Default)]
pub struct Row {
    pub name: &'static str,
    pub ending: Ending,
    /// The entries of `windlass.yaml`. An app's source is the directory of its name.
    pub apps: Vec<Value>,
    /// The ConfigMaps that are in the cluster beforehand.
    pub given: Vec<Value>,
    pub commits: Vec<Commit>,
    /// ConfigMaps that the first commit must write in this order, each as `NAMESPACE/NAME`.
    pub order: &'static [&'static str],
}

#[derive(Default)]
pub struct Commit {
    /// The objects of each app whose manifests this commit sets.
    pub sources: Vec<(&'static str, Vec<Value>)>,
    /// How each new refusal or warning begins. See [`Remark`](super::side::Remark).
    pub remarks: &'static [&'static str],
    /// All that the row has in the cluster afterwards, each as `NAMESPACE/Kind/NAME by OWNERS`. Where a row is refused,
    /// this is what the agent has written.
    pub objects: &'static [&'static str],
}

pub fn ending_in(ending: Ending) -> Vec<Row> {
    let table = [
        dependencies_and_stages(),
        hooks_and_waves(),
        a_mirror(),
        a_namespace_and_a_crd_of_two_apps(),
        a_crd_and_a_namespace_of_another_app(),
        warnings(),
        a_prune(),
        an_object_that_moves_to_a_dependent(),
        an_object_that_moves_sideways(),
        an_object_of_two_apps(),
        two_originals_under_one_name(),
        two_contexts_of_one_cluster(),
        invalid_manifests(),
        an_image_that_cannot_be_pulled(),
    ];
    table.into_iter().filter(|row| row.ending == ending).collect()
}

impl Row {
    pub fn fill(&self, text: &str) -> String {
        text.replace("$ROW", &format!("$APP-{}", self.name))
    }
}

/// Returns the objects that the rows expect once this commit is applied. A row with fewer commits stays as it is.
pub fn objects_after(rows: &[Row], commit: usize) -> BTreeSet<String> {
    let mut objects = BTreeSet::new();
    for row in rows {
        let last = row.commits.iter().take(commit + 1).next_back().unwrap();
        objects.extend(last.objects.iter().map(|object| row.fill(object)));
    }
    objects
}

fn app(name: &str) -> Value {
    json!({"name": name})
}

fn map(name: &str) -> Value {
    config_map(name, "1")
}

fn placed_in(namespace: &str, object: Value) -> Value {
    object.with("/metadata/namespace", namespace)
}

fn mirroring(name: &str, namespace: &str) -> Value {
    app(name).with("/mirror", json!([{"kind": "ConfigMap", "namespace": namespace, "name": "flags"}]))
}

fn dependencies_and_stages() -> Row {
    let live = json!({"name": "live", "namespace": "$ROW-live", "stage": 2, "vars": {"PLACE": "live"}});
    let shop =
        json!({"name": "shop", "dependsOn": ["db"], "vars": {"PLACE": "trial"}, "targets": [live, app("trial")]});
    Row {
        name: "stages",
        apps: vec![shop, app("db")],
        commits: vec![Commit {
            sources: vec![
                ("shop", vec![config_map("shop", "${PLACE}")]),
                ("db", vec![deployment("db", "db:1"), secret("db", "made-up"), map("db").argo("sync-wave", "1")]),
            ],
            objects: &[
                "$ROW/Deployment/db by db",
                "$ROW/Secret/db by db",
                "$ROW/ConfigMap/db by db",
                "$ROW/ConfigMap/shop by shop",
                "$ROW-live/ConfigMap/shop by shop",
                "/Namespace/$ROW-live by nobody",
            ],
            ..Commit::default()
        }],
        order: &["$ROW/db", "$ROW/shop", "$ROW-live/shop"],
        ..Row::default()
    }
}

fn hooks_and_waves() -> Row {
    let objects = vec![
        map("after").argo("hook", "PostSync"),
        map("late").argo("sync-wave", "1"),
        map("early").argo("sync-wave", "-1"),
        map("before").argo("hook", "PreSync"),
        map("on-failure").argo("hook", "SyncFail"),
        map("spent").argo("hook", "PreSync").argo("hook-delete-policy", "HookSucceeded"),
        job("migrate").argo("hook", "PreSync"),
    ];
    Row {
        name: "hooks",
        apps: vec![app("hooked")],
        commits: vec![Commit {
            sources: vec![("hooked", objects)],
            objects: &[
                "$ROW/ConfigMap/after by hooked",
                "$ROW/ConfigMap/late by hooked",
                "$ROW/ConfigMap/early by hooked",
                "$ROW/ConfigMap/before by hooked",
                "$ROW/Job/migrate by hooked",
            ],
            ..Commit::default()
        }],
        order: &["$ROW/before", "$ROW/early", "$ROW/late", "$ROW/after"],
        ..Row::default()
    }
}

fn a_mirror() -> Row {
    Row {
        name: "mirror",
        apps: vec![mirroring("reader", "$ROW-hub"), mirroring("viewer", "$ROW-hub")],
        given: vec![placed_in("$ROW-hub", map("flags"))],
        commits: vec![Commit {
            sources: vec![("reader", vec![map("reader")]), ("viewer", vec![map("viewer")])],
            objects: &[
                "$ROW/ConfigMap/flags by reader viewer",
                "$ROW/ConfigMap/reader by reader",
                "$ROW/ConfigMap/viewer by viewer",
            ],
            ..Commit::default()
        }],
        ..Row::default()
    }
}

/// The second app has less to do before it comes to them, so it would win a race.
fn a_namespace_and_a_crd_of_two_apps() -> Row {
    let crd = widget_crd().with("/metadata/name", "widgets.$ROW.test").with("/spec/group", "$ROW.test");
    let hook = job("slow").argo("hook", "PreSync").argo("hook-delete-policy", "HookSucceeded");
    Row {
        name: "common",
        apps: vec![app("owner"), app("joiner")],
        commits: vec![Commit {
            sources: vec![
                ("owner", vec![hook, namespace("$ROW-both"), crd.clone()]),
                ("joiner", vec![namespace("$ROW-both"), crd, map("joiner")]),
            ],
            objects: &[
                "/Namespace/$ROW-both by owner",
                "/CustomResourceDefinition/widgets.$ROW.test by owner",
                "$ROW/ConfigMap/joiner by joiner",
            ],
            ..Commit::default()
        }],
        ..Row::default()
    }
}

fn a_crd_and_a_namespace_of_another_app() -> Row {
    Row {
        name: "needs",
        apps: vec![app("customer"), app("tenant"), app("operator")],
        commits: vec![Commit {
            sources: vec![
                ("customer", vec![widget("w", "small")]),
                ("tenant", vec![placed_in("$ROW-far", map("far"))]),
                ("operator", vec![widget_crd(), namespace("$ROW-far")]),
            ],
            objects: &[
                "$ROW/Widget/w by customer",
                "$ROW-far/ConfigMap/far by tenant",
                "/CustomResourceDefinition/widgets.$APP.test by operator",
                "/Namespace/$ROW-far by operator",
            ],
            ..Commit::default()
        }],
        ..Row::default()
    }
}

/// One warning comes from the render, and one from the plan.
fn warnings() -> Row {
    Row {
        name: "warnings",
        apps: vec![app("sloppy").with("/images/absent", "absent:1")],
        commits: vec![Commit {
            sources: vec![("sloppy", vec![map("sloppy"), map("odd").argo("hook", "PreSync,Sometimes")])],
            remarks: &[
                "sloppy warning: no container has the image `absent`",
                "sloppy warning: ConfigMap/odd: `Sometimes` is not a kind of hook",
            ],
            objects: &["$ROW/ConfigMap/sloppy by sloppy", "$ROW/ConfigMap/odd by sloppy"],
        }],
        ..Row::default()
    }
}

fn a_prune() -> Row {
    let protected = map("protected").annotated("helm.sh/resource-policy", "keep");
    let first = Commit {
        sources: vec![("tidy", vec![map("kept"), map("dropped"), protected])],
        objects: &["$ROW/ConfigMap/kept by tidy", "$ROW/ConfigMap/dropped by tidy", "$ROW/ConfigMap/protected by tidy"],
        ..Commit::default()
    };
    let second = Commit {
        sources: vec![("tidy", vec![config_map("kept", "2")])],
        objects: &["$ROW/ConfigMap/kept by tidy", "$ROW/ConfigMap/protected by nobody"],
        ..Commit::default()
    };
    Row { name: "prune", apps: vec![app("tidy")], commits: vec![first, second], ..Row::default() }
}

fn an_object_that_moves_to_a_dependent() -> Row {
    let first = Commit {
        sources: vec![("giver", vec![map("giver"), map("moved")]), ("taker", vec![map("taker")])],
        objects: &["$ROW/ConfigMap/giver by giver", "$ROW/ConfigMap/taker by taker", "$ROW/ConfigMap/moved by giver"],
        ..Commit::default()
    };
    let second = Commit {
        sources: vec![("giver", vec![map("giver")]), ("taker", vec![map("taker"), map("moved")])],
        remarks: &["giver warning: ConfigMap/moved in $APP-move is left running, for the app taker"],
        objects: &["$ROW/ConfigMap/giver by giver", "$ROW/ConfigMap/taker by taker", "$ROW/ConfigMap/moved by taker"],
    };
    Row {
        name: "move",
        apps: vec![app("giver"), app("taker").with("/dependsOn", json!(["giver"]))],
        commits: vec![first, second],
        ..Row::default()
    }
}

/// Nothing but the manifests says that one app has to let go before the other can take it.
fn an_object_that_moves_sideways() -> Row {
    let first = Commit {
        sources: vec![("loser", vec![map("loser"), map("moved")]), ("finder", vec![map("finder")])],
        objects: &["$ROW/ConfigMap/loser by loser", "$ROW/ConfigMap/finder by finder", "$ROW/ConfigMap/moved by loser"],
        ..Commit::default()
    };
    let second = Commit {
        sources: vec![("loser", vec![map("loser")]), ("finder", vec![map("finder"), map("moved")])],
        remarks: &["loser warning: ConfigMap/moved in $APP-sideways is left running, for the app finder"],
        objects: &[
            "$ROW/ConfigMap/loser by loser",
            "$ROW/ConfigMap/finder by finder",
            "$ROW/ConfigMap/moved by finder",
        ],
    };
    Row { name: "sideways", apps: vec![app("loser"), app("finder")], commits: vec![first, second], ..Row::default() }
}

fn an_object_of_two_apps() -> Row {
    Row {
        name: "clash",
        ending: Ending::Refused,
        apps: vec![app("left"), app("right")],
        commits: vec![Commit {
            sources: vec![("left", vec![map("left"), map("common")]), ("right", vec![map("right"), map("common")])],
            remarks: &["right error: ConfigMap/common in $APP-clash belongs to both left and right"],
            objects: &["$ROW/ConfigMap/left by left", "$ROW/ConfigMap/common by left"],
        }],
        ..Row::default()
    }
}

fn two_originals_under_one_name() -> Row {
    Row {
        name: "rivals",
        ending: Ending::Refused,
        apps: vec![mirroring("east", "$ROW-east"), mirroring("west", "$ROW-west")],
        given: vec![placed_in("$ROW-east", map("flags")), placed_in("$ROW-west", map("flags"))],
        commits: vec![Commit {
            sources: vec![("east", vec![map("east")]), ("west", vec![map("west")])],
            remarks: &["west error: ConfigMap/flags in $APP-rivals belongs to both east and west"],
            objects: &["$ROW/ConfigMap/east by east", "$ROW/ConfigMap/flags by east"],
        }],
        ..Row::default()
    }
}

fn two_contexts_of_one_cluster() -> Row {
    let there = json!({"name": "there", "context": "alias", "vars": {"PLACE": "there"}});
    Row {
        name: "twins",
        ending: Ending::Refused,
        apps: vec![json!({"name": "twin", "vars": {"PLACE": "here"}, "targets": [app("here"), there]})],
        commits: vec![Commit {
            sources: vec![("twin", vec![map("${PLACE}")])],
            remarks: &["twin/there error: twin/here and twin/there go to the same cluster and namespace"],
            objects: &["$ROW/ConfigMap/here by twin"],
        }],
        ..Row::default()
    }
}

/// One app is refused when it is rendered, and one when it is planned.
fn invalid_manifests() -> Row {
    Row {
        name: "invalid",
        ending: Ending::Refused,
        apps: vec![app("nameless"), app("misspelt")],
        commits: vec![Commit {
            sources: vec![
                ("nameless", vec![map("fine"), json!({"apiVersion": "v1", "kind": "ConfigMap"})]),
                ("misspelt", vec![map("also-fine"), map("typo").with("/dta", 1)]),
            ],
            remarks: &["nameless error: ", "misspelt error: ConfigMap/typo"],
            objects: &[],
        }],
        ..Row::default()
    }
}

fn an_image_that_cannot_be_pulled() -> Row {
    let web = deployment("web", "web:1").simulating("image-pull-error", "the registry is napping");
    Row {
        name: "stuck",
        ending: Ending::HeldUp,
        apps: vec![app("stuck")],
        commits: vec![Commit {
            sources: vec![("stuck", vec![web, map("later").argo("sync-wave", "1")])],
            remarks: &["stuck warning: Deployment/web is held up: "],
            objects: &["$ROW/Deployment/web by stuck"],
        }],
        ..Row::default()
    }
}
