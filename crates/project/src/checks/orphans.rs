//! Finds the apps that have left the project's file. They are reported, and never deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;
use windlass_engine::{AppSummary, Cluster};
use windlass_manifest::Diagnostic;
use windlass_plan::App;

use crate::{Clusters, Project};

/// How long a cluster that has left the file is waited for. It may well be gone.
const FORMER_WITHIN: Duration = Duration::from_secs(2);

/// A cluster, and the apps that the run has there.
struct Reached {
    cluster: Cluster,
    apps: BTreeSet<App>,
}

/// A warning for each app that the project has put on a cluster, and no longer has there.
pub async fn orphans(project: &Project, clusters: &Clusters) -> Vec<Diagnostic> {
    let reached = reach(project, clusters).await;
    let mut warnings = Vec::new();
    let mut former_contexts = BTreeSet::new();
    for Reached { cluster, apps } in reached.values() {
        for summary in deployed(project, cluster, apps).await {
            let is_left_out = project.is_narrowed() && project.apps.contains(&summary.app.name);
            if !apps.contains(&summary.app) && !is_left_out {
                warnings.push(orphan(&summary.app, cluster));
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
                warnings.push(orphan(&summary.app, &cluster));
            }
        }
    }
    warnings
}

/// The clusters of the run that answer, by their servers. A project with no apps has the current one.
async fn reach(project: &Project, clusters: &Clusters) -> BTreeMap<String, Reached> {
    let mut contexts: BTreeSet<_> = project.units.iter().map(|unit| unit.context.clone()).collect();
    if contexts.is_empty() {
        contexts.insert(None);
    }
    let mut reached = BTreeMap::new();
    for context in contexts {
        let Ok(cluster) = clusters.get(context.as_deref()).await else { continue };
        let units = project.units.iter().filter(|unit| unit.context == context);
        let apps: Vec<_> = units.flat_map(|unit| clusters.app_of(unit, cluster.default_namespace())).collect();
        let entry = reached.entry(cluster.server().into()).or_insert(Reached { cluster, apps: BTreeSet::new() });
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
