//! Waits for the first status of a new custom object, which looks healthy until it has one.

use std::time::Duration;

use windlass_manifest::{Diagnostic, Node, Object};
use windlass_plan::Settling;

use super::judge::Readiness;
use super::{Awaited, Waiter};
use crate::execute::settle::is_within;

/// A controller gets this long even where settling is turned off.
const SHORTEST_GRACE: Duration = Duration::from_secs(2);

/// Whether anybody has written a status. A CRD's defaults may give an object an empty one.
pub(crate) fn has_status(object: &Object) -> bool {
    let is_empty = |value: &Node| matches!(value.to_json().as_str(), "null" | "[]" | "{}");
    object.entries_at(&["status"]).any(|(_, value)| !is_empty(value))
        || object.str_at(&["status"]).is_some_and(|text| !text.is_empty())
}

impl<'a> Waiter<'a> {
    /// How long a controller has to write a first status, unless it is known to write one.
    pub(super) fn grace(&self) -> Duration {
        self.timing.settle.max(SHORTEST_GRACE)
    }

    /// A rule decides for itself what an object without a status is.
    pub(super) fn lacks_first_status(&self, awaited: &Awaited) -> bool {
        awaited.step.settling == Settling::FirstStatus
            && !self.purpose.is_review()
            && !has_status(&awaited.latest)
            && !self.rules.has_rule(&awaited.latest)
    }

    pub(super) async fn await_first_status(&mut self, awaited: &Awaited<'a>) -> Readiness {
        let created_at = awaited.latest.metadata("creationTimestamp").and_then(|time| time.parse().ok());
        let has_had_its_time = !awaited.step.is_change() && created_at.is_some_and(|at| !is_within(self.grace(), at));
        if !has_had_its_time && self.began.elapsed() < self.grace() {
            return Readiness::AwaitsFirstStatus;
        }
        let collection = awaited.collection();
        let gets_status = match self.gets_status.get(&collection) {
            Some(known) => *known,
            None => {
                // The answer is asked for this late, so that it counts the objects that came with this one.
                let gets_status = match self.cluster.list(&collection, None).await {
                    Ok(listing) => listing.objects.iter().any(has_status),
                    Err(rejection) => {
                        let why = rejection.message;
                        return Readiness::Waiting(format!(
                            "it has no status yet, and its kind cannot be listed: {why}"
                        ));
                    }
                };
                self.gets_status.insert(collection, gets_status);
                if !gets_status {
                    self.warn_of_silence(awaited);
                }
                gets_status
            }
        };
        if gets_status {
            Readiness::Waiting("it has no status yet, though others of its kind have one".into())
        } else {
            Readiness::Ready
        }
    }

    /// Warns once for all objects of a kind in a namespace.
    fn warn_of_silence(&self, awaited: &Awaited) {
        let step = awaited.step;
        let grace = humantime::format_duration(self.grace());
        let text = format!("{} has no status after {grace}, so nothing is known of its health", step.id);
        let note = format!("no other {} here has one either, so the run goes on", step.id.kind);
        let hint = "if its controller should write one, see that it runs";
        self.reporter.warn(Diagnostic::warning(text).at(step.position()).note(note).hint(hint));
    }
}
