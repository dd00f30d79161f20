//! Finds the apps that have left the project's file. They are reported, and deleted only under `pruneApps`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;
use windlass_engine::{AppSummary, Cluster};
use windlass_manifest::Diagnostic;
use windlass_plan::App;

use crate::{Clusters, Project, Unit};

/// How long a cluster that has left the file is waited for. It may well be gone.
const FORMER_WITHIN: Duration = Duration::from_secs(2);

/// A cluster, and the apps that the run has there.
struct Reached {
    cluster: Cluster,
    /// The first context that leads there.
    context: Option<String>,
    apps: BTreeSet<App>,
}

/// A warning for each app that the project has put on a cluster, and no longer has there.
pub async fn orphans(project: &Project, clusters: &Clusters) -> Vec<Diagnostic> {
    let reached = reach(project, clusters).await;
    let mut warnings = Vec::new();
    let mut former_contexts = BTreeSet::new();
    for Reached { cluster, apps, .. } in reached.values() {
        for summary in deployed(project, cluster, apps).await {
            if is_undeclared(project, &summary, apps) {
                let warning = orphan(&summary.app, cluster);
                warnings.push(match reason_to_stay(project, &summary).filter(|_| project.prunes_apps) {
                    Some(reason) => warning.note(format!("pruneApps leaves it, since {reason}")),
                    None if project.prunes_apps && summary.included.is_some_and(|it| it.is_by_hand) => {
                        warning.note("it was synced by hand, so `windlass apply` deletes it, and no agent does")
                    }
                    None => warning,
                });
            }
            former_contexts.extend(&summary.project_contexts - &project.contexts);
        }
    }
    // A narrowed run does not know which of the project's contexts lead to the former clusters too.
    if project.is_narrowed() {
        return warnings;
    }
    let mut servers: BTreeSet<_> = reached.into_keys().collect();
    for context in former_contexts {
        let Ok(Ok(cluster)) = timeout(FORMER_WITHIN, clusters.get(Some(&context))).await else { continue };
        if servers.insert(cluster.server().into()) {
            for summary in deployed(project, &cluster, &BTreeSet::new()).await {
                if is_undeclared(project, &summary, &BTreeSet::new()) {
                    warnings.push(orphan(&summary.app, &cluster));
                }
            }
        }
    }
    warnings
}

/// Who would delete the apps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runner {
    Person,
    Agent,
}

/// Under `pruneApps`, adds a unit in a last stage for each app that is to be deleted. Call it after any narrowing.
pub async fn add_departed(project: &mut Project, clusters: &Clusters, runner: Runner) {
    if !project.prunes_apps {
        return;
    }
    let stage = project.units.iter().map(|unit| unit.stage).max().unwrap_or_default() + 1;
    let mut departed: Vec<Unit> = Vec::new();
    for Reached { cluster, context, apps } in reach(project, clusters).await.into_values() {
        for summary in deployed(project, &cluster, &apps).await {
            if !is_undeclared(project, &summary, &apps) || reason_to_stay(project, &summary).is_some() {
                continue;
            }
            if runner == Runner::Agent && summary.included.as_ref().is_some_and(|included| included.is_by_hand) {
                continue;
            }
            let App { name, namespace } = summary.app;
            // Any app may be its successor, and the agent goes by no stage of another app. It waits for none that it
            // would never deploy, though, but for the same app in another place.
            let is_awaited = |unit: &Unit| unit.hold().is_none() || unit.app == name;
            let after = (0..project.units.len()).filter(|index| is_awaited(&project.units[*index])).collect();
            let is_namesake = project.apps.contains(&name) || departed.iter().any(|unit| unit.app == name);
            let place = Vec::from_iter(context.iter().chain(is_namesake.then_some(&namespace)).cloned());
            departed.push(Unit {
                target: (!place.is_empty()).then(|| place.join(".")),
                context: context.clone(),
                namespace: Some(namespace),
                stage,
                after,
                is_departed: true,
                account: summary.included.and_then(|included| included.account),
                ..Unit::named(&name)
            });
        }
    }
    project.units.extend(departed);
}

/// Whether the project is known not to have the app. `declared` are those that the run has on the app's cluster.
fn is_undeclared(project: &Project, summary: &AppSummary, declared: &BTreeSet<App>) -> bool {
    let is_left_out = project.is_narrowed() && project.apps.contains(&summary.app.name);
    let is_unread = summary.included.is_some() && may_be_unread(project, summary);
    !(declared.contains(&summary.app) || is_left_out || is_unread)
}

/// Whether a document that has not been read could declare the app.
fn may_be_unread(project: &Project, summary: &AppSummary) -> bool {
    let partial_on = &project.includes.partial_on;
    match summary.included.as_ref().and_then(|included| included.cluster.clone()) {
        Some(cluster) => partial_on.contains(&None) || partial_on.contains(&Some(cluster)),
        None => !partial_on.is_empty(),
    }
}

/// Why `pruneApps` must not delete an app that the project no longer has.
fn reason_to_stay(project: &Project, summary: &AppSummary) -> Option<String> {
    let declared = || project.units.iter().chain(&project.left_out).filter(|unit| !unit.is_departed);
    if declared().next().is_none() {
        return Some("the project has no app left".into());
    }
    if summary.suspended.is_some() {
        return Some("it is suspended".into());
    }
    if may_be_unread(project, summary) {
        return Some("a document that has not been read may declare it".into());
    }
    let stored = summary.included.as_ref()?;
    if stored.outlives_its_document {
        return Some("its document has asked that its objects outlive it".into());
    }
    let is_skipped = |it: &&String| project.includes.skipped.contains(&(stored.controller.clone(), (*it).clone()));
    if let Some(skipped) = stored.lineage.iter().find(is_skipped) {
        return Some(format!("the {skipped} is only skipped"));
    }
    let included =
        || declared().filter_map(|unit| unit.included.as_deref()).filter(|it| it.controller == stored.controller);
    let is_gone = |name: &&String| {
        !included()
            .filter(|app| !app.from.is_set())
            .flat_map(|app| app.lineage())
            .any(|it| it.document.to_string() == **name)
    };
    if let Some(kept) = stored.kept_with.iter().find(is_gone) {
        return Some(format!("it came from the {kept}, whose objects were to outlive it"));
    }
    let is_set = |name: &&String| name.starts_with("ApplicationSet ");
    if let Some(set) = stored.lineage.iter().filter(is_set).find(is_gone) {
        return Some(format!("no app of the {set} is left"));
    }
    let is_above = |name: &String| stored.lineage.iter().skip(1).any(|above| above == name);
    let held = included().filter(|app| app.is_suspended()).map(|app| app.from.to_string()).find(is_above)?;
    Some(format!("it came from the {held}, which is held"))
}

/// The clusters of the run that answer, by their servers. A project with no apps has the current one.
async fn reach(project: &Project, clusters: &Clusters) -> BTreeMap<String, Reached> {
    let mut contexts: BTreeSet<_> = project.units.iter().map(|unit| unit.context.clone()).collect();
    if project.prunes_apps && !project.is_narrowed() && project.includes.partial_on.is_empty() {
        // The last app of a cluster may have gone.
        contexts.extend(project.includes.clusters.iter().map(|cluster| Some(cluster.context().to_owned())));
    }
    if contexts.is_empty() {
        contexts.insert(None);
    }
    let mut reached = BTreeMap::new();
    for context in contexts {
        let Ok(cluster) = clusters.get(context.as_deref()).await else { continue };
        let units = project.units.iter().filter(|unit| unit.context == context);
        let apps: Vec<_> = units.flat_map(|unit| clusters.app_of(unit, cluster.default_namespace())).collect();
        let entry =
            reached.entry(cluster.server().into()).or_insert(Reached { cluster, context, apps: BTreeSet::new() });
        entry.apps.extend(apps);
    }
    reached
}

/// The project's apps on the cluster. If the credentials may not look in all namespaces, those of `known` are read.
async fn deployed(project: &Project, cluster: &Cluster, known: &BTreeSet<App>) -> Vec<AppSummary> {
    let mut found: Vec<_> = match windlass_engine::list(cluster, None).await {
        Ok((all, _)) => all,
        Err(_) => {
            let namespaces: BTreeSet<_> = known.iter().map(|app| app.namespace.as_str()).collect();
            let lists: Vec<_> = namespaces.into_iter().map(|it| windlass_engine::list(cluster, Some(it))).collect();
            join_all(lists).await.into_iter().flatten().flat_map(|(some, _)| some).collect()
        }
    };
    found.retain(|summary| summary.project.as_ref() == Some(&project.name));
    found
}

fn orphan(App { name, namespace }: &App, cluster: &Cluster) -> Diagnostic {
    let context = cluster.context();
    let text = format!("the app {name} in {namespace} of the context {context} is no longer in the project");
    let place = format!("{name} -n {namespace} --context {}", windlass_plan::shell_word(context));
    let hint = format!("it is left running; `windlass delete {place}` removes it, and `forget` only lets go of it");
    Diagnostic::warning(text).hint(hint)
}
