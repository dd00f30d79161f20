//! The record of an app, and its revisions. This is a stored format: see `docs/internals/record.md` before changing it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use windlass_health::HealthRules;
use windlass_manifest::ObjectId;
use windlass_rollout::Progress;

use crate::input::catalog::Catalog;
use crate::input::charts::ChartsSummary;
use crate::input::directives::Phase;
use crate::input::options::Options;
use crate::record::digest::ManifestsDigest;
use crate::record::failed_hook::FailedHook;
use crate::record::install::UnfinishedInstall;
use crate::record::inventory::{self, Entry};
use crate::record::management::Management;
use crate::record::release::{Failure, OutlinedWave};

pub const RECORD_FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The app's objects. One is listed before it is created, and dropped after it is gone.
    #[serde(with = "inventory::as_list")]
    pub inventory: BTreeMap<ObjectId, Entry>,
    /// The revisions that are neither `last` nor `pending`, the oldest first.
    #[serde(default)]
    pub history: Vec<Revision>,
    /// The newest revision that was completed.
    pub last: Option<Revision>,
    /// The revision that is being applied, from before its first write until after its PostSync hooks and prune.
    pub pending: Option<Revision>,
    /// The manifests whose hooks last completed. Hooks run for any others.
    pub hooks_completed: Option<ManifestsDigest>,
    /// A revision was completed, or another tool has installed the app. A chart goes by [`Self::is_installed`].
    pub installed: bool,
    /// The app was installed without its hooks, so those of the install are still to run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub owes_install_hooks: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfinished_install: Option<UnfinishedInstall>,
    pub hook_run: Option<HookRun>,
    /// The hooks that have failed, until they succeed or another revision begins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_hooks: Vec<FailedHook>,
    /// The canary of the pending revision, from its start until the revision is completed or superseded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<CanaryRun>,
    /// What the project has said, once the app has been applied as part of one.
    #[serde(default, rename = "stewardship", skip_serializing_if = "Option::is_none")]
    pub management: Option<Management>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub number: u64,
    pub manifests: ManifestsDigest,
    pub started: Timestamp,
    #[serde(flatten)]
    pub origin: Origin,
    #[serde(default)]
    pub outcome: RevisionOutcome,
    /// The revision holds objects that Workloads generated, so the next render needs to see them.
    #[serde(default)]
    pub has_workloads: bool,
    /// The user's rules for the kinds in the manifests.
    #[serde(default, skip_serializing_if = "HealthRules::is_empty")]
    pub health_rules: HealthRules,
    /// Set if the revision holds renderings of charts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charts: Option<ChartsSummary>,
    /// Set once the revision has been stored again, with other renderings that give the same manifests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edition: Option<u32>,
    /// The images of the manifests, masked. If it is `None`, only the stored manifests have them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub images: Option<BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completed: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

/// Who has written a commit, and the first line of its message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommitNote {
    pub author: String,
    pub subject: String,
}

/// Where a revision comes from, and how it was asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub user: Option<String>,
    pub commit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit_note: Option<CommitNote>,
    /// The project's name for the target, and its stage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<i64>,
    /// Who has let the revision through the gate of its stage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
    /// `--only` has begun the revision behind a gate, so its other objects have not passed that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partly_passed: bool,
    /// The deletions, replacements and adoptions that have passed the gate with the revision, masked.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub passed_steps: BTreeSet<String>,
    /// The waves of the plan that was approved. Only the newest revision keeps them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outline: Vec<OutlinedWave>,
    /// The revision whose manifests this one applies again.
    pub rollback_to: Option<u64>,
    /// The manifests whose failure has led to this rollback. An agent does not try them again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_manifests: Option<ManifestsDigest>,
    /// The settling time that was asked for, if it is longer than the default. A run that resumes the revision keeps it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settle_seconds: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RevisionOutcome {
    /// The revision's run is at work, or was interrupted or killed.
    #[default]
    Unfinished,
    Failed,
    /// The revision was completed, but nobody has seen it healthy.
    Applied,
    Healthy,
}

impl RevisionOutcome {
    /// The word that users see, which is also the stored one.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unfinished => "unfinished",
            Self::Failed => "failed",
            Self::Applied => "applied",
            Self::Healthy => "healthy",
        }
    }
}

/// An unfinished pass through the hooks, which the same command resumes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookRun {
    /// The revision that is being applied; none for a deletion.
    pub revision: Option<u64>,
    pub started: Timestamp,
    /// The hooks that have succeeded, each as `PHASE GROUP/KIND NAMESPACE/NAME`.
    pub succeeded: BTreeSet<String>,
}

/// The name under which the record notes that a hook has succeeded.
pub(crate) fn hook_key(phase: Phase, id: &ObjectId) -> String {
    let ObjectId { group, kind, namespace, name } = id;
    format!("{phase} {group}/{kind} {namespace}/{name}")
}

impl HookRun {
    /// The value of the annotation by which this pass knows the hooks that it has created in `phase`.
    pub(crate) fn mark(&self, phase: Phase) -> String {
        format!("{}-{phase}", self.started.as_millisecond())
    }
}

/// The canary of the pending revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CanaryRun {
    /// The options of the apply, for whoever finishes it.
    pub options: Options,
    /// The revision whose routes are in force, if that is not the last completed one: it was superseded after its
    /// canary had updated the originals.
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "stableRevision")]
    pub stable_revision: Option<u64>,
    #[serde(flatten)]
    pub progress: Progress,
}

impl Record {
    /// Takes the namespace off the entries of cluster-scoped objects.
    ///
    /// An object whose kind was not served yet was listed with a namespace, which it may turn out not to have.
    pub fn settle_scopes(&mut self, catalog: &Catalog) {
        let is_misplaced = |id: &ObjectId| {
            !id.namespace.is_empty() && catalog.kinds.get(&id.group_kind()).is_some_and(|kind| !kind.namespaced)
        };
        let misplaced: Vec<_> = self.inventory.extract_if(.., |id, _| is_misplaced(id)).collect();
        for (id, entry) in misplaced {
            self.inventory.entry(ObjectId { namespace: Default::default(), ..id }).or_insert(entry);
        }
    }

    /// The revisions that may have left fields in the cluster: the last completed one, and all that have begun since.
    pub fn since_last_completed(&self) -> impl Iterator<Item = &Revision> {
        let first = match self.revisions().next() {
            // An app that was installed and has no last revision has lost its record, and with it their outcomes.
            Some(oldest) if self.last.is_some() || self.installed => oldest.number,
            Some(_) => 0,
            None => u64::MAX,
        };
        self.kept().filter(move |revision| revision.number >= first)
    }

    /// The last revision, then the pending one.
    pub fn revisions(&self) -> impl DoubleEndedIterator<Item = &Revision> {
        self.last.iter().chain(&self.pending)
    }

    /// The pending revision, or else the last.
    pub fn newest(&self) -> Option<&Revision> {
        self.revisions().next_back()
    }

    /// The rules by which the app's objects are judged.
    pub fn health_rules(&self) -> HealthRules {
        self.newest().map(|newest| newest.health_rules.clone()).unwrap_or_default()
    }

    /// Gives the newest revision these rules. They are no part of its manifests, so a change to them begins none.
    pub(crate) fn set_health_rules(&mut self, rules: HealthRules) {
        if let Some(newest) = self.pending.as_mut().or(self.last.as_mut()) {
            newest.health_rules = rules;
        }
    }

    /// Gives the revision of this number another digest for the same manifests, with all else that knows it by that.
    pub fn restate(&mut self, number: u64, manifests: &ManifestsDigest) {
        let mut all = self.history.iter_mut().chain(&mut self.last).chain(&mut self.pending);
        let Some(revision) = all.find(|revision| revision.number == number) else { return };
        if self
            .hooks_completed
            .as_ref()
            .is_some_and(|done| done.matches(&revision.manifests) || revision.manifests.matches(done))
        {
            self.hooks_completed = Some(manifests.clone());
        }
        let earlier = std::mem::replace(&mut revision.manifests, manifests.clone());
        if let Some(newest) = self.pending.as_mut().or(self.last.as_mut())
            && newest.origin.failed_manifests == Some(earlier)
        {
            newest.origin.failed_manifests = Some(manifests.clone());
        }
    }

    /// Notes the renderings of the newest revision. If it was stored with others, it is stored again.
    pub(crate) fn set_charts(&mut self, charts: &ChartsSummary) {
        if let Some(newest) = self.pending.as_mut().or(self.last.as_mut())
            && newest.charts.as_ref() != Some(charts)
        {
            newest.charts = Some(charts.clone());
            self.begin_edition();
        }
    }

    /// Has the newest revision stored again.
    pub(crate) fn begin_edition(&mut self) {
        if let Some(newest) = self.pending.as_mut().or(self.last.as_mut()) {
            newest.edition = Some(newest.edition.unwrap_or_default().wrapping_add(1));
        }
    }

    /// The revision whose failure has led to the newest.
    pub fn rolled_back(&self) -> Option<&Revision> {
        self.kept().rfind(|revision| Some(&revision.manifests) == self.failed_manifests())
    }

    /// Whether the newest revision has these manifests.
    pub(crate) fn is_newest(&self, manifests: &ManifestsDigest) -> bool {
        self.newest().is_some_and(|newest| newest.manifests.matches(manifests))
    }

    /// Whether the newest revision is the rollback that has followed a failure of these manifests.
    pub fn has_rolled_back(&self, manifests: &ManifestsDigest) -> bool {
        self.failed_manifests().is_some_and(|failed| match failed.renewal {
            Some(_) => failed.matches(manifests),
            None => failed.has_settings_of(manifests),
        })
    }

    /// The manifests whose failure has led to the newest revision.
    pub(crate) fn failed_manifests(&self) -> Option<&ManifestsDigest> {
        self.newest()?.origin.failed_manifests.as_ref()
    }

    /// Lets an agent try the manifests again whose failure has led to the newest revision.
    pub(crate) fn forget_failed_manifests(&mut self) {
        if let Some(newest) = self.pending.as_mut().or(self.last.as_mut()) {
            newest.origin.failed_manifests = None;
        }
    }

    /// The canary, unless it is over.
    pub(crate) fn canary_under_way(&self) -> Option<&CanaryRun> {
        self.canary.as_ref().filter(|run| !run.progress.is_over())
    }

    /// All revisions whose manifests are stored, the oldest first.
    pub fn kept(&self) -> impl DoubleEndedIterator<Item = &Revision> {
        let mut all: Vec<_> = self.history.iter().chain(self.revisions()).collect();
        all.sort_by_key(|revision| revision.number);
        all.into_iter()
    }

    /// The newest revision that was seen healthy; failing that, the last that was completed.
    pub fn last_healthy(&self) -> Option<&Revision> {
        self.kept().rfind(|revision| revision.outcome == RevisionOutcome::Healthy).or(self.last.as_ref())
    }

    /// Where a rollback goes if it is not told: to the newest completed revision before the newest. After a rollback
    /// that is the same place again, or repeating a command that was killed at its very end would undo it.
    pub fn previous(&self) -> Option<u64> {
        let mut kept = self.kept();
        if let Some(target) = kept.next_back()?.origin.rollback_to {
            return Some(target);
        }
        let completed =
            kept.rfind(|revision| matches!(revision.outcome, RevisionOutcome::Applied | RevisionOutcome::Healthy));
        completed.map(|revision| revision.number)
    }

    /// A revision that has the manifests of `number`, which its own rollback may have pushed out of the history.
    pub fn with_manifests_of(&self, number: u64) -> Option<&Revision> {
        self.kept().find(|revision| revision.number == number || revision.origin.rollback_to == Some(number))
    }

    /// The number of the next revision to begin.
    pub fn next_number(&self) -> u64 {
        self.kept().next_back().map_or(1, |newest| newest.number.saturating_add(1))
    }

    /// Makes `revision` the pending one.
    pub(crate) fn begin(&mut self, revision: Revision) {
        self.canary = None;
        self.failed_hooks.clear();
        self.history.extend(self.pending.replace(revision));
        for earlier in self.history.iter_mut().chain(&mut self.last) {
            earlier.origin.outline.clear();
            earlier.origin.passed_steps.clear();
        }
        self.history.sort_by_key(|revision| revision.number);
    }

    /// Makes the pending revision the last.
    pub(crate) fn complete(&mut self, outcome: RevisionOutcome) {
        self.canary = None;
        self.failed_hooks.clear();
        if let Some(pending) = self.pending.take() {
            self.history.extend(self.last.replace(Revision { outcome, failure: None, ..pending }));
            self.history.sort_by_key(|revision| revision.number);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One letter a revision: healthy, applied, failed, or a rollback to the first.
    fn record_after(runs: &str) -> Record {
        let mut record = Record::default();
        for (run, number) in runs.chars().zip(1..) {
            let origin = Origin { rollback_to: (run == 'r').then_some(1), ..Origin::default() };
            record.begin(Revision { number, origin, outcome: RevisionOutcome::Failed, ..Revision::default() });
            record.trim_history(None);
            match run {
                'f' => {}
                'a' => record.complete(RevisionOutcome::Applied),
                _ => record.complete(RevisionOutcome::Healthy),
            }
        }
        record
    }

    #[test]
    fn the_ways_back() {
        for (runs, previous, last_healthy) in [
            ("f", None, None),
            ("h", None, Some(1)),
            ("hh", Some(1), Some(2)),
            ("hff", Some(1), Some(1)),
            ("hfh", Some(1), Some(3)),
            ("haf", Some(2), Some(1)),
            ("aaf", Some(2), Some(2)),
            ("hhhr", Some(1), Some(4)),
            ("hhrh", Some(3), Some(4)),
        ] {
            let record = record_after(runs);
            assert_eq!(
                (record.previous(), record.last_healthy().map(|revision| revision.number)),
                (previous, last_healthy),
                "{runs}"
            );
        }
    }

    #[test]
    fn the_history_is_bounded_but_keeps_the_way_back() {
        for (runs, kept) in [
            ("hhhhhhhhhhhh", [3, 4, 5, 6, 7, 8, 9, 10, 11, 12]),
            ("hhffffffffffff", [2, 6, 7, 8, 9, 10, 11, 12, 13, 14]),
            ("haffffffffffff", [1, 2, 7, 8, 9, 10, 11, 12, 13, 14]),
        ] {
            assert_eq!(record_after(runs).kept().map(|revision| revision.number).collect::<Vec<_>>(), kept, "{runs}");
        }
        let record = record_after("hhhhhhhhhhr");
        assert_eq!(record.with_manifests_of(1).map(|revision| revision.number), Some(11));
    }
}
