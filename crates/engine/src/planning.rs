//! Feeds the planner: a snapshot of the cluster, then dry runs until it has no more questions.

use futures::future::join_all;
use windlass_manifest::{Diagnostic, Object};
use windlass_plan::{Answer, App, Desired, Goal, Leg, Manifests, Plan, Planner, Question, Request, Schemas};

use crate::cluster::Mode;
use crate::store::{Store, read_revision};
use crate::{Cluster, lock, observe};

/// A plan, and the state of the record that it was made against.
pub struct Planned {
    pub plan: Plan,
    pub(crate) store: Store,
    /// The manifests to plan again once an earlier canary is out of the way, if one is in it.
    pub(crate) superseding: Option<Manifests>,
}

/// Writes nothing. A refusal gives all that is wrong, warnings first. For a deletion, `manifests` is not looked at.
pub async fn plan(cluster: &Cluster, request: &Request, manifests: &Manifests) -> Result<Planned, Vec<Diagnostic>> {
    let planned = plan_leg(cluster, request, manifests, None).await?;
    planned.rehearse(cluster, request).await?;
    Ok(planned)
}

/// The legs of a canary share their schemas, whose parsing is most of what a small plan costs.
pub(crate) async fn plan_leg(
    cluster: &Cluster,
    request: &Request,
    manifests: &Manifests,
    leg: Option<(&Leg, &Schemas)>,
) -> Result<Planned, Vec<Diagnostic>> {
    let (app, catalog) = (&request.app, cluster.catalog());
    let mut warnings = Vec::new();
    let (mut store, desired) = match request.goal {
        Goal::Apply => {
            let schemas = async {
                match leg {
                    Some((_, known)) => known.clone(),
                    None => cluster.schemas(&manifests.objects).await,
                }
            };
            let (store, schemas) = futures::join!(Store::open(cluster, app), schemas);
            let leg = leg.map(|(leg, _)| leg);
            let mut store = store?;
            observe::claim_own_namespace(cluster, &mut store).await;
            let desired = Desired::new(manifests, app, &catalog, &schemas);
            let desired = desired.with_canaries(leg, (&store.record, &store.key), (app, &catalog, &schemas));
            (store, desired)
        }
        Goal::Delete => {
            let mut store = Store::open(cluster, app).await?;
            observe::claim_own_namespace(cluster, &mut store).await;
            // A deletion that was killed at the very end has left only its lock.
            if store.is_blank() && store.record.inventory.is_empty() && lock::holder(cluster, app).await.is_none() {
                return Err(no_such_app(app).into());
            }
            let stored =
                Manifests { objects: newest_objects(cluster, &store, &mut warnings).await?, ..Manifests::default() };
            (store, Desired::new(&stored, app, &catalog, &Default::default()).into_delete_hooks())
        }
    };
    store.record.settle_scopes(&catalog);
    let snapshot = observe::snapshot(cluster, app, &desired, &store).await?;
    let mut planner = Planner::new(request, &desired, &snapshot, &catalog);
    loop {
        let questions = planner.questions();
        if questions.is_empty() {
            break;
        }
        planner.hear(join_all(questions.iter().map(|question| answer(cluster, question))).await);
    }
    let (mut plan, mut errors) = planner.finish();
    plan.warnings.append(&mut warnings);
    if !request.preview {
        errors.extend(cluster.missing_rights(&plan).await);
    }
    let superseding = plan.release.as_ref().filter(|release| release.withdraws).map(|_| manifests.clone());
    if errors.is_empty() { Ok(Planned { plan, store, superseding }) } else { Err([plan.warnings, errors].concat()) }
}

pub(crate) fn no_such_app(app: &App) -> Diagnostic {
    Diagnostic::error(format!("there is no app {} in the namespace {}", app.name, app.namespace))
        .hint("see `windlass list --all-namespaces`, and choose the namespace with -n")
}

async fn newest_objects(
    cluster: &Cluster,
    store: &Store,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Object>, Diagnostic> {
    let Some(revision) = store.record.revisions().next_back() else { return Ok(Vec::new()) };
    let objects = read_revision(cluster, &store.app, revision).await?;
    if objects.is_none() {
        let text = format!(
            "revision {} cannot be read, so any PreDelete and PostDelete hooks of it do not run",
            revision.number
        );
        warnings.push(Diagnostic::warning(text));
    }
    Ok(objects.unwrap_or_default())
}

async fn answer(cluster: &Cluster, question: &Question) -> Answer {
    let Question { id, version, write, seen_version } = question;
    let reply = cluster.write(id, version, write, Mode::DryRun).await;
    let warnings = reply.as_ref().map(|reply| reply.warnings.clone()).unwrap_or_default();
    // Only a change is compared with what was there; of anything else, acceptance is all that counts.
    let result = reply.and_then(|reply| if seen_version.is_some() { reply.parse() } else { Ok(Object::default()) });
    let has_moved = result.as_ref().is_ok_and(|after| after.metadata("resourceVersion") != seen_version.as_deref());
    let moved = if has_moved { cluster.get(id, version).await.ok().flatten() } else { None };
    Answer { result, moved, warnings }
}

impl Planned {
    /// Whether another run may have written to the app since this plan was made.
    pub async fn is_stale(&self, cluster: &Cluster) -> Result<bool, Diagnostic> {
        let is_stale = !Store::open(cluster, &self.plan.app).await?.is_untouched_since(&self.store);
        if is_stale {
            // That run may have brought CRDs.
            cluster.rediscover().await;
        }
        Ok(is_stale)
    }
}
