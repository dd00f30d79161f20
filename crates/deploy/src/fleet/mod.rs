//! Every app at every target, at a glance: for `status` without an app, and for the page.
//!
//! Invariant: a cluster that is away spoils only its own rows.
//!
//! | module | job |
//! |---|---|
//! | `part` | reads or follows one cluster |
//! | `standing` | says in one word where an app stands |
//! | `row` | one app at one target |
//! | `view` | all rows, and what is wrong with clusters and agents |

mod part;
mod row;
mod standing;
mod view;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{join_all, select_all};
use jiff::Timestamp;
use part::{Knowledge, Part};
pub use row::{FleetApp, Place};
pub use standing::{Standing, Sync, suspension_in_words};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
pub use view::FleetView;
use view::{Assembly, Declared};
use windlass_engine::fleet::{self, AppState, Scope};
pub use windlass_engine::fleet::{AppEvent, Deployment, ObjectDetails, ObjectPage, ObjectQuery, ObjectRow};
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{App, Explanation, NameMask, OutlinedWave};
use windlass_project::import::Hold;
use windlass_project::{Clusters, Location, Overrides, Project, Unit, checks};

use crate::Deployer;

/// The least time between two views, however much changes.
const BETWEEN_VIEWS: Duration = Duration::from_millis(100);
/// A soak ends with time alone, so the view is put together at least this often.
const VIEW_LASTS: Duration = Duration::from_secs(5);

pub struct Fleet {
    clusters: Clusters,
    parts: Vec<Part>,
    /// The project's name and its apps. It is `None` for the apps that a cluster has.
    declared: Option<(String, Vec<Declared>)>,
}

impl Fleet {
    /// The apps of the default context: in its default namespace, or in all.
    pub fn of_cluster(clusters: &Clusters, in_all_namespaces: bool) -> Self {
        let part = Part {
            context: clusters.given_context().map(String::from),
            scope: in_all_namespaces.then_some(Scope::All),
        };
        Self { clusters: clusters.masking(&NameMask::default()), parts: vec![part], declared: None }
    }

    pub fn of_project(project: &Project, clusters: &Clusters) -> Result<Self, Vec<Diagnostic>> {
        checks::refuse_unused_flags(clusters, project)?;
        let mut scopes: Vec<(Option<String>, BTreeSet<App>)> = Vec::new();
        let mut declared = Vec::new();
        // A document that holds only other documents is no app to show.
        let is_empty =
            |unit: &Unit| unit.problems().is_empty() && unit.included.as_ref().is_some_and(|app| app.is_empty);
        for unit in project.units.iter().filter(|unit| !is_empty(unit)) {
            let context = unit.context.clone().or(clusters.given_context().map(String::from));
            let app = clusters.app_by_kubeconfig(unit)?;
            let part = scopes.iter().position(|(known, _)| *known == context).unwrap_or_else(|| {
                scopes.push((context.clone(), BTreeSet::new()));
                scopes.len() - 1
            });
            scopes[part].1.insert(app.clone());
            let place = Place { app, target: unit.target.clone(), stage: Some(unit.stage), context };
            declared.push(Declared { place, part, standing: standing_of_document(unit) });
        }
        let parts =
            scopes.into_iter().map(|(context, apps)| Part { context, scope: Some(Scope::Apps(apps)) }).collect();
        Ok(Self {
            clusters: clusters.masking(&NameMask::default()),
            parts,
            declared: Some((project.name.clone(), declared)),
        })
    }

    /// Whether both are of the same apps in the same places.
    pub fn is_same(&self, other: &Self) -> bool {
        self.declared == other.declared
    }

    /// Reads all clusters, side by side.
    pub async fn read(&self) -> FleetView {
        let readings: Vec<_> = self.parts.iter().map(|part| part.read(&self.clusters).boxed()).collect();
        self.view_of(&join_all(readings).await)
    }

    /// Keeps `views` up to date, for as long as this is polled.
    pub async fn follow(&self, views: &watch::Sender<Arc<FleetView>>) {
        let (senders, mut receivers): (Vec<_>, Vec<_>) =
            self.parts.iter().map(|_| watch::channel(Knowledge::default())).unzip();
        let following =
            self.parts.iter().zip(senders).map(|(part, sender)| part.follow(&self.clusters, sender).boxed());
        let following: Vec<_> = following.collect();
        let began = Instant::now();
        let assembling = async {
            loop {
                let known: Vec<_> = receivers.iter_mut().map(|receiver| receiver.borrow_and_update().clone()).collect();
                let view = self.view_of(&known);
                // The view of the fleet that this one replaces says more than rows that are loading.
                let is_early = view.is_loading && !views.borrow().is_loading && began.elapsed() < VIEW_LASTS;
                if !is_early && **views.borrow() != view {
                    views.send_replace(Arc::new(view));
                }
                sleep(BETWEEN_VIEWS).await;
                let mut changes: Vec<_> = receivers.iter_mut().map(|it| it.changed().map(drop).boxed()).collect();
                changes.push(std::future::pending().boxed());
                let _ = timeout(VIEW_LASTS, select_all(changes)).await;
            }
        };
        tokio::join!(join_all(following), assembling);
    }

    fn view_of(&self, known: &[Knowledge]) -> FleetView {
        let parts = self.parts.iter().map(|part| &part.context).zip(known).collect();
        let assembly = Assembly { parts, now: Timestamp::now() };
        match &self.declared {
            Some((project, declared)) => assembly.of_project(project, declared),
            None => assembly.of_clusters(),
        }
    }
}

fn standing_of_document(unit: &Unit) -> Option<Standing> {
    if !unit.problems().is_empty() {
        return Some(Standing { cause: Some(Explanation::of(unit.problems())), ..Standing::plainly(Sync::Refused) });
    }
    let Hold::Suspended(reason) = unit.hold()? else { return None };
    Some(Standing::because(Sync::Suspended, format!("held, since {reason}")))
}

/// The row of one app, and what is wrong with its agent.
pub(crate) async fn row_of(
    clusters: &Clusters,
    location: &Location,
) -> Result<(FleetApp, Vec<Diagnostic>), Diagnostic> {
    let Location { cluster, app } = location;
    let namespace = Some(app.namespace.clone());
    let first = Knowledge { identity: Some(cluster.identity().await), namespace, ..Knowledge::default() };
    let knowledge = part::read_at(clusters, cluster, &Scope::Apps([app.clone()].into()), first).await;
    if let Some(problem) = knowledge.problem {
        return Err(problem);
    }
    let assembly = Assembly { parts: vec![(&None, &knowledge)], now: Timestamp::now() };
    let found = assembly.of_clusters().apps.into_iter().find(|row| row.place.app == *app);
    let place = Place { app: app.clone(), target: None, stage: None, context: None };
    let row = found.unwrap_or_else(|| assembly.row(place, &knowledge, None));
    let warnings = assembly.view(vec![row.clone()]).warnings;
    Ok((row, warnings))
}

/// What is read of a row's app only when somebody asks. It is read with the rights of `clusters`, and masked.
impl FleetApp {
    /// A deployer of this app alone, which has no sources.
    pub fn deployer(&self, clusters: &Clusters) -> Deployer {
        let Place { app, context, .. } = &self.place;
        let mut project = Project::of_app(&app.name);
        for unit in &mut project.units {
            (unit.context, unit.namespace) = (context.clone(), Some(app.namespace.clone()));
        }
        Deployer::new(project, &clusters.without_defaults(), Overrides::default())
    }

    pub async fn objects(&self, clusters: &Clusters, query: &ObjectQuery) -> Result<ObjectPage, Diagnostic> {
        let (clusters, cluster, state) = self.reach(clusters).await?;
        fleet::object_page(&cluster, state, query).boxed().await.map_err(|why| clusters.masked(&why))
    }

    /// One of the app's objects or pods. It is `None` for any other.
    pub async fn object(&self, clusters: &Clusters, id: &ObjectId) -> Result<Option<ObjectDetails>, Diagnostic> {
        let (clusters, cluster, state) = self.reach(clusters).await?;
        fleet::object_details(&cluster, state, id).boxed().await.map_err(|why| clusters.masked(&why))
    }

    pub async fn events(&self, clusters: &Clusters) -> Result<Vec<AppEvent>, Diagnostic> {
        let (clusters, cluster, state) = self.reach(clusters).await?;
        fleet::app_events(&cluster, state).boxed().await.map_err(|why| clusters.masked(&why))
    }

    /// The waves of the newest revision, with the names of their objects.
    pub async fn outline(&self, clusters: &Clusters) -> Result<Vec<OutlinedWave>, Diagnostic> {
        let (clusters, cluster, state) = self.reach(clusters).await?;
        fleet::named_outline(&cluster, state).boxed().await.map_err(|why| clusters.masked(&why))
    }

    /// Whether the credentials may do `verb` to the app's record: `get` to know of the app, `update` to act on it.
    pub async fn allows(&self, clusters: &Clusters, verb: &'static str) -> bool {
        let Ok(cluster) = clusters.get(self.place.context.as_deref()).await else { return false };
        cluster.may(verb, "", "configmaps", &self.place.app.namespace).await == Some(true)
    }

    async fn reach(&self, clusters: &Clusters) -> Result<(Clusters, windlass_engine::Cluster, &AppState), Diagnostic> {
        let state = self.known.as_deref().ok_or_else(|| Diagnostic::error("the app is not deployed"))?;
        let clusters = clusters.masking(&NameMask::default());
        let cluster = clusters.get(self.place.context.as_deref()).await?;
        Ok((clusters, cluster, state))
    }
}
