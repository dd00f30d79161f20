//! Plans what needs no sources: a rollback, a deletion, and forgetting an app.

use windlass_engine::RollbackTarget;
use windlass_manifest::Diagnostic;
use windlass_plan::{Goal, Manifests, Options, Request, Rollback};
use windlass_project::Location;

use super::{AppPlan, PlanInput};
use crate::{Deployer, Problems};

impl Deployer {
    pub(super) async fn plan_rollback(
        &self,
        revision: Option<u64>,
        is_full: bool,
        given: Options,
    ) -> Result<AppPlan, Problems> {
        let location = self.locate_only().await?;
        let target = revision.map_or(RollbackTarget::ToPrevious, RollbackTarget::To);
        let mut input = PlanInput::of_revision(0, location, target, self.unit(0).options(given)).await?;
        input.request.rollback = input.rollback_to().map(|to| Rollback { to, is_full });
        self.plan_input(input).await
    }

    pub(super) async fn plan_deletion(&self, given: Options) -> Result<AppPlan, Problems> {
        let location = self.locate_only().await?;
        // Of the project's options for the app, a deletion follows only `hooks`.
        let options = Options { no_hooks: self.unit(0).options(given).no_hooks, ..given };
        let request = Request::new(location.app.clone(), Goal::Delete, options);
        self.plan_input(PlanInput::new(0, location, request, Manifests::default())).await
    }

    pub(super) async fn plan_forgetting(&self) -> Result<AppPlan, Problems> {
        let location = self.locate_only().await?;
        let request = Request::new(location.app.clone(), Goal::Forget, Options::default());
        self.plan_input(PlanInput::new(0, location, request, Manifests::default())).await
    }
}

impl PlanInput {
    /// The input that applies a stored revision again.
    pub(crate) async fn of_revision(
        index: usize,
        location: Location,
        target: RollbackTarget,
        options: Options,
    ) -> Result<Self, Diagnostic> {
        let (manifests, origin) = windlass_engine::load_revision(&location.cluster, &location.app, target).await?;
        let request = Request::new(location.app.clone(), Goal::Apply, options);
        Ok(Self { stored_origin: Some(origin), ..Self::new(index, location, request, manifests) })
    }

    /// The input of the rollback that follows a failure of a run with these options.
    ///
    /// Nobody will see its plan, so it gets none of the permissions that were given for that run, and waits at no canary.
    pub(crate) async fn after_failure(
        index: usize,
        location: Location,
        target: RollbackTarget,
        options: Options,
    ) -> Result<Self, Diagnostic> {
        let mut input = Self::of_revision(index, location, target, options.without_permissions()).await?;
        input.request.rollback = input.rollback_to().map(|to| Rollback { to, is_full: true });
        input.request.is_unreviewed = true;
        Ok(input)
    }
}

impl AppPlan {
    /// The input of the rollback that follows a failure of this plan's run.
    pub(crate) async fn rollback_input(&self, target: RollbackTarget) -> Result<PlanInput, Diagnostic> {
        let PlanInput { index, location, request, .. } = &self.input;
        let mut input = PlanInput::after_failure(*index, location.clone(), target, request.options).await?;
        input.request.scope = request.scope.clone();
        // Manifests that have failed through another app's fault deserve another try.
        if self.planned.halt.reason().is_some()
            && let Some(origin) = &mut input.stored_origin
        {
            origin.failed_manifests = None;
        }
        Ok(input)
    }
}
