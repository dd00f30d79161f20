//! What users' health rules say of live objects.
//!
//! Such a rule may run for a second and reads a clock, so the planner runs none. Its caller asks which verdicts the
//! planner will want, gets them, and puts them into the [`Snapshot`].

use std::collections::HashMap;

use windlass_health::{self as health, HealthRules, Status};
use windlass_manifest::{Object, ObjectId};

use crate::input::desired::Desired;
use crate::input::directives::is_deleted_after;
use crate::input::inputs::Inputs;
use crate::input::request::Request;
use crate::input::snapshot::Snapshot;
use crate::record::marks::HOOK_RUN;
use crate::record::opening::replaces_unconfirmed_revision;

pub type Verdicts = HashMap<(RuleSet, ObjectId), Status>;

/// Which rules judge an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RuleSet {
    /// Those that the record has, for what an earlier run has left.
    Stored,
    /// Those of this run.
    Desired,
}

/// A verdict that the planner will look up.
pub struct WantedVerdict<'a> {
    pub rule_set: RuleSet,
    pub rules: HealthRules,
    pub live: &'a Object,
}

/// The verdicts of users' rules that the planner may need. For most plans there are none.
pub fn wanted_verdicts<'a>(request: &Request, desired: &Desired, snapshot: &'a Snapshot) -> Vec<WantedVerdict<'a>> {
    let record = &snapshot.record;
    let confirms_last = replaces_unconfirmed_revision(request, snapshot);
    let mut wanted = Vec::new();
    let mut want = |rule_set: RuleSet, live| {
        let rules = rule_set.rules(desired, snapshot);
        if rules.has_user_rule(live) {
            wanted.push(WantedVerdict { rule_set, rules, live });
        }
    };
    for (id, live) in &snapshot.live {
        // A hook that has succeeded may be left to delete, and a revision may be left to confirm.
        if let Some(entry) = record.inventory.get(id) {
            let is_judged = if entry.hook { is_deleted_after(live, true) } else { confirms_last };
            if is_judged {
                want(RuleSet::Stored, live);
            }
        }
        // A hook that an earlier attempt has started may still be under way.
        if record.hook_run.is_some() && live.annotation(HOOK_RUN).is_some() {
            want(RuleSet::Desired, live);
        }
    }
    wanted
}

impl RuleSet {
    fn rules(self, desired: &Desired, snapshot: &Snapshot) -> HealthRules {
        match self {
            Self::Stored => snapshot.record.health_rules(),
            Self::Desired => desired.health_rules.clone(),
        }
    }
}

impl Inputs<'_> {
    /// How a live object is doing. If a user's rule covers it, that must be among the [`wanted_verdicts`].
    pub(crate) fn status_by(&self, rule_set: RuleSet, live: &Object) -> Status {
        if !rule_set.rules(self.desired, self.snapshot).has_user_rule(live) {
            return health::assess(live).status;
        }
        self.snapshot.verdicts.get(&(rule_set, live.id())).copied().unwrap_or(Status::Unknown)
    }
}
