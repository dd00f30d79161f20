//! Plans what becomes of the objects that the inventory lists and the manifests no longer do.
//!
//! Invariant: nothing is deleted unless the app owns it, and no data unless the user asked.

use std::collections::HashSet;

use windlass_health as health;
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_merge::json_patch;

use crate::candidate::{Candidate, Trial};
use crate::context::Context;
use crate::directives::{has_option, is_deleted_after, protection};
use crate::kinds::{defined_by, holds_data, is_crd, is_namespace, takes_claims_along};
use crate::ordinary::is_unreadable;
use crate::{Action, Goal, KindInfo, Phase, Step, Write, canary, marks, mirror};

#[derive(Default)]
pub(crate) struct Leftovers {
    pub candidates: Vec<Candidate>,
    /// Entries whose objects are gone.
    pub gone: Vec<ObjectId>,
    /// Entries whose objects are no longer ours.
    pub disowned: Vec<ObjectId>,
}

pub(crate) fn plan(context: &Context, hooks: &[Candidate], diagnostics: &mut Vec<Diagnostic>) -> Leftovers {
    if context.request.is_partial() {
        return Leftovers::default();
    }
    let deleting = context.request.goal != Goal::Apply;
    let added = context.desired.additions.items.iter().map(|item| item.id.clone());
    let named =
        context.desired.manifests().map(Object::id).chain(added).chain(hooks.iter().map(|hook| hook.step.id.clone()));
    let mut staying: HashSet<ObjectId> = named.collect();
    staying.extend(context.desired.mirrors().iter().map(|mirror| mirror.copy_id(&context.request.app)));
    // One object may be served under two groups, and so have two identities.
    let desired_uids: HashSet<_> = staying.iter().filter_map(|id| context.live(id)?.metadata("uid")).collect();
    let mut leftovers = Leftovers::default();
    let mut inventory: Vec<_> = context.snapshot.record.inventory.iter().collect();
    // Whether these may go depends on what stays inside them.
    inventory.sort_by_key(|(id, _)| is_namespace(id) || is_crd(id));
    for (id, entry) in inventory {
        if staying.contains(id) && !entry.hook {
            continue;
        }
        if context.catalog.unavailable_groups.contains(&id.group)
            && !context.catalog.kinds.contains_key(&id.group_kind())
        {
            let text = format!("{id:#} cannot be removed while the aggregated API {} is not answering", id.group);
            diagnostics.push(if deleting { Diagnostic::error(text) } else { Diagnostic::warning(text) });
            continue;
        }
        let is_overdue = entry.hook
            && context.request.goal != Goal::Forget
            && !hooks.iter().any(|hook| hook.step.id == *id)
            && context.live(id).is_some_and(is_spent_hook);
        let is_beyond_run = entry.hook || (entry.mirror && !mirror::is_known_to_be_dropped(id, context));
        let is_kept = staying.contains(id) || (is_beyond_run && !deleting);
        let is_spared = (is_kept && !is_overdue) || canary::spares(id, context);
        match context.live(id) {
            None if !context.snapshot.unreadable.contains_key(id) => leftovers.gone.push(id.clone()),
            // It keeps its marks, so that no write of this app can cross the other's adoption.
            Some(_) if let Some(other) = context.neighbour_with(id).filter(|_| !is_kept && !entry.mirror) => {
                let text = format!("{id:#} is left running, for the app {} that now has it", other.name);
                diagnostics.push(Diagnostic::warning(text));
                leftovers.disowned.push(id.clone());
                staying.insert(id.clone());
            }
            _ if is_spared => drop(staying.insert(id.clone())),
            Some(live) if !entry.hook && live.metadata("uid").is_some_and(|uid| desired_uids.contains(uid)) => {
                leftovers.gone.push(id.clone());
            }
            None => {
                let mut candidate =
                    Candidate::from(Step::new(id.clone(), &Object::default(), Phase::Prune, Action::Unknown));
                is_unreadable(&mut candidate, context);
                leftovers.candidates.push(candidate);
            }
            Some(live) if entry.mirror => match mirror::release(live, context) {
                Some(candidate) => leftovers.candidates.push(candidate),
                None => leftovers.disowned.push(id.clone()),
            },
            Some(live) if !context.owns(id, live) => {
                let text = format!("{id:#} no longer carries this app's mark: it is left alone, and leaves the app");
                diagnostics.push(Diagnostic::warning(text));
                leftovers.disowned.push(id.clone());
                staying.insert(id.clone());
            }
            Some(live) if live.is_terminating() && !deleting => {}
            Some(live) => {
                let candidate = removal(id, live, &staying, context, diagnostics);
                if candidate.as_ref().is_none_or(|candidate| candidate.step.action != Action::Delete) {
                    staying.insert(id.clone());
                }
                leftovers.candidates.extend(candidate);
            }
        }
    }
    leftovers
}

/// A hook that has succeeded, and that its run would have deleted had it not been cut short.
fn is_spent_hook(live: &Object) -> bool {
    is_deleted_after(live, true) && !holds_data(&live.id()) && health::assess(live).status == health::Status::Healthy
}

fn removal(
    id: &ObjectId,
    live: &Object,
    staying: &HashSet<ObjectId>,
    context: &Context,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<Candidate> {
    let deleting = context.request.goal == Goal::Delete;
    let verb = if deleting { "Delete" } else { "Prune" };
    let mut step = Step { live: Some(live.clone()), ..Step::new(id.clone(), live, Phase::Prune, Action::Delete) };
    // By the time of the prune, this plan's CRD may have stopped serving the version that was read.
    let versions = context.desired_crd(id).map(|crd| KindInfo::from_crd(crd).versions).unwrap_or_default();
    if let Some(served) = versions.first().filter(|_| !versions.contains(&step.version)) {
        step.version = served.clone();
    }
    let why = reason_to_keep(id, live, verb, staying, context).filter(|_| !live.is_terminating());
    let forgetting = context.request.goal == Goal::Forget;
    let write = if forgetting || why.is_some() {
        let mut unmarked = live.clone();
        marks::unmark(&mut unmarked);
        step.action = Action::Release;
        step.notes.extend(why.filter(|_| !forgetting));
        Write::Patch(json_patch::between(live, &unmarked))
    } else if has_option(live, &format!("{verb}=confirm")) && !context.options().confirm_prune {
        let text = format!("{id:#} has {verb}=confirm, and stays until its removal is confirmed");
        let diagnostic = if deleting { Diagnostic::error(text) } else { Diagnostic::warning(text) };
        diagnostics.push(diagnostic.hint("pass --confirm-prune"));
        return None;
    } else {
        step.notes.extend(takes_claims_along(live).then(|| "its retention policy deletes its claims too".into()));
        Write::Delete { uid: live.metadata("uid").map(String::from) }
    };
    step.writes.push(write.clone());
    if step.action == Action::Delete && !context.options().no_wait {
        step.writes.push(Write::AwaitGone);
    }
    let mut candidate = Candidate::from(step);
    candidate.ask(Trial::Acceptance, write);
    Some(candidate)
}

fn reason_to_keep(
    id: &ObjectId,
    live: &Object,
    verb: &str,
    staying: &HashSet<ObjectId>,
    context: &Context,
) -> Option<String> {
    let kind = defined_by(live);
    let holds = |other: &&ObjectId| {
        (is_namespace(id) && other.namespace == id.name)
            || kind.as_ref().is_some_and(|it| other.is(&it.group, &it.kind))
    };
    if let Some(protection) = protection(live, verb) {
        Some(format!("it has {protection}"))
    } else if !holds_data(id) {
        None
    } else if is_namespace(id) && id.name == context.request.app.namespace.as_str() {
        Some("it is the app's own namespace".into())
    } else if let Some(held) = staying.iter().chain(context.of_neighbours().map(|(id, _)| id)).filter(holds).min() {
        Some(format!("deleting it would delete {held} too"))
    } else {
        (!context.options().prune_data).then(|| "it holds data; only --prune-data deletes it".into())
    }
}
