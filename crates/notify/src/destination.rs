//! One place to send to, from the project's `notify` or from an included Alert of Flux.

use serde_json::json;
use windlass_deploy::{Project, Unit};
use windlass_formats::Written;
use windlass_formats::project::notify::{Notify, Service};
use windlass_formats::reason::Reason;
use windlass_manifest::{Diagnostic, Position};
use windlass_project::import::Alert;

use crate::{Message, short_hash};

/// What is sent where no `events` are listed.
const USUAL_EVENTS: [Reason; 15] = {
    use Reason::*;
    [
        Applied,
        Deleted,
        InSync,
        Refused,
        Failed,
        RolledBack,
        Unhealthy,
        Recovered,
        DriftRepaired,
        AwaitingApproval,
        CanaryPaused,
        CanaryWithdrawn,
        BadCommit,
        FetchFailed,
        FetchRecovered,
    ]
};

pub struct Destination {
    /// Names the destination in the ledger. It stays the same while only what is sent there changes.
    pub id: String,
    pub(crate) service: Service,
    pub(crate) origin: Origin,
}

pub(crate) enum Origin {
    Project(Box<Written<Notify>>),
    Flux(Box<Alert>),
}

impl Destination {
    pub(crate) fn all_of(project: &Project) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for entry in &project.notify {
            let place = [&entry.url_from, &entry.token_from].map(|source| {
                let source = source.as_ref()?;
                let secret = source
                    .secret
                    .as_ref()
                    .map(|it| json!([it.namespace.as_ref().map(|it| it.as_str()), it.name.as_str(), it.key]));
                Some(json!([source.env, secret]))
            });
            let name = json!([entry.service.name(), entry.url.as_deref(), place, entry.channel]).to_string();
            let mut id = short_hash(&name);
            // Two entries for one place differ in their events.
            while all.iter().any(|other| other.id == id) {
                id = short_hash(&id);
            }
            all.push(Self { id, service: entry.service, origin: Origin::Project(Box::new(entry.clone())) });
        }
        for alert in &project.alerts {
            let id = short_hash(
                &json!([alert.service.name(), alert.controller, alert.id.namespace, alert.id.name]).to_string(),
            );
            all.push(Self { id, service: alert.service, origin: Origin::Flux(Box::new(alert.clone())) });
        }
        all
    }

    /// Whether the destination hears of this unit, or without one, of the agent itself.
    pub fn is_about(&self, unit: Option<&Unit>) -> bool {
        match (&self.origin, unit) {
            (Origin::Project(_), _) => true,
            (Origin::Flux(alert), None) => alert.repository.is_some(),
            (Origin::Flux(alert), Some(unit)) => unit.included.as_ref().is_some_and(|app| alert.is_about(app)),
        }
    }

    /// The name of the commit status of a target. `agent` tells this agent from others that follow the repository.
    pub fn status_name(&self, agent: &str, target: Option<&str>) -> String {
        let alert = self.alert().map(|alert| alert.id.name.as_str());
        Vec::from_iter([agent].into_iter().chain(alert).chain(target)).join("/")
    }

    pub(crate) fn wants(&self, message: &Message, mends_commit: bool) -> bool {
        let is_usual = mends_commit || USUAL_EVENTS.contains(&message.event);
        match &self.origin {
            Origin::Project(entry) => entry.events.as_ref().map_or(is_usual, |events| events.contains(&message.event)),
            Origin::Flux(alert) => {
                let is_included =
                    alert.included.is_empty() || alert.included.iter().any(|it| it.is_match(&message.text));
                is_usual
                    && (message.is_trouble || !alert.only_errors)
                    && is_included
                    && !alert.excluded.iter().any(|pattern| pattern.is_match(&message.text))
            }
        }
    }

    pub(crate) fn alert(&self) -> Option<&Alert> {
        if let Origin::Flux(alert) = &self.origin { Some(alert) } else { None }
    }

    pub(crate) fn channel(&self) -> Option<&str> {
        match &self.origin {
            Origin::Project(entry) => entry.channel.as_deref(),
            Origin::Flux(alert) => alert.channel.as_deref(),
        }
    }

    /// The address of the shared page.
    pub(crate) fn link(&self) -> Option<&str> {
        if let Origin::Project(entry) = &self.origin { entry.link.as_ref().map(|link| link.as_str()) } else { None }
    }

    /// A warning about this destination.
    pub(crate) fn warning(&self, text: &str) -> Diagnostic {
        let (subject, position): (String, Option<Position>) = match &self.origin {
            Origin::Project(entry) => (self.service.name().into(), entry.position()),
            Origin::Flux(alert) => (format!("{:#}", alert.id), alert.position),
        };
        Diagnostic::warning(text).about(subject).at(position)
    }
}
