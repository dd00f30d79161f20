//! The commands that need no plan, such as `status`, `logs` and `suspend`; and a unit's present health.

use std::time::Duration;

use futures::future::join_all;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::time::timeout;
use windlass_engine::{
    AppHealth, AppStatus, AppSummary, HealthTracker, ListedApp, LogItem, LogOptions, RecordSummary, Reread,
    RevisedObject, RevisionSummary, StoredGate,
};
use windlass_manifest::{Diagnostic, Object};
use windlass_plan::{PlanDocument, Report, Suspension, WaitingRelease};
use windlass_project::{Clusters, Location};

use crate::fleet::{self, FleetApp, Sync};
use crate::{AppRef, Deployer};

/// A suspension's reason stands in the app's record, and in one line of `list`.
const LONGEST_REASON: usize = 1000;
/// How long a look at a unit's health may take. After that it is Unknown.
const HEALTH_WITHIN: Duration = Duration::from_secs(15);

/// The answer of one target.
pub struct AtTarget<T> {
    pub app: AppRef,
    pub value: T,
}

/// An answer or an error for each unit, in the order of the stages. One that fails does not keep the others from theirs.
type Answers<T> = Vec<Result<AtTarget<T>, Diagnostic>>;

/// All that `status` says of one app.
pub struct DetailedStatus {
    pub status: AppStatus,
    pub row: FleetApp,
    /// What is wrong with the app's agent.
    pub warnings: Vec<Diagnostic>,
}

pub type Logs = BoxStream<'static, Result<LogItem, Diagnostic>>;

pub struct AppList {
    /// The namespace that was listed. It is `None` if all were.
    pub namespace: Option<String>,
    pub apps: Vec<ListedApp>,
    /// A warning for each record that cannot be read.
    pub warnings: Vec<Diagnostic>,
}

/// Lists the apps of the default context: in its default namespace, or in all.
pub async fn list(clusters: &Clusters, in_all_namespaces: bool) -> Result<AppList, Diagnostic> {
    let cluster = clusters.get(None).await?;
    let default = clusters.namespace.as_deref().unwrap_or(cluster.default_namespace());
    let namespace = if in_all_namespaces { None } else { Some(default) };
    let (apps, warnings) = windlass_engine::list_with_health(&cluster, namespace).await?;
    Ok(AppList { namespace: namespace.map(String::from), apps, warnings })
}

/// The apps of the default context in all namespaces, by their records alone.
pub async fn deployed_apps(clusters: &Clusters) -> Result<Vec<AppSummary>, Diagnostic> {
    let (apps, _) = windlass_engine::list(&clusters.get(None).await?, None).await?;
    Ok(apps)
}

impl Deployer {
    /// Looks at the cluster, and says how the unit at `index` is doing now. It is Unknown if that cannot be told.
    pub async fn health(&self, index: usize) -> AppHealth {
        self.track_health(index, &mut HealthTracker::default(), &Reread::All).await.0
    }

    /// Like [`Self::health`], for a caller that watches the unit's objects and knows which have changed.
    ///
    /// It also returns where the unit is, if its cluster was reached.
    pub async fn track_health(
        &self,
        index: usize,
        tracker: &mut HealthTracker,
        reread: &Reread,
    ) -> (AppHealth, Option<Location>) {
        if self.unit(index).deploys_nothing() {
            return (AppHealth::of_nothing(), None);
        }
        let mut location = None;
        let look = async {
            let Location { cluster, app } = location.insert(self.locate(index).await?);
            // An outage must not go unnoticed behind the writes of a large release.
            let cluster = cluster.urgent();
            match reread {
                Reread::All => tracker.look(&cluster, app, reread).await,
                Reread::Changed(_) => tracker.look(&cluster.trusting_watches(), app, reread).await,
            }
        };
        let why = match timeout(HEALTH_WITHIN, look.boxed()).await {
            Ok(Ok(health)) => return (health, location),
            Ok(Err(why)) => self.masked(&why).message,
            Err(_) => format!("its cluster has not answered within {} s", HEALTH_WITHIN.as_secs()),
        };
        *tracker = HealthTracker::default();
        (AppHealth::unknown(format!("its health cannot be told: {why}")), location)
    }

    pub async fn status(&self) -> Answers<DetailedStatus> {
        self.at_each_target(|location| self.status_at(location).boxed()).await
    }

    async fn status_at(&self, location: Location) -> Result<DetailedStatus, Diagnostic> {
        let Location { cluster, app } = &location;
        let (status, row) =
            tokio::join!(windlass_engine::status(cluster, app), fleet::row_of(&self.shared.clusters, &location));
        match (status, row) {
            (Ok(status), Ok((row, warnings))) => {
                Ok(DetailedStatus { status: status.masked(&self.shared.mask), row, warnings })
            }
            // An app without a record may be refused, or wait for its first approval.
            (Err(why), Ok((row, _))) if row.state.sync != Sync::NotDeployed && row.state.sync != Sync::Unknown => {
                Err(row
                    .state
                    .cause
                    .iter()
                    .fold(why, |why, cause| why.note(format!("{}: {}", row.state.sync, cause.message))))
            }
            (Err(why), _) | (_, Err(why)) => Err(why),
        }
    }

    /// Streams the logs of the app's pods at each of its targets.
    pub async fn logs(&self, options: &LogOptions) -> Answers<Logs> {
        let open = |Location { cluster, app }| {
            let deployer = self.clone();
            let logs = windlass_engine::logs(&cluster, &app, options.clone()).map_err(move |why| deployer.masked(&why));
            std::future::ready(Ok(logs.boxed()))
        };
        self.at_each_target(open).await
    }

    /// The masked objects of a stored revision of the one unit.
    pub async fn revision_objects(&self, number: u64) -> Result<Vec<Object>, Diagnostic> {
        let Location { cluster, app } = self.locate_only().await?;
        windlass_engine::revision_objects(&cluster, &app, number).await.map_err(|why| self.masked(&why))
    }

    /// The objects that differ between two stored revisions of the one unit. Without `from`, that is the one before `to`.
    pub async fn revision_diff(&self, from: Option<u64>, to: u64) -> Result<(u64, Vec<RevisedObject>), Diagnostic> {
        let Location { cluster, app } = self.locate_only().await?;
        let from = match from {
            Some(from) => from,
            None => {
                let numbers = windlass_engine::history(&cluster, &app).await?.into_iter().map(|it| it.revision);
                let problem = || Diagnostic::error(format!("the app {} keeps no revision before {to}", app.name));
                numbers.filter(|number| *number < to).max().ok_or_else(problem)?
            }
        };
        let revised = windlass_engine::revision_diff(&cluster, &app, [from, to]).await;
        Ok((from, revised.map_err(|why| self.masked(&why))?))
    }

    /// The release that waits at the gate of the one unit, with its plan.
    pub async fn waiting_release(&self) -> Result<Option<(WaitingRelease, Option<PlanDocument>)>, Diagnostic> {
        let Location { cluster, app } = self.locate_only().await?;
        Ok(StoredGate::read_current(&cluster, &app).await?.map(|(gate, release)| (release, gate.plan())))
    }

    /// Lists the revisions, the oldest first.
    pub async fn history(&self) -> Answers<Vec<RevisionSummary>> {
        self.at_each_target(|Location { cluster, app }| async move { windlass_engine::history(&cluster, &app).await })
            .await
    }

    /// Makes agents leave the app alone. Each answer is the suspension that now holds.
    pub async fn suspend(&self, reason: Option<&str>) -> Answers<Suspension> {
        if reason.is_some_and(|reason| reason.len() > LONGEST_REASON) {
            return vec![Err(Diagnostic::error(format!("the reason is longer than {LONGEST_REASON} bytes")))];
        }
        self.at_each_target(|Location { cluster, app }| async move {
            windlass_engine::suspend(&cluster, &app, reason).await
        })
        .await
    }

    /// Lets agents look after the app again. Each answer is the suspension that has ended, if there was one.
    pub async fn resume(&self) -> Answers<Option<Suspension>> {
        self.at_each_target(|Location { cluster, app }| async move { windlass_engine::resume(&cluster, &app).await })
            .await
    }

    /// Reads what an agent needs to know of an app's record.
    pub async fn record(&self, Location { cluster, app }: &Location) -> Result<RecordSummary, Diagnostic> {
        windlass_engine::record_summary(cluster, app).await
    }

    /// Stores or removes an agent's report on an app.
    pub async fn set_report(&self, location: &Location, report: Option<&Report>) -> Result<(), Diagnostic> {
        windlass_engine::set_report(&location.cluster, &location.app, report).await.map_err(|why| self.masked(&why))
    }

    /// Locates every unit, side by side.
    pub(crate) async fn locate_each(&self) -> Vec<Result<Location, Diagnostic>> {
        let locating: Vec<_> = (0..self.project().units.len()).map(|index| self.locate_named(index)).collect();
        join_all(locating).await
    }

    async fn at_each_target<T, F>(&self, ask: impl Fn(Location) -> F) -> Answers<T>
    where
        F: Future<Output = Result<T, Diagnostic>>,
    {
        let mut answers = Vec::new();
        for (unit, located) in self.project().units.iter().zip(self.locate_each().await) {
            let location = match located {
                Ok(location) => location,
                Err(why) => {
                    answers.push(Err(why));
                    continue;
                }
            };
            let app = AppRef::new(unit, &location);
            answers.push(match (ask(location).await, &unit.target) {
                (Ok(value), _) => Ok(AtTarget { app, value }),
                (Err(why), Some(target)) => Err(self.masked(&why).note(format!("at the target {target}"))),
                (Err(why), None) => Err(self.masked(&why)),
            });
        }
        answers
    }
}
