//! Plans that visitors have asked for. Each is made in the background, and kept so that an apply can be held to it.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use windlass_deploy::fleet::FleetApp;
use windlass_deploy::{Access, Deployer, Intent, Proposal};
use windlass_manifest::Diagnostic;
use windlass_plan::Options;

use crate::Problems;
use crate::checkout::PlanRequest;
use crate::planned::Planned;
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
    pub result: OnceLock<Planned>,
    /// The run that carries the plan out. A second click leads to the same.
    pub run: Mutex<Option<String>>,
}

#[derive(Default)]
pub(crate) struct Plans(Mutex<VecDeque<Arc<KeptPlan>>>);

/// A deployer of one app. With a checkout it knows the app's sources, health rules and timeouts.
pub(crate) async fn deployer_of(visit: &Visit, row: &FleetApp, access: Access) -> Result<Deployer, Problems> {
    match &visit.site.settings.checkout {
        Some(checkout) => {
            checkout.deployer(visit.clusters(), (&row.place.app, row.place.context.as_deref()), access).await
        }
        None => Ok(row.deployer(visit.clusters())),
    }
}

/// The same for work that needs no sources. A checkout that is being edited must not stand in its way.
pub(crate) async fn deployer_without_sources(visit: &Visit, row: &FleetApp) -> Deployer {
    deployer_of(visit, row, Access::Concealed).await.unwrap_or_else(|_| row.deployer(visit.clusters()))
}

impl Recipe {
    pub fn row(&self) -> Option<&FleetApp> {
        match self {
            Self::Project => None,
            Self::App(row) | Self::Rollback { row, .. } => Some(row),
        }
    }

    fn request(&self, visit: &Visit) -> PlanRequest {
        PlanRequest::new(self.row().map(|row| &row.place), !visit.may_act())
    }

    pub async fn plan(&self, visit: &Visit) -> Result<(Deployer, Proposal), Problems> {
        let Self::Rollback { row, revision, is_full } = self else {
            return self.request(visit).plan(visit.site.settings.checkout.as_ref(), visit.clusters()).await;
        };
        let deployer = deployer_without_sources(visit, row).await;
        let intent = Intent::Rollback { revision: *revision, is_full: *is_full, options: Options::default() };
        let proposal = deployer.plan(intent).await?;
        Ok((deployer, proposal))
    }

    async fn plan_to_show(&self, visit: &Visit) -> Planned {
        if matches!(self, Self::Rollback { .. }) || !visit.has_checkout() {
            return Planned::of(self.plan(visit).await.map(|(_, proposal)| proposal));
        }
        visit.site.checkout_read.notify_one();
        self.request(visit).plan_in_child().await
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
            let _ = plan.result.set(plan.recipe.plan_to_show(&visit).await);
            visit.site.work.send_replace(());
        });
        Ok(plan)
    }

    /// A plan is shown only to the user with whose rights it was made.
    pub fn get(&self, visit: &Visit, id: &str) -> Option<Arc<KeptPlan>> {
        self.0.lock().iter().find(|plan| plan.id == id && plan.user.as_deref() == visit.visitor.user()).cloned()
    }
}
