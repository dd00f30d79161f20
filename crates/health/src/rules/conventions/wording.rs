//! What the words of a status mean, whether they stand in a condition's type, a reason, a phase or a field's name.

/// What a word or a phrase says of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sense {
    /// It has arrived: `Ready`, `Succeeded`.
    Good,
    /// It has not, and no fault is named: `NotReady`, `Unavailable`.
    Lacking,
    /// Its controller is at work: `Pending`, `Provisioning`.
    Busy,
    /// It waits for a person: `Paused`.
    Paused,
    /// Something has gone wrong: `Failed`, `Invalid`.
    Failed,
}

/// The sense of a word that is known.
///
/// A word that often means something else is left out. `Active` is false for whatever idles, `Running` is false for
/// whatever has finished, and a `Warning` does not stop anything.
fn sense_of_word(word: &str) -> Option<Sense> {
    Some(match word {
        "accepted" | "admitted" | "applied" | "attached" | "available" | "bootstrapped" | "bound" | "complete"
        | "completed" | "compliant" | "configured" | "connected" | "created" | "deployed" | "done" | "established"
        | "finished" | "healthy" | "initialized" | "installed" | "launched" | "ok" | "online" | "operational"
        | "pass" | "passed" | "programmed" | "provisioned" | "reachable" | "ready" | "reconciled" | "registered"
        | "resolved" | "satisfied" | "scheduled" | "stable" | "succeeded" | "success" | "successful"
        | "successfully" | "synced" | "synchronized" | "uptodate" | "valid" | "validated" | "verified" => Sense::Good,
        "disconnected" | "incomplete" | "offline" | "recoverable" | "unavailable" | "unready" | "unresolved"
        | "unscheduled" => Sense::Lacking,
        "activating" | "applying" | "attaching" | "awaiting" | "bootstrapping" | "building" | "cloning"
        | "configuring" | "connecting" | "creating" | "deleting" | "deploying" | "downloading" | "draining"
        | "expanding" | "finalising" | "finalizing" | "importing" | "initialising" | "initializing" | "inprogress"
        | "installing" | "issuing" | "launching" | "migrating" | "modifying" | "pausing" | "pending" | "preparing"
        | "processing" | "progressing" | "promoting" | "provisioning" | "queued" | "reconciling" | "recovering"
        | "redeploying" | "resizing" | "restarting" | "restoring" | "resuming" | "retrying" | "rolling" | "scaling"
        | "scheduling" | "starting" | "stopping" | "submitted" | "syncing" | "terminating" | "updating"
        | "upgrading" | "validating" | "verifying" | "waiting" => Sense::Busy,
        "approval" | "halted" | "hibernated" | "paused" | "stopped" | "suspended" => Sense::Paused,
        "aborted" | "backoff" | "broken" | "canceled" | "cancelled" | "cannot" | "crash" | "crashed" | "crashing"
        | "degraded" | "denied" | "err" | "error" | "errored" | "errors" | "exception" | "fail" | "failed"
        | "failing" | "fails" | "failure" | "failures" | "fatal" | "fault" | "faulted" | "forbidden" | "invalid"
        | "misconfigured" | "noncompliant" | "nonrecoverable" | "orphan" | "orphaned" | "refused" | "rejected"
        | "stalled" | "terminal" | "timedout" | "timeout" | "unable" | "unauthorized" | "unhealthy" | "unreachable"
        | "unrecoverable" | "unschedulable" | "unsuccessful" => Sense::Failed,
        _ => return None,
    })
}

/// The terms of several words that count as one.
const TERMS: [&[&str]; 6] = [
    &["up", "to", "date"],
    &["in", "progress"],
    &["timed", "out"],
    &["back", "off"],
    &["non", "compliant"],
    &["non", "recoverable"],
];

const NEGATIONS: [&str; 6] = ["no", "not", "non", "never", "cannot", "without"];

/// The words that may stand between a negation and what it denies.
const FILLERS: [&str; 9] = ["a", "an", "any", "been", "in", "longer", "more", "recent", "yet"];

const NAMES_OF_ONE_FAILURE: [&str; 7] = ["backoff", "err", "error", "exception", "failure", "fault", "timeout"];

/// The words that turn a name away from the object as it is now: to its past, to a wish, or to a side job.
const ASIDES: [&str; 13] = [
    "backup",
    "backups",
    "desired",
    "expected",
    "history",
    "last",
    "next",
    "previous",
    "prior",
    "requested",
    "snapshot",
    "target",
    "test",
];

/// The words by which a reason says that its condition does not apply.
const EXCUSES: [&str; 6] = ["disabled", "idle", "skipped", "unmanaged", "unused", "zero"];

/// The words that excuse a condition when they are negated, as in `NotRequired`.
const NEEDS: [&str; 6] = ["applicable", "enabled", "needed", "requested", "required", "used"];

/// A name or a sentence as words in lower case. `NotReady`, `not-ready` and `NOT_READY` are the same phrase.
pub struct Phrase(Vec<String>);

impl Phrase {
    pub fn new(text: &str) -> Self {
        /// What comes later in a long text is detail, such as a quoted error.
        const MOST_CHARACTERS: usize = 120;
        let characters: Vec<char> = text.chars().take(MOST_CHARACTERS).collect();
        let mut words = Vec::new();
        for run in characters.split(|character| !character.is_alphanumeric()) {
            let mut start = 0;
            for end in 1..=run.len() {
                if end == run.len() || starts_word(run, end) {
                    words.push(run[start..end].iter().collect::<String>().to_lowercase());
                    join_term(&mut words);
                    start = end;
                }
            }
        }
        Self(words)
    }

    pub fn words(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }

    pub fn is(&self, word: &str) -> bool {
        self.0 == [word]
    }

    pub fn has_any(&self, words: &[&str]) -> bool {
        self.0.iter().any(|word| words.contains(&word.as_str()))
    }

    pub fn ends_with_any(&self, words: &[&str]) -> bool {
        self.0.last().is_some_and(|word| words.contains(&word.as_str()))
    }

    /// What the phrase says as a value, such as a phase or a reason. The gravest word decides.
    pub fn sense(&self) -> Option<Sense> {
        let senses: Vec<Sense> = (0..self.0.len()).filter_map(|index| self.sense_at(index)).collect();
        let by_gravity = [Sense::Failed, Sense::Paused, Sense::Lacking, Sense::Busy, Sense::Good];
        by_gravity.into_iter().find(|sense| senses.contains(sense))
    }

    /// What the phrase says as the type of a condition that is true.
    ///
    /// The last word decides, as in `ErrorPagesReady`. Failing that the first one does, as in `FailedToCreate`.
    pub fn sense_as_type(&self) -> Option<Sense> {
        let last = self.0.len().checked_sub(1)?;
        if self.ends_with_any(&["warning", "warnings"]) {
            return None;
        }
        if let Some(sense) = self.sense_at(last) {
            // `UpgradeAvailable` is an offer, and says nothing of what runs.
            let is_offer = self.0[last] == "available" && self.has_any(&["update", "updates", "upgrade", "version"]);
            return if is_offer { None } else { Some(sense) };
        }
        match self.sense_at(0)? {
            // `ResolvedRefs` is about the object, but `ReadyForMaintenance` is about something that may never come.
            Sense::Good if self.0.len() > 2 => None,
            // A word such as `Scaling` or `Rolling` may only name a topic, as in `ScalingActive`.
            Sense::Busy if !self.has_any(&["for", "out", "up", "down"]) => None,
            sense => Some(sense),
        }
    }

    /// Whether this name is about something other than the object's present state.
    pub fn is_aside(&self) -> bool {
        // What was last observed is the best that is known of the present.
        self.has_any(&ASIDES) && !matches!(self.words()[..], ["last", "observed" | "known", _])
    }

    /// Whether this reason says that its condition does not apply.
    pub fn is_excuse(&self) -> bool {
        let excuses = |(index, word): (usize, &String)| {
            EXCUSES.contains(&word.as_str()) || (NEEDS.contains(&word.as_str()) && self.is_negated(index))
        };
        // A failure is no less one for having a cause, as in `FailedZeroReplicas`.
        self.0.iter().enumerate().any(excuses) && self.sense() != Some(Sense::Failed)
    }

    fn sense_at(&self, index: usize) -> Option<Sense> {
        match sense_of_word(self.0.get(index)?)? {
            Sense::Failed if self.denies_failure(index) => Some(Sense::Good),
            Sense::Failed => Some(Sense::Failed),
            Sense::Good if self.is_negated(index) || self.has_any(&["partially"]) => Some(Sense::Lacking),
            _ if self.is_negated(index) => None,
            sense => Some(sense),
        }
    }

    /// Whether a negation belongs to this word for a failure. In `NotFoundError` it only says which error it is.
    fn denies_failure(&self, index: usize) -> bool {
        let mut before = self.0[..index].iter().rev().map(String::as_str);
        // These words lead on to the failure, as in `NotInError` and `NoFatalError`.
        let leads_on =
            |word: &str| FILLERS.contains(&word) || (word != "cannot" && sense_of_word(word) == Some(Sense::Failed));
        if before.find(|word| !leads_on(word)).is_some_and(|word| word != "cannot" && NEGATIONS.contains(&word)) {
            return true;
        }
        // `NoSyncErrors` and `NoPodsFailed` count to zero, while `NoCapacityFailure` names one failure.
        let is_counted = !NAMES_OF_ONE_FAILURE.contains(&self.0[index].as_str());
        is_counted
            && index >= 2
            && ["no", "without"].contains(&self.0[index - 2].as_str())
            && sense_of_word(&self.0[index - 1]).is_none()
    }

    /// Whether a negation stands shortly before the word, as in `NotAllPodsReady`.
    fn is_negated(&self, index: usize) -> bool {
        const REACH: usize = 3;
        self.0[index.saturating_sub(REACH)..index].iter().any(|word| NEGATIONS.contains(&word.as_str()))
    }
}

/// Whether a new word of camel case starts at `index`, which is not 0. `DNSReady` has two words.
fn starts_word(run: &[char], index: usize) -> bool {
    let lower_case_follows = run.get(index + 1).is_some_and(|next| next.is_lowercase());
    run[index].is_uppercase() && (!run[index - 1].is_uppercase() || lower_case_follows)
}

/// Makes one word of the last ones, if they are one of the [`TERMS`].
fn join_term(words: &mut Vec<String>) {
    for term in TERMS {
        if let Some(start) = words.len().checked_sub(term.len())
            && words[start..] == *term
        {
            words.truncate(start);
            words.push(term.concat());
        }
    }
}
