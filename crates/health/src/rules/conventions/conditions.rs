//! Reads conditions by the words in their types and reasons.

use jiff::Timestamp;
use windlass_manifest::{Node, Object};

use super::finding;
use super::wording::{Phrase, Sense};
use crate::condition::Conditions;
use crate::fields::{generation, observed_generation};
use crate::health::Health;
use crate::health::Status::{self, Degraded, Progressing, Suspended};
use crate::rules::AWAITING_CONTROLLER;

/// The types that sum up all other conditions, in the order of their authority.
const SUMMARIES: [&str; 4] = ["ready", "succeeded", "available", "healthy"];

/// The words for what happens once in an object's life. Controllers do not write such a condition again.
const MILESTONES: [&str; 6] = ["bootstrapped", "created", "initialized", "launched", "registered", "started"];

/// The words for the end of a piece of work, whatever has come of it.
const ENDINGS: [&str; 4] = ["complete", "completed", "finished", "done"];

/// The words for the controller's work on the spec, which may fail while the earlier spec keeps the object ready.
const APPLYING: [&str; 6] = ["reconcile", "reconciled", "reconciliation", "sync", "synced", "apply"];

/// The lists in a status whose entries each have conditions of their own about the object.
const NESTED_LISTS: [&str; 5] = ["parents", "ancestors", "listeners", "bindings", "ingress"];

/// One condition, read as words.
struct Entry<'a> {
    node: &'a Node,
    /// The condition's type, as it is written.
    name: &'a str,
    /// The type without a prefix such as `example.com/`.
    phrase: Phrase,
    /// None stands for `Unknown`, and for any other text.
    truth: Option<bool>,
    reason: Phrase,
    observed_generation: Option<i64>,
    time: Option<Timestamp>,
}

impl<'a> Entry<'a> {
    fn read(node: &'a Node) -> Option<Self> {
        let name = node.str_at(&["type"])?;
        let phrase = Phrase::new(name.rsplit('/').next()?);
        let truth = match node.get("status") {
            Some(status) => truth_of(status),
            // Some controllers list a fault for as long as it holds, and give it no status.
            None if phrase.sense_as_type() == Some(Sense::Failed) => Some(true),
            None => return None,
        };
        let times = ["lastTransitionTime", "lastUpdateTime"].map(|field| node.str_at(&[field])?.parse().ok());
        Some(Self {
            node,
            name,
            phrase,
            truth,
            reason: Phrase::new(node.str_at(&["reason"]).unwrap_or_default()),
            // Generations start at 1, so a 0 is a field that was never filled in.
            observed_generation: node.i64_at(&["observedGeneration"]).filter(|observed| *observed > 0),
            time: times.into_iter().flatten().max(),
        })
    }

    fn text(&self, field: &str) -> &'a str {
        self.node.str_at(&[field]).unwrap_or_default()
    }

    /// Whether the type is one word, and so speaks of the whole object. `Synced` does, and `DNSSynced` does not.
    fn is_about_whole(&self) -> bool {
        self.phrase.words().len() == 1 || self.phrase.words() == ["not", "ready"]
    }

    fn has_failed(&self) -> bool {
        self.reason.sense() == Some(Sense::Failed) || self.text("severity") == "Error"
    }

    /// The status of an object that this condition says has not arrived.
    fn shortfall(&self) -> Status {
        match self.reason.sense() {
            Some(Sense::Paused) => Suspended,
            _ if self.has_failed() => Degraded,
            _ => Progressing,
        }
    }

    /// What the condition says against the object, if it is not the summary.
    fn objection(&self) -> Option<Status> {
        if self.phrase.is_aside() || self.text("severity") == "Info" {
            return None;
        }
        let reason = self.reason.sense();
        match (self.phrase.sense_as_type(), self.truth) {
            (Some(Sense::Failed), Some(true)) => Some(Degraded),
            (Some(Sense::Paused), Some(true)) if self.is_about_whole() => Some(Suspended),
            (Some(Sense::Lacking), Some(true)) => Some(self.shortfall()),
            // As on a Deployment, `Progressing` may stay true with a reason that tells of the end.
            (Some(Sense::Busy), Some(true)) if reason == Some(Sense::Good) && self.phrase.is("progressing") => None,
            (Some(Sense::Busy), Some(true)) if reason == Some(Sense::Paused) => Some(Suspended),
            (Some(Sense::Busy), Some(true)) => Some(Progressing),
            (Some(Sense::Busy), Some(false)) if self.reason.has_any(&["deadline"]) => Some(Degraded),
            (Some(Sense::Good), Some(false)) if !self.reason.is_excuse() => Some(self.shortfall()),
            // Many conditions on details stay unknown for good.
            (Some(Sense::Good), None) if self.is_about_whole() || reason == Some(Sense::Busy) => Some(self.shortfall()),
            (Some(Sense::Good), None) if self.phrase.has_any(&APPLYING) && !self.reason.is_excuse() => {
                Some(self.shortfall())
            }
            (None | Some(Sense::Good), Some(false) | None) if self.has_failed() => Some(Degraded),
            // That the work is over does not say that it went well.
            (_, Some(true)) if self.phrase.ends_with_any(&ENDINGS) && self.has_failed() => Some(Degraded),
            (_, Some(true)) if self.is_reconciliation_running() => Some(Progressing),
            _ => None,
        }
    }

    /// Whether `Running` speaks of the controller's own work, and not of what it has set up.
    fn is_reconciliation_running(&self) -> bool {
        if !self.phrase.is("running") || !self.reason.is("running") {
            return false;
        }
        let message = Phrase::new(self.text("message"));
        message.sense() == Some(Sense::Busy) || message.has_any(&["reconciliation"])
    }

    fn means(&self, status: Status) -> Health {
        let value = match self.truth {
            Some(true) => "True",
            Some(false) => "False",
            None => self.node.str_at(&["status"]).filter(|text| !text.is_empty()).unwrap_or("Unknown"),
        };
        let reason = self.text("reason");
        let message = if self.text("message") == reason { "" } else { self.text("message") };
        finding(status, format!("condition {} is {value}", self.name), &[reason, message])
    }
}

/// Reads `true` and `"True"` alike.
pub fn truth_of(value: &Node) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.to_lowercase().parse().ok())
}

/// One list of conditions, with the newest entry of each type.
pub struct ConditionSet<'a> {
    entries: Vec<Entry<'a>>,
    live: &'a Object,
    /// A type came more than once, so the controller appends to the list, and its order is that of time.
    is_history: bool,
}

impl<'a> ConditionSet<'a> {
    /// The object's own conditions.
    pub fn of(live: &'a Object) -> Self {
        let mut nodes: Vec<&Node> = live.items_at(&["status", "conditions"]).iter().collect();
        nodes.extend(live.entries_at(&["status", "conditions"]).map(|(_, condition)| condition));
        // Some controllers wrap the list in a field such as `conditionStatus`.
        for (key, holder) in live.entries_at(&["status"]) {
            if key.starts_with("condition") {
                nodes.extend(holder.items_at(&["conditions"]));
            }
        }
        Self::new(nodes, live)
    }

    fn new(nodes: impl IntoIterator<Item = &'a Node>, live: &'a Object) -> Self {
        let mut set = Self { entries: Vec::new(), live, is_history: false };
        for entry in nodes.into_iter().filter_map(Entry::read) {
            if let Some(index) = set.entries.iter().position(|earlier| earlier.name == entry.name) {
                // Several warnings or errors may hold at once, which makes no history.
                set.is_history |= matches!(entry.phrase.sense_as_type(), Some(Sense::Good | Sense::Busy));
                if set.entries[index].time > entry.time {
                    continue;
                }
                set.entries.remove(index);
            }
            set.entries.push(entry);
        }
        set
    }

    /// The verdict of kstatus's `Stalled`, which holds unless `Reconciling` is listed before it.
    pub fn stalled(&self) -> Option<Health> {
        for condition in Conditions::of(self.live).iter() {
            if !condition.is_true() || condition.is_stale(self.live) {
                continue;
            }
            match condition.kind {
                "Reconciling" => return None,
                "Stalled" => return Some(condition.means(Degraded)),
                _ => {}
            }
        }
        None
    }

    /// The verdict of a summary that is not true, and says that it was written for the present spec.
    pub fn current_shortfall(&self) -> Option<Health> {
        let summary = self.summary()?;
        let is_current = summary.observed_generation.is_some() && !self.is_stale(summary);
        (is_current && summary.truth != Some(true)).then(|| summary.means(summary.shortfall()))
    }

    pub fn has_good_summary(&self) -> bool {
        self.summary().is_some_and(|summary| summary.truth == Some(true))
    }

    /// Whether the controller itself says that the object as a whole has arrived.
    ///
    /// `Available` does not say that, since one replica of three may be enough for it.
    pub fn says_ready(&self) -> bool {
        self.summary().is_some_and(|summary| summary.truth == Some(true) && !summary.phrase.is("available"))
    }

    /// All that the conditions say against the object, the summary first.
    pub fn findings(&self) -> Vec<Health> {
        if let Some(stale) = self.awaited() {
            return vec![self.waiting_for(stale)];
        }
        let mut findings = Vec::new();
        let summary = self.summary();
        if let Some(summary) = summary
            && summary.truth != Some(true)
        {
            findings.push(summary.means(summary.shortfall()));
        }
        for (index, entry) in self.entries.iter().enumerate() {
            let Some(status) = entry.objection() else { continue };
            if self.is_stale(entry) || self.is_superseded(index) {
                continue;
            }
            if !self.is_outweighed(entry) {
                findings.push(entry.means(status));
            }
        }
        findings
    }

    /// Whether a good summary overrules this condition. The controller has weighed the details for its summary.
    fn is_outweighed(&self, entry: &Entry) -> bool {
        if !self.has_good_summary() {
            return false;
        }
        // What is available may be the earlier spec, while the present one fails.
        if !self.says_ready() && entry.has_failed() {
            return false;
        }
        match (entry.phrase.sense_as_type(), entry.truth) {
            (Some(Sense::Busy), _) => false,
            (Some(Sense::Failed), Some(true)) if !self.says_ready() => false,
            (Some(_), Some(_)) => !entry.is_about_whole() && !entry.phrase.has_any(&APPLYING),
            _ => true,
        }
    }

    fn summary(&self) -> Option<&Entry<'a>> {
        SUMMARIES.into_iter().find_map(|word| self.entries.iter().find(|entry| entry.phrase.is(word)))
    }

    fn is_stale(&self, entry: &Entry) -> bool {
        match (entry.observed_generation, generation(self.live)) {
            (Some(observed), Some(current)) => observed < current,
            _ => false,
        }
    }

    /// The condition that the controller has yet to write for the present spec.
    ///
    /// A stale summary is always awaited. Any other stale condition may be left over from long ago, so it is awaited
    /// only while nothing shows that the controller has seen the spec.
    fn awaited(&self) -> Option<&Entry<'a>> {
        if let Some(summary) = self.summary() {
            if self.is_stale(summary) {
                return Some(summary);
            }
            if summary.truth == Some(true) {
                return None;
            }
        }
        let is_current = |entry: &Entry| entry.observed_generation.is_some() && !self.is_stale(entry);
        if observed_generation(self.live).is_some() || self.entries.iter().any(is_current) {
            return None;
        }
        let is_one_off = |entry: &Entry| entry.phrase.has_any(&MILESTONES) || entry.phrase.is_aside();
        self.entries.iter().find(|entry| self.is_stale(entry) && !is_one_off(entry))
    }

    fn waiting_for(&self, stale: &Entry) -> Health {
        let observed = stale.observed_generation.unwrap_or_default();
        let current = generation(self.live).unwrap_or_default();
        let fact = format!("condition {} is for generation {observed}, not {current}", stale.name);
        finding(Progressing, fact, &[AWAITING_CONTROLLER])
    }

    /// Whether a success has come after this condition. Some controllers never take back a `Creating` or an `Error`.
    fn is_superseded(&self, index: usize) -> bool {
        let entry = &self.entries[index];
        // These are states, which a controller keeps up to date beside `Ready`.
        let is_kept_current = ["degraded", "paused", "reconciling", "stalled", "suspended"];
        if entry.truth != Some(true) || entry.phrase.has_any(&is_kept_current) {
            return false;
        }
        let is_step = !entry.is_about_whole() && entry.phrase.sense_as_type() == Some(Sense::Busy);
        for (other_index, other) in self.entries.iter().enumerate() {
            let is_success =
                ["ready", "running", "succeeded", "complete", "completed"].iter().any(|word| other.phrase.is(word));
            let is_later = match (other.time, entry.time) {
                (Some(success), Some(objection)) if success != objection => success > objection,
                // A step of the work, such as `NodesProgressing`, may end within the second in which it began.
                (Some(_), Some(_)) if is_step && !self.is_history => true,
                _ => self.is_history && other_index > index,
            };
            if is_success && other.truth == Some(true) && is_later {
                return true;
            }
        }
        false
    }
}

/// Whether `holder` has a list of conditions with nothing in it.
pub fn has_empty_list(holder: &Node) -> bool {
    holder.get("conditions").and_then(Node::as_list).is_some_and(<[Node]>::is_empty)
}

/// What the conditions under each parent, listener and so on say against the object.
pub fn nested_findings(live: &Object) -> Vec<Health> {
    let mut findings = Vec::new();
    for list in NESTED_LISTS {
        let mut sets = Vec::new();
        for (index, holder) in live.items_at(&["status", list]).iter().enumerate() {
            if has_empty_list(holder) {
                let fact = format!("status.{list}[{index}].conditions is empty");
                findings.push(finding(Progressing, fact, &[AWAITING_CONTROLLER]));
            }
            sets.push((index, ConditionSet::new(holder.items_at(&["conditions"]), live)));
        }
        // The entry of a parent that the spec no longer names may stay for good.
        if sets.iter().any(|(_, set)| set.awaited().is_none()) {
            sets.retain(|(_, set)| set.awaited().is_none());
        }
        for (index, set) in sets {
            for found in set.findings() {
                findings.push(finding(found.status, format!("in status.{list}[{index}], {}", found.message), &[]));
            }
        }
    }
    findings
}
