//! The part of a fleet that is on one cluster: reading it once, and following it.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use tokio::sync::watch;
use tokio::time::sleep;
use windlass_engine::Cluster;
use windlass_engine::fleet::{AgentLeases, AppStates, Edit, Follower, Scope, read_agents, read_states};
use windlass_manifest::Diagnostic;
use windlass_plan::{App, ClusterIdentity};
use windlass_project::{Clusters, Location};

use crate::Drift;

/// The edits of this many apps are confirmed by a plan, when the fleet is read once. The others are named as they are.
const MOST_CONFIRMED: usize = 25;
const PLANS_AT_ONCE: usize = 4;
const AGENTS_READ_EVERY: Duration = Duration::from_secs(1);
const CONNECT_EVERY: Duration = Duration::from_secs(2);

/// One context, and which of its apps are wanted.
#[derive(Clone)]
pub(super) struct Part {
    pub context: Option<String>,
    /// It is `None` for the namespace of the flag or the context.
    pub scope: Option<Scope>,
}

/// What is known of a part.
#[derive(Clone, Default)]
pub(super) struct Knowledge {
    /// It is `None` until the cluster has been read.
    pub states: Option<AppStates>,
    /// Why the cluster cannot be read right now.
    pub problem: Option<Diagnostic>,
    pub identity: Option<ClusterIdentity>,
    pub namespace: Option<String>,
    pub agents: AgentLeases,
    /// What a plan has made of the edits of each app.
    pub drift: HashMap<App, (Vec<Edit>, Vec<Drift>)>,
}

impl Knowledge {
    fn deployments(&self) -> impl Iterator<Item = (&App, &windlass_engine::fleet::Deployment)> {
        let states = self.states.iter().flatten();
        states.filter_map(|(app, state)| Some((app, state.deployment.as_ref().ok()?.as_ref()?)))
    }

    fn namespaces_of_agents(&self) -> BTreeSet<String> {
        self.deployments().filter_map(|(_, it)| Some(it.agent.as_ref()?.namespace.clone())).collect()
    }

    /// The apps whose edits no plan has looked at. A deletion needs none.
    fn unconfirmed(&self) -> Vec<(App, Vec<Edit>)> {
        let edited = self.deployments().filter(|(_, it)| it.edits.iter().any(|edit| !edit.is_deleted));
        let unconfirmed = edited.filter(|(app, it)| self.drift.get(*app).is_none_or(|(edits, _)| *edits != it.edits));
        unconfirmed.map(|(app, deployment)| (app.clone(), deployment.edits.clone())).collect()
    }
}

impl Part {
    async fn connect(&self, clusters: &Clusters) -> Result<(Cluster, Scope, Knowledge), Diagnostic> {
        let cluster = clusters.get(self.context.as_deref()).await?;
        let namespace = clusters.namespace.clone().unwrap_or_else(|| cluster.default_namespace().into());
        let scope = self.scope.clone().unwrap_or(Scope::Namespace(namespace));
        let namespace = if let Scope::Namespace(namespace) = &scope { Some(namespace.clone()) } else { None };
        let knowledge = Knowledge { identity: Some(cluster.identity().await), namespace, ..Knowledge::default() };
        Ok((cluster, scope, knowledge))
    }

    pub async fn read(&self, clusters: &Clusters) -> Knowledge {
        match self.connect(clusters).await {
            Ok((cluster, scope, knowledge)) => read_at(clusters, &cluster, &scope, knowledge).await,
            Err(why) => Knowledge { problem: Some(why), ..Knowledge::default() },
        }
    }

    /// Keeps `knowledge` up to date, for as long as this is polled.
    pub async fn follow(&self, clusters: &Clusters, knowledge: watch::Sender<Knowledge>) {
        let (cluster, scope) = loop {
            match self.connect(clusters).await {
                Ok((cluster, scope, first)) => {
                    knowledge.send_replace(first);
                    break (cluster, scope);
                }
                Err(why) => drop(knowledge.send_if_modified(|it| it.problem.replace(why.clone()) != Some(why))),
            }
            sleep(CONNECT_EVERY).await;
        };
        let apps = async {
            let mut follower = Follower::new(cluster.clone(), scope);
            loop {
                match follower.next().await {
                    Ok(states) => knowledge.send_modify(|it| (it.states, it.problem) = (Some(states), None)),
                    Err(why) => knowledge.send_modify(|it| it.problem = Some(why)),
                }
            }
        };
        let agents = async {
            loop {
                let namespaces = knowledge.borrow().namespaces_of_agents();
                let agents = read_agents(&cluster, &namespaces).await;
                knowledge.send_if_modified(|it| std::mem::replace(&mut it.agents, agents.clone()) != agents);
                sleep(AGENTS_READ_EVERY).await;
            }
        };
        let drift = async {
            let mut changes = knowledge.subscribe();
            while changes.changed().await.is_ok() {
                let edited = changes.borrow_and_update().unconfirmed();
                let confirmed = confirm(clusters, &cluster, edited).await;
                if !confirmed.is_empty() {
                    knowledge.send_modify(|it| it.drift.extend(confirmed));
                }
            }
        };
        tokio::join!(apps.boxed(), agents.boxed(), drift.boxed());
    }
}

pub(super) async fn read_at(
    clusters: &Clusters,
    cluster: &Cluster,
    scope: &Scope,
    mut knowledge: Knowledge,
) -> Knowledge {
    match read_states(cluster, scope, &AppStates::new()).boxed().await {
        Ok(states) => knowledge.states = Some(states),
        Err(why) => return Knowledge { problem: Some(why), ..knowledge },
    }
    let (namespaces, edited) = (knowledge.namespaces_of_agents(), knowledge.unconfirmed());
    let (agents, drift) = tokio::join!(read_agents(cluster, &namespaces), confirm(clusters, cluster, edited));
    Knowledge { agents, drift: drift.into_iter().collect(), ..knowledge }
}

async fn confirm(
    clusters: &Clusters,
    cluster: &Cluster,
    edited: Vec<(App, Vec<Edit>)>,
) -> Vec<(App, (Vec<Edit>, Vec<Drift>))> {
    let mut plans = Vec::new();
    for (app, edits) in edited.into_iter().take(MOST_CONFIRMED) {
        let plan = async move {
            let location = Location { cluster: cluster.clone(), app };
            let drift = Drift::confirm(clusters, &location, &edits).await;
            (location.app, (edits, drift))
        };
        plans.push(plan.boxed());
    }
    stream::iter(plans).buffered(PLANS_AT_ONCE).collect().await
}
