//! Plans that visitors have asked for. Each is made in the background, and kept so that an apply can be held to it.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use windlass_deploy::fleet::FleetApp;
use windlass_deploy::{
    Access, Choices, Deployer, Document, Intent, ObjectDiff, Overrides, Proposal, Runner, add_departed,
};
use windlass_manifest::Diagnostic;
use windlass_plan::Options;

use crate::Problems;
use crate::parts::listing::Listing;
use crate::visit::Visit;
use crate::visitors::random;

/// The plans that are kept for each user.
const MOST_KEPT: usize = 8;
/// Plans take much memory while they are made.
static AT_ONCE: Semaphore = Semaphore::const_new(2);

/// What to plan.
#[derive(Clone)]
pub(crate) enum Recipe {
    Project,
    App(Box<FleetApp>),
    /// Without a revision, it is the last good one before the newest.
    Rollback {
        row: Box<FleetApp>,
        revision: Option<u64>,
        is_full: bool,
    },
}

pub(crate) struct KeptPlan {
    pub id: String,
    pub recipe: Recipe,
    user: Option<String>,
    pub result: OnceLock<Result<Planned, Problems>>,
    /// The run that carries the plan out. A second click leads to the same.
    pub run: Mutex<Option<String>>,
}

pub(crate) struct Planned {
    pub document: Document,
    /// Each object before and after.
    pub diff: Listing,
    /// There are changes, or a revision to finish or to try again.
    pub has_work: bool,
    pub rollback_to: Option<u64>,
    pub made: Timestamp,
}

#[derive(Default)]
pub(crate) struct Plans(Mutex<VecDeque<Arc<KeptPlan>>>);

/// A deployer of one app. With a checkout it knows the app's sources, health rules and timeouts.
pub(crate) async fn deployer_of(visit: &Visit, row: &FleetApp, access: Access) -> Result<Deployer, Problems> {
    Ok(match visit.site.project_of(&row.place, access).await? {
        Some(project) => Deployer::new(project, visit.clusters(), Overrides::default()),
        None => row.deployer(visit.clusters()),
    })
}

/// The same for work that needs no sources. A checkout that is being edited must not stand in its way.
pub(crate) async fn deployer_without_sources(visit: &Visit, row: &FleetApp) -> Deployer {
    deployer_of(visit, row, Access::Concealed).await.unwrap_or_else(|_| row.deployer(visit.clusters()))
}

impl Planned {
    fn of(proposal: &Proposal) -> Self {
        let document = proposal.document();
        let mut diff = Listing::default();
        for ObjectDiff { unit, id, before, after, .. } in proposal.diffs() {
            diff.push_diff(&unit.map_or(id.to_string(), |unit| format!("{unit} · {id}")), &id, [&before, &after]);
        }
        Self {
            has_work: proposal.has_changes() || document.plans().iter().any(|plan| plan.resumes_revision.is_some()),
            rollback_to: proposal.rollback_to(),
            made: Timestamp::now(),
            document,
            diff,
        }
    }
}

impl Recipe {
    pub fn row(&self) -> Option<&FleetApp> {
        match self {
            Self::Project => None,
            Self::App(row) | Self::Rollback { row, .. } => Some(row),
        }
    }

    pub async fn plan(&self, visit: &Visit) -> Result<(Deployer, Proposal), Problems> {
        let apply = Intent::Apply(Choices { preview: !visit.may_act(), ..Choices::default() });
        let (deployer, intent) = match (self, &visit.site.settings.checkout) {
            (Self::Rollback { row, revision, is_full }, _) => {
                let intent = Intent::Rollback { revision: *revision, is_full: *is_full, options: Options::default() };
                (deployer_without_sources(visit, row).await, intent)
            }
            (_, None) => {
                let problem = Diagnostic::error("the page has no checkout to plan");
                return Err(problem.hint("run `windlass ui` in the directory of a project").into());
            }
            (Self::App(row), _) => (deployer_of(visit, row, Access::Full).await?, apply),
            (Self::Project, Some(checkout)) => {
                let mut project = (checkout.read)(Access::Full).await?;
                add_departed(&mut project, visit.clusters(), Runner::Person).await;
                (Deployer::new(project, visit.clusters(), Overrides::default()), apply)
            }
        };
        visit.site.checkout_read.notify_one();
        let proposal = deployer.plan(intent).await?;
        Ok((deployer, proposal))
    }
}

impl Plans {
    pub fn start(&self, visit: &Visit, recipe: Recipe) -> Result<Arc<KeptPlan>, Diagnostic> {
        let user = visit.visitor.user().map(String::from);
        let plan = Arc::new(KeptPlan { id: random()?, recipe, user, result: OnceLock::new(), run: Mutex::default() });
        let mut kept = self.0.lock();
        kept.push_front(plan.clone());
        let mut of_user = 0;
        kept.retain(|it| {
            of_user += usize::from(it.user == plan.user);
            it.user != plan.user || of_user <= MOST_KEPT
        });
        let (visit, wanted) = (visit.clone(), Arc::downgrade(&plan));
        tokio::spawn(async move {
            let _turn = AT_ONCE.acquire().await;
            let Some(plan) = wanted.upgrade() else { return };
            let planned = plan.recipe.plan(&visit).await.map(|(_, proposal)| Planned::of(&proposal));
            let _ = plan.result.set(planned);
            visit.site.work.send_replace(());
        });
        Ok(plan)
    }

    /// A plan is shown only to the user with whose rights it was made.
    pub fn get(&self, visit: &Visit, id: &str) -> Option<Arc<KeptPlan>> {
        self.0.lock().iter().find(|plan| plan.id == id && plan.user.as_deref() == visit.visitor.user()).cloned()
    }
}
