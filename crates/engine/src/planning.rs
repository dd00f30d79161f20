//! Feeds the planner: a snapshot of the cluster, then dry runs until it has no more questions.

use futures::future::join_all;
use windlass_manifest::{Diagnostic, Object};
use windlass_plan::{
    CanaryStep, Desired, DryRun, DryRunResult, Goal, Manifests, Plan, Planner, ProjectContext, Request, Schemas,
};

use crate::cluster::Mode;
use crate::store::{Store, no_such_app, read_manifests};
use crate::{Cluster, RecordSummary, lock, observe};

/// A plan, and the state of the record that it was made against.
pub struct Planned {
    pub plan: Plan,
    pub(crate) store: Store,
    /// The manifests to plan again once an earlier canary is out of the way, if one is in it.
    pub(crate) superseding: Option<Manifests>,
    /// For a canary that is taken up from the record, which knows no mirrors.
    pub(crate) project_context: Option<ProjectContext>,
}

/// Writes nothing. A refusal gives all that is wrong, warnings first. For a deletion, `manifests` is not looked at.
pub async fn plan(cluster: &Cluster, request: &Request, manifests: &Manifests) -> Result<Planned, Vec<Diagnostic>> {
    let planned = plan_canary_step(cluster, request, manifests, None).await?;
    planned.rehearse(cluster, request).await?;
    Ok(planned)
}

/// The legs of a canary share their schemas, whose parsing is most of what a small plan costs.
pub(crate) async fn plan_canary_step(
    cluster: &Cluster,
    request: &Request,
    manifests: &Manifests,
    canary_step: Option<(&CanaryStep, &Schemas)>,
) -> Result<Planned, Vec<Diagnostic>> {
    let (app, catalog) = (&request.app, cluster.catalog());
    let mut warnings = Vec::new();
    let schemas = async {
        match canary_step {
            Some((_, known)) => known.clone(),
            None if request.goal == Goal::Apply => cluster.schemas(&manifests.objects).await,
            None => Schemas::new(),
        }
    };
    let (store, schemas) = futures::join!(Store::open(cluster, app), schemas);
    let mut store = store?;
    let has_home = observe::claim_own_namespace(cluster, &mut store).await;
    let desired = if request.goal == Goal::Apply {
        let desired = Desired::new(manifests, app, &catalog, &schemas);
        desired.with_canaries(
            canary_step.map(|(canary_step, _)| canary_step),
            (&store.record, &store.key),
            (app, &catalog, &schemas),
        )
    } else {
        // A deletion that was killed at the very end has left only its lock.
        if store.is_blank() && store.record.inventory.is_empty() && lock::holder(cluster, app).await.is_none() {
            return Err(no_such_app(app).into());
        }
        let stored = match request.goal {
            Goal::Delete => newest_manifests(cluster, &store, &mut warnings).await?,
            _ => Manifests::default(),
        };
        Desired::new(&stored, app, &catalog, &schemas).into_delete_hooks()
    };
    store.record.settle_scopes(&catalog);
    let snapshot = observe::snapshot(cluster, app, &desired, &store, has_home).await?;
    let mut planner = Planner::new(request, &desired, &snapshot, &catalog);
    loop {
        let dry_runs = planner.dry_runs();
        if dry_runs.is_empty() {
            break;
        }
        planner.accept(join_all(dry_runs.iter().map(|dry_run| answer(cluster, dry_run))).await);
    }
    let (mut plan, mut errors) = planner.finish();
    plan.warnings.append(&mut warnings);
    if !request.preview {
        errors.extend(cluster.missing_rights(&plan).await);
    }
    let superseding = plan.canary.as_ref().filter(|release| release.withdraws).map(|_| manifests.clone());
    let project_context = plan.canary.as_ref().and_then(|_| manifests.project_context.clone());
    if errors.is_empty() {
        Ok(Planned { plan, store, superseding, project_context })
    } else {
        Err([plan.warnings, errors].concat())
    }
}

async fn newest_manifests(
    cluster: &Cluster,
    store: &Store,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Manifests, Diagnostic> {
    let Some(revision) = store.record.revisions().next_back() else { return Ok(Manifests::default()) };
    let manifests = read_manifests(cluster, &store.app, revision).await?;
    if manifests.is_none() {
        let text = format!(
            "revision {} cannot be read, so any PreDelete and PostDelete hooks of it do not run",
            revision.number
        );
        warnings.push(Diagnostic::warning(text));
    }
    Ok(manifests.unwrap_or_default())
}

async fn answer(cluster: &Cluster, dry_run: &DryRun) -> DryRunResult {
    let DryRun { id, version, write, seen_version } = dry_run;
    let reply = cluster.write(id, version, write, Mode::DryRun).await;
    let warnings = reply.as_ref().map(|reply| reply.warnings.clone()).unwrap_or_default();
    // Only a change is compared with what was there; of anything else, acceptance is all that counts.
    let result = reply.and_then(|reply| if seen_version.is_some() { reply.parse() } else { Ok(Object::default()) });
    let has_moved = result.as_ref().is_ok_and(|after| after.metadata("resourceVersion") != seen_version.as_deref());
    let moved = if has_moved { cluster.get(id, version).await.ok().flatten() } else { None };
    DryRunResult { result, moved, warnings }
}

impl Planned {
    /// As the plan found the app.
    pub fn record_summary(&self) -> RecordSummary {
        self.store.record_summary()
    }

    /// Whether another run may have written to the app since this plan was made.
    pub async fn is_stale(&self, cluster: &Cluster) -> Result<bool, Diagnostic> {
        let is_stale = !self.store.is_untouched(cluster).await?;
        if is_stale {
            // That run may have brought CRDs.
            cluster.rediscover().await;
        }
        Ok(is_stale)
    }
}
