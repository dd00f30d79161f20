//! Keeps to the rule that an app has one agent at a time. Two that disagree would undo each other for ever.

use windlass_deploy::{Location, RecordSummary, RenderedUnit};
use windlass_manifest::Diagnostic;
use windlass_plan::AgentSource;

use super::{Findings, Reconcile};
use crate::replicas::Liveness;

impl Reconcile<'_> {
    /// Refuses an app that another agent manages.
    pub(super) async fn claim(
        &self,
        rendered: &mut RenderedUnit,
        location: &Location,
        findings: &mut Findings,
    ) -> Result<(), Diagnostic> {
        self.refuse_other_project(rendered.record())?;
        let others = &self.environment.others;
        let Some(source) = source_in(rendered.record()).filter(|source| **source != others.own_source).cloned() else {
            return Ok(());
        };
        let liveness = others.liveness(&source, &location.cluster).await;
        if liveness == Liveness::Dead {
            return Ok(());
        }
        if others.follows_the_same(&source) {
            // The two differ only in where their Leases are. If each wrote its own into the record, neither would rest.
            rendered.keep_agent_source(AgentSource { may_be_gone: false, ..source });
            return Ok(());
        }
        let refusal = owned_by(&source, liveness, location).at(self.assignment.unit().position);
        findings.owner = Some(source);
        Err(refusal)
    }

    fn refuse_other_project(&self, record: &RecordSummary) -> Result<(), Diagnostic> {
        let Some(agent) = record.agent() else { return Ok(()) };
        let project = &self.deployer().project().name;
        let is_of_project = record.management.as_ref().is_some_and(|management| management.project == *project);
        if is_of_project || agent == self.environment.settings.name() {
            return Ok(());
        }
        Err(Diagnostic::error(format!("the app is managed by the agent of {agent}"))
            .at(self.assignment.unit().position)
            .hint("remove it there; then `windlass apply` from this project hands it to this agent"))
    }

    /// Whether the agent that follows `source` may still be at work.
    pub(super) async fn may_be_alive(&self, source: &AgentSource, location: &Location) -> bool {
        self.environment.others.liveness(source, &location.cluster).await != Liveness::Dead
    }

    /// Whether the record gives the app to this agent, or to one of the same repository that has ended.
    pub(super) async fn manages(&self, record: &RecordSummary, location: &Location) -> bool {
        if record.agent() != Some(&self.environment.settings.name()) {
            return false;
        }
        match source_in(record) {
            Some(source) if !self.environment.others.follows_the_same(source) => {
                !self.may_be_alive(source, location).await
            }
            _ => true,
        }
    }
}

fn source_in(record: &RecordSummary) -> Option<&AgentSource> {
    record.management.as_ref()?.agent_source.as_ref()
}

fn owned_by(source: &AgentSource, liveness: Liveness, location: &Location) -> Diagnostic {
    let AgentSource { place, reference, cluster, namespace, .. } = source;
    let refusal = Diagnostic::error(format!("the app is managed by the agent that follows {reference} of {place}"));
    let leases = format!("its Lease in the namespace {namespace} at {}", cluster.server);
    if liveness == Liveness::Alive {
        let hint = "stop that agent, and this one takes over; or give this one's apps other names or namespaces";
        return refusal.note(format!("{leases} is alive")).hint(hint);
    }
    let app = &location.app.name;
    let hint = format!("if that agent is gone, `windlass apply --app {app} --take-over` in the project frees the app");
    refusal.note(format!("{leases} cannot be read from here")).hint(hint)
}
