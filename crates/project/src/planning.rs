//! One plan for each unit, all made before anything is written.
//!
//! A unit is planned against the cluster as the units that it waits for will leave it: their ConfigMaps give its
//! variables, and their CRDs and namespaces are expected.

use std::collections::BTreeSet;

use futures::future::join_all;
use tokio::sync::{Semaphore, SetOnce};
use windlass_engine::Planned;
use windlass_manifest::{Diagnostic, Object};
use windlass_plan::{Goal, Options, PlanDocument, Request, Step, names_object};

use crate::clashes::{refuse_same_places, refuse_shared_objects};
use crate::{Clusters, Overrides, Prepared, Preparer, Project, implied, neighbours};

/// More would only queue for the same processors and connections.
pub(crate) const AT_ONCE: usize = 16;

/// The user's, for every unit.
#[derive(Clone, Default)]
pub struct Choices {
    pub options: Options,
    pub only: Vec<String>,
    pub preview: bool,
}

pub struct Ready {
    pub prepared: Prepared,
    pub request: Request,
    pub planned: Planned,
    pub document: PlanDocument,
}

pub enum Fate {
    Ready(Box<Ready>),
    Refused(Vec<Diagnostic>),
    Unreachable(Diagnostic),
    /// `--only` names none of its objects.
    LeftOut,
}

/// The unit at each index, once those that it waits for are done.
async fn in_order<T>(project: &Project, work: impl AsyncFn(usize, Vec<(usize, &T)>) -> T) -> Vec<T> {
    let results: Vec<SetOnce<T>> = project.units.iter().map(|_| SetOnce::new()).collect();
    let permits = Semaphore::new(AT_ONCE);
    let run = async |index: usize| {
        for at in &project.units[index].after {
            results[*at].wait().await;
        }
        let _permit = permits.acquire().await;
        let earlier = project.ancestors(index).into_iter().filter_map(|at| Some((at, results[at].get()?))).collect();
        // Boxed, or every unit would hold room for it while it waits.
        let _ = results[index].set(Box::pin(work(index, earlier)).await);
    };
    join_all((0..results.len()).map(run)).await;
    results.into_iter().filter_map(SetOnce::into_inner).collect()
}

/// Each unit's fate. `project` gains the waits that only the manifests show. `conceal` is told of the secret values in
/// the names of objects.
pub async fn plan_all(
    project: &mut Project,
    (clusters, overrides): (&Clusters, &Overrides),
    choices: &Choices,
    conceal: impl Fn(BTreeSet<String>),
) -> Result<Vec<Fate>, Vec<Diagnostic>> {
    let preparer = Preparer { project, clusters, overrides };
    let prepare = async |index: usize, earlier: Vec<(usize, &Result<Prepared, Fate>)>| {
        let unit = &preparer.project.units[index];
        let cluster = clusters.get(unit.context.as_deref()).await.map_err(Fate::Unreachable)?;
        let earlier: Vec<_> = earlier.into_iter().flat_map(|(_, result)| result).collect();
        preparer.prepare(unit, &cluster, &earlier, &mut Vec::new()).await.map_err(Fate::Refused)
    };
    let mut prepared = in_order(project, prepare).await;
    refuse_same_places(project, &mut prepared);
    implied::add_waits(project, &prepared.iter().map(|it| it.as_ref().ok()).collect::<Vec<_>>()).await;
    let mut neighbours = neighbours::by_server(prepared.iter().flatten());
    for Prepared { cluster, app, manifests, .. } in prepared.iter_mut().flatten() {
        conceal(manifests.secrets_in_names(app));
        manifests.set_neighbours(neighbours.entry(cluster.server().into()).or_default().clone());
    }
    let project = &*project;
    let plan = async |index: usize, earlier: Vec<(usize, &Option<Outcome>)>| {
        let own = prepared[index].as_ref().ok()?;
        let request = request(project, index, own, choices)?;
        let mut manifests = own.manifests.clone();
        for (at, outcome) in earlier {
            let other = prepared[at].as_ref().ok().filter(|other| other.cluster.server() == own.cluster.server());
            manifests.expected.extend(other.zip(outcome.as_ref()).into_iter().flat_map(written));
        }
        Some(windlass_engine::plan(&own.cluster, &request, &manifests).await.map(|planned| (request, planned)))
    };
    let outcomes = in_order(project, plan).await;
    let mut fates = Vec::new();
    for (prepared, outcome) in prepared.into_iter().zip(outcomes) {
        fates.push(match (prepared, outcome) {
            (Err(fate), _) => fate,
            (Ok(_), None) => Fate::LeftOut,
            (Ok(prepared), Some(Err(problems))) => Fate::Refused([prepared.warnings, problems].concat()),
            (Ok(prepared), Some(Ok((request, planned)))) => {
                let mut document = planned.plan.document(&prepared.cluster.identity().await);
                document.warnings.splice(..0, prepared.warnings.iter().cloned());
                Fate::Ready(Box::new(Ready { prepared, request, planned, document }))
            }
        });
    }
    refuse_shared_objects(project, &mut fates);
    unmatched(&choices.only, &fates).map(|()| fates)
}

type Outcome = Result<(Request, Planned), Vec<Diagnostic>>;

/// Of a unit that is refused, all that it renders: its faults are told once, and not again as those of others.
fn written((prepared, outcome): (&Prepared, &Outcome)) -> Vec<Object> {
    let Ok((_, planned)) = outcome else { return prepared.manifests.objects.clone() };
    let changes = planned.plan.steps().filter(|step| step.is_change()).filter_map(Step::lasting_body).cloned();
    changes.chain(planned.plan.own_new_namespace()).collect()
}

/// None if the run leaves the unit out.
fn request(project: &Project, index: usize, prepared: &Prepared, choices: &Choices) -> Option<Request> {
    let unit = &project.units[index];
    let mirrors = prepared.manifests.project_context.iter().flat_map(|it| &it.mirrors).map(|mirror| mirror.id.clone());
    let ids: Vec<_> = prepared.manifests.objects.iter().map(Object::id).chain(mirrors).collect();
    let only: Vec<_> =
        choices.only.iter().filter(|text| ids.iter().any(|id| names_object(text, id))).cloned().collect();
    if only.is_empty() != choices.only.is_empty() {
        return None;
    }
    let is_awaited = || project.units.iter().any(|other| other.stage > unit.stage || other.after.contains(&index));
    let options = unit.options(Options { no_wait: choices.options.no_wait && !is_awaited(), ..choices.options });
    Some(Request {
        scope: windlass_plan::Scope::of_only(only),
        preview: choices.preview,
        ..Request::new(prepared.app.clone(), Goal::Apply, options)
    })
}

fn unmatched(only: &[String], fates: &[Fate]) -> Result<(), Vec<Diagnostic>> {
    let may_match = |text: &String, fate: &Fate| match fate {
        Fate::Ready(ready) => ready.request.scope.only().contains(text),
        other => !matches!(other, Fate::LeftOut),
    };
    let refuse = |text| {
        Diagnostic::error(format!("--only names {text}, which no app of this run has"))
            .hint("write KIND/NAME, as the plan does")
    };
    let problems: Vec<_> = only.iter().filter(|text| !fates.iter().any(|it| may_match(text, it))).map(refuse).collect();
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}
