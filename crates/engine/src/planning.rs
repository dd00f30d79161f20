//! Feeds the planner: first a snapshot of the cluster, then the results of dry runs until it asks for no more.

use futures::future::join_all;
use windlass_manifest::{Diagnostic, Object};
use windlass_plan::{
    CanaryInputs, CanaryStep, Catalog, Desired, DryRun, DryRunResult, Goal, Keeping, Manifests, Plan, Planner,
    ProjectContext, Request, Schemas, Snapshot, Standing, Verdicts, WantedVerdict, unmatched_services, wanted_verdicts,
};

use crate::cluster::{Cluster, Mode};
use crate::event::Problems;
use crate::execute::Halt;
use crate::generated::{read_and_settle, settle_generated};
use crate::store::{Store, no_such_app, read_manifests};
use crate::{StoredGate, lock, lookups, observe, selectors, stand_ins};

/// A plan, and the state of the record that it was made against.
pub struct Planned {
    pub plan: Plan,
    /// The caller may put its own here, to be able to fail the run.
    pub halt: Halt,
    pub(crate) store: Store,
    /// The store after the first save of the record, if that was made ahead of the run.
    pub(crate) claimed: Option<Box<Store>>,
    pub(crate) had_gate: bool,
    pub(crate) request: Request,
    /// Set if the plan may have to be made again after its hooks.
    pub(crate) sources: Option<Box<Sources>>,
    /// Set if an earlier canary is in the way: the manifests to plan again once that has ended.
    pub(crate) superseding: Option<Manifests>,
    /// The project's context, for a canary that is resumed from the record. Stored manifests know no mirrors.
    pub(crate) project_context: Option<ProjectContext>,
}

/// What a plan was made from, beside its request.
pub(crate) struct Sources {
    manifests: Manifests,
    canary_step: Option<CanaryStep>,
}

/// Makes the plan that resumes a run under way, from the cluster as it is now.
pub(crate) async fn plan_again(cluster: &Cluster, request: &Request, sources: &Sources) -> Result<Planned, Problems> {
    let Sources { manifests, canary_step } = sources;
    // The hooks may have brought CRDs.
    cluster.rediscover().await;
    let (store, schemas) = futures::join!(Store::open(cluster, &request.app), cluster.schemas(&manifests.objects));
    plan_against(store?, cluster, request, manifests, &schemas, canary_step.as_ref()).await
}

/// Makes the plan that leads from the present to the end of `request`.
pub(crate) async fn make_plan(
    cluster: &Cluster,
    request: &Request,
    manifests: &Manifests,
) -> Result<Planned, Problems> {
    let read_schemas = async {
        match request.goal {
            Goal::Apply => cluster.schemas(&manifests.objects).await,
            Goal::Delete | Goal::Forget => Schemas::new(),
        }
    };
    let (store, schemas) = futures::join!(Store::open(cluster, &request.app), read_schemas);
    let store = store?;
    let may_have_gate = store.exists() && manifests.project_context.is_some() && !request.is_unreviewed;
    let look_for_gate = async { may_have_gate && StoredGate::exists(cluster, &request.app).await };
    let (planned, had_gate) =
        futures::join!(plan_against(store, cluster, request, manifests, &schemas, None), look_for_gate);
    Ok(Planned { had_gate, ..planned? })
}

/// Makes the plan of one step of a canary. The steps share `schemas`, whose parsing is most of what a small plan costs.
pub(crate) async fn plan_canary_step(
    cluster: &Cluster,
    request: &Request,
    manifests: &Manifests,
    schemas: &Schemas,
    canary_step: &CanaryStep,
) -> Result<Planned, Problems> {
    let store = Store::open(cluster, &request.app).await?;
    plan_against(store, cluster, request, manifests, schemas, Some(canary_step)).await
}

/// Gives the newest revision the digest of `desired`, if it has stored the same manifests.
///
/// The same manifests may have had another digest. Its public half covers the objects as they are masked, and may lack
/// the entries of `env` that later ones override. Neither is a reason for a release.
async fn restate_if_same(
    cluster: &Cluster,
    store: &mut Store,
    manifests: &Manifests,
    desired: &mut Desired,
    schemas: &Schemas,
) -> Result<(), Diagnostic> {
    // The digest is all that tells a wrong copy of a revision or a key, so it is never changed on a copy's word.
    if cluster.trusts_watches() || (manifests.secret_values.is_empty() && !desired.repeats_env_names()) {
        return Ok(());
    }
    let digest = desired.digest(&store.key);
    if store.record.newest().is_some_and(|newest| newest.manifests.matches(&digest)) {
        return Ok(());
    }
    let revisions = Vec::from_iter(store.record.newest().into_iter().chain(store.record.rolled_back()).cloned());
    for revision in revisions.iter().filter(|revision| revision.manifests.renewal == digest.renewal) {
        let Some(stored) = read_manifests(cluster, &store.app, revision).await? else { continue };
        let stored = Manifests { secret_values: manifests.secret_values.clone(), ..stored };
        if Desired::new(&stored, &store.app, &cluster.catalog(), schemas).digest(&store.key).matches(&digest) {
            store.record.restate(revision.number, &digest);
            let is_newest = store.record.newest().is_some_and(|newest| newest.number == revision.number);
            desired.has_other_masks |= is_newest && !manifests.secret_values.is_empty();
        }
    }
    Ok(())
}

async fn plan_against(
    mut store: Store,
    cluster: &Cluster,
    request: &Request,
    manifests: &Manifests,
    schemas: &Schemas,
    canary_step: Option<&CanaryStep>,
) -> Result<Planned, Problems> {
    let app = &request.app;
    // The revision stores the choice, so that whoever resumes it or goes back to it leaves the same fields out.
    let lenient = request.options.no_validate.then(|| Manifests { no_validate: true, ..manifests.clone() });
    let manifests = lenient.as_ref().unwrap_or(manifests);
    let catalog = cluster.catalog();
    let mut warnings = Vec::new();
    let keeping = manifests.charts.keeping(request, &store.record);
    let (own_namespace_exists, settled) = futures::join!(
        observe::claim_own_namespace(cluster, &mut store),
        read_and_settle(cluster, app, manifests, keeping)
    );
    let (settled, known) = settled?;
    let is_searched = !store.exists() && (request.goal != Goal::Apply || store.has_revisions());
    if is_searched {
        warnings.extend(store.recover(cluster, manifests, schemas).await?);
    }
    let desired = if request.goal == Goal::Apply {
        let mut desired = Desired::new(&settled, app, &catalog, schemas);
        if let Standing::Restated(number) = manifests.charts.standing {
            store.record.restate(number, &desired.digest(&store.key));
        }
        restate_if_same(cluster, &mut store, &settled, &mut desired, schemas).await?;
        let inputs = CanaryInputs { app, record: &store.record, key: &store.key, catalog: &catalog, schemas };
        desired.with_canaries(canary_step, inputs)
    } else {
        desired_for_removal(cluster, &store, request.goal, manifests, &catalog, &mut warnings).await?
    };
    store.record.settle_scopes(&catalog);
    if !store.exists() {
        warnings.extend(store.record.inherit(&desired, app, &catalog));
    }
    let mut snapshot = observe::snapshot(cluster, manifests, &desired, &store, own_namespace_exists, &known).await?;
    if !store.exists() && !is_searched && snapshot.live.values().any(|live| app.is_evidenced_by(live)) {
        warnings.extend(store.recover(cluster, manifests, schemas).await?);
        store.record.inherit(&desired, app, &catalog);
        let current = cluster.current();
        snapshot = observe::snapshot(&current, manifests, &desired, &store, own_namespace_exists, &known).await?;
    }
    stand_ins::add(cluster, request, &mut snapshot).await?;
    snapshot.verdicts = judge(wanted_verdicts(request, &desired, &snapshot)).await;

    let (mut plan, mut errors) = loop {
        if let Some(planned) = try_planning(cluster, request, &desired, &snapshot, &catalog).await {
            break planned;
        }
        lookups::answer_open_queries(cluster, &mut snapshot.lookups).await;
    };
    cluster.mask().learn(plan.secrets_in_names.clone());
    plan.warnings.append(&mut warnings);
    if !request.preview {
        errors.extend(cluster.missing_rights(&plan).await);
    }
    if !errors.is_empty() {
        return Err([plan.warnings, errors].concat());
    }
    let unmatched = unmatched_services(request, &desired, &plan);
    plan.warnings.extend(selectors::warnings(cluster, unmatched).await);

    let sources = || Box::new(Sources { manifests: manifests.clone(), canary_step: canary_step.cloned() });
    let mut planned = Planned {
        sources: plan.looks_again().then(sources),
        plan,
        halt: Halt::default(),
        store,
        claimed: None,
        had_gate: false,
        request: request.clone(),
        superseding: None,
        project_context: None,
    };
    if let Some(canary) = &planned.plan.canary {
        planned.superseding = canary.earlier.map(|_| manifests.clone());
        planned.project_context = manifests.project_context.clone();
    }
    Ok(planned)
}

/// Takes a planner through its dry runs. Returns None as soon as it has asked for what the snapshot does not have.
async fn try_planning(
    cluster: &Cluster,
    request: &Request,
    desired: &Desired,
    snapshot: &Snapshot,
    catalog: &Catalog,
) -> Option<(Plan, Vec<Diagnostic>)> {
    let mut planner = Planner::new(request, desired, snapshot, catalog);
    while !snapshot.lookups.has_open_queries() {
        let dry_runs = planner.dry_runs();
        if dry_runs.is_empty() {
            let planned = planner.finish();
            return (!snapshot.lookups.has_open_queries()).then_some(planned);
        }
        let results = join_all(dry_runs.iter().map(|dry_run| send_dry_run(cluster, dry_run))).await;
        planner.accept(results);
    }
    None
}

/// Runs users' health rules. Each may take a second, so it runs on a thread where it delays nothing else.
async fn judge(wanted: Vec<WantedVerdict<'_>>) -> Verdicts {
    let mut verdicts = Verdicts::new();
    for WantedVerdict { rule_set, rules, live } in wanted {
        let object = live.clone();
        if let Ok(health) = tokio::task::spawn_blocking(move || rules.assess(&object)).await {
            verdicts.insert((rule_set, live.id()), health.status);
        }
    }
    verdicts
}

/// Returns what is still to be applied while an app is deleted or forgotten: at most the delete hooks.
async fn desired_for_removal(
    cluster: &Cluster,
    store: &Store,
    goal: Goal,
    given: &Manifests,
    catalog: &Catalog,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Desired, Diagnostic> {
    let app = &store.app;
    // A deletion that was killed at the very end has left only its lock, and a first install may have only its gate.
    if store.is_blank()
        && store.record.inventory.is_empty()
        && lock::holder(cluster, app).await.is_none()
        && StoredGate::read(cluster, app).await?.is_none()
    {
        return Err(no_such_app(cluster, app).await);
    }
    let mut stored = Manifests::default();
    let newest = store.record.kept().next_back();
    if goal == Goal::Delete
        && let Some(newest) = newest
    {
        match read_manifests(cluster, app, newest).await? {
            Some(manifests) => stored = settle_generated(cluster, app, &manifests, Keeping::All).await?,
            None => warnings.push(Diagnostic::warning(format!(
                "revision {} cannot be read, so any PreDelete and PostDelete hooks of it do not run",
                newest.number
            ))),
        }
    }
    // What has moved to another app of the project outlives this one.
    stored.project_context = given.project_context.clone();
    Ok(Desired::new(&stored, app, catalog, &Schemas::new()).into_delete_hooks())
}

async fn send_dry_run(cluster: &Cluster, dry_run: &DryRun) -> DryRunResult {
    let DryRun { id, version, write, seen_version } = dry_run;
    let reply = match cluster.write(id, version, write, Mode::DryRun).await {
        Ok(reply) => reply,
        Err(rejection) => return DryRunResult { result: Err(rejection), moved: None, warnings: Vec::new() },
    };
    // Only a change is compared with what was there. Of anything else, acceptance is all that counts.
    let result = if seen_version.is_some() { reply.parse() } else { Ok(Object::default()) };
    let has_moved = result.as_ref().is_ok_and(|after| after.metadata("resourceVersion") != seen_version.as_deref());
    let moved = if has_moved { cluster.get(id, version).await.ok().flatten() } else { None };
    DryRunResult { result, moved, warnings: reply.warnings }
}
