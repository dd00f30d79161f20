//! One Application as an app.

use windlass_fetch::address::without_password;
use windlass_formats::project::field_pattern;
use windlass_manifest::{Node, Object};

use super::source;
use crate::app::App;
use crate::entries::OWN_CLUSTER;
use crate::fields::{Fields, is_encrypted, map, or, when};
use crate::repository::Repository;

/// Sync options that say what Windlass does anyway.
const USUAL: &str = "CreateNamespace=true CreateNamespace=false ServerSideApply=true ApplyOutOfSyncOnly=true \
    RespectIgnoreDifferences=true PruneLast=true PrunePropagationPolicy=background FailOnSharedResource=true \
    Validate=true Replace=false Force=false Prune=true";
const IGNORE_FIELDS: &str = "group kind namespace name jsonPointers jqPathExpressions managedFieldsManagers";

/// The error says why it gives none.
pub fn convert(repository: &Repository, document: &Object) -> Result<App, String> {
    let spec = document.field("spec");
    if is_encrypted(&spec) {
        return Err("it is encrypted".to_owned());
    }
    let mut app = App { from: format!("Application {}", document.name()), ..App::of(document) };
    app.names[1] = format!("{}-{}", document.name(), spec.text("destination.namespace"));
    app.cluster = cluster(document);
    app.is_remote_cluster = app.cluster.is_some();
    if let Some(context) = app.cluster.clone().filter(|_| !spec.has("destination.name")) {
        let server = without_password(&spec.text("destination.server"));
        app.assume_once(&server, None, &format!("taken to be the cluster of a context named {context}"));
    }
    app.sources = source::all(repository, document, &mut app)?;
    let mut prunes = spec.is_on("syncPolicy.automated.prune");
    let mut forces = false;
    for option in spec.list("syncPolicy.syncOptions") {
        match option.as_str().unwrap_or_default() {
            "Force=true" => forces = true,
            "Prune=false" => prunes = false,
            usual if USUAL.split(' ').any(|it| it == usual) => {}
            other => app.notes.lose_at(document, option, &format!("the sync option {other}")),
        }
    }
    app.fields = map([
        ("namespace", or(spec.text("destination.namespace"), "default").into()),
        ("prune", when(!prunes, false)),
        ("replaceImmutable", when(forces, true)),
        ("ignoreDifferences", ignored(document, &mut app).into()),
    ]);
    let known = "source sources destination project syncPolicy ignoreDifferences revisionHistoryLimit info";
    app.notes.lose_unknown(document, "spec", known);
    app.notes.lose_unknown(document, "spec.destination", "server name namespace");
    app.notes.lose_unknown(document, "spec.syncPolicy", "automated syncOptions retry");
    app.notes.lose_unknown(document, "spec.syncPolicy.automated", "prune selfHeal enabled");
    let mut annotations = document.entries_at(&["metadata", "annotations"]);
    if let Some((_, value)) = annotations.find(|(key, _)| key.starts_with("argocd-image-updater.argoproj.io/")) {
        app.notes.lose_at(document, value, "its annotations for the Image Updater");
    }
    Ok(app)
}

/// A name for its destination, unless that is the cluster in which Argo CD runs.
pub fn cluster(document: &Object) -> Option<String> {
    let server = without_password(&document.text("spec.destination.server"));
    let host = server.split_once("://").map_or(server.as_str(), |(_, rest)| rest).trim_end_matches('/');
    let name = or(document.text("spec.destination.name"), host.trim_end_matches(":443"));
    let is_own =
        ["", OWN_CLUSTER, "kubernetes.default"].contains(&name.as_str()) || name.starts_with("kubernetes.default.svc");
    (!is_own).then_some(name)
}

fn ignored(document: &Object, app: &mut App) -> Vec<Node> {
    let mut rules = Vec::new();
    for written in document.list("spec.ignoreDifferences") {
        app.notes.lose_unknown_in(document, written, "spec.ignoreDifferences", IGNORE_FIELDS);
        let mut rule = Node::default();
        IGNORE_FIELDS.split(' ').for_each(|field| rule.put(field, written.field(field)));
        let expressions = written.list("jqPathExpressions").iter().cloned();
        let (plain, others): (Vec<_>, Vec<_>) =
            expressions.partition(|it| it.as_str().and_then(field_pattern).is_some());
        for other in others {
            app.notes.lose_at(document, &other, "a jq expression that is no plain path; its fields are not ignored");
        }
        rule.remove_at(&["jqPathExpressions"]);
        rule.put("jqPathExpressions", plain);
        if ["jsonPointers", "jqPathExpressions", "managedFieldsManagers"].iter().any(|field| rule.has(field)) {
            rules.push(rule);
        }
    }
    rules
}

/// With the variables of Argo CD's build environment replaced, as far as they follow from the document.
pub fn with_build_environment(text: &str, document: &Object, app: &mut App) -> String {
    let namespace = document.text("spec.destination.namespace");
    let mut text = text.to_owned();
    for (name, value) in [("ARGOCD_APP_NAMESPACE", namespace.as_str()), ("ARGOCD_APP_NAME", document.name())] {
        text = text.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value);
    }
    if ["$ARGOCD_", "${ARGOCD_", "$KUBE_", "${KUBE_"].iter().any(|start| text.contains(start)) {
        app.disable("it uses a variable that only Argo CD's build environment has");
    }
    text.replace("$$", "$")
}
