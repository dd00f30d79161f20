//! A release as a state machine. Its Deployments take their steps side by side, and are promoted or withdrawn as one.
//!
//! Invariant: a position is stored before it is written to the cluster, and left only once the cluster is seen to
//! have it. So the run may be killed between any two calls.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use windlass_manifest::ObjectId;

use crate::track::{Awaiting, HandBack};
use crate::{Canary, Hold, Observed, Track};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CanaryPhase {
    /// PreSync hooks run, and what the canary needs is created.
    Opening,
    Stepping,
    /// The canary takes all the traffic.
    Shifting,
    /// The originals are updated.
    Replacing,
    /// Traffic goes back to them.
    Returning,
    /// All that is left is an ordinary apply, which removes the canary.
    Promoted,
    Withdrawing,
    /// The canary has no traffic, and is being removed.
    Clearing,
    Withdrawn,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Withdrawal {
    /// The Deployment whose canary failed; none if it was asked for.
    pub culprit: Option<ObjectId>,
    pub reason: String,
}

/// This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    #[serde(rename = "stage")]
    pub phase: CanaryPhase,
    pub started: Timestamp,
    pub tracks: Vec<Track>,
    pub withdrawal: Option<Withdrawal>,
    /// `promote --full` was asked for.
    pub is_forced: bool,
    /// Since when a process has been watching without a break.
    pub watched_since: Timestamp,
}

/// What one turn of the machine has to tell.
#[derive(Debug, Default)]
pub struct TurnResult {
    /// For each track, what it waits for.
    pub awaiting: Vec<Option<String>>,
    /// Nothing moves until a person decides.
    pub is_held: bool,
    /// Traffic cannot be given back to the stable pods, and waiting has not helped.
    pub stuck: Option<(ObjectId, String)>,
}

type View<'a> = (&'a Canary, &'a Observed);

impl Progress {
    pub fn new(tracks: Vec<Track>, now: Timestamp) -> Self {
        Self {
            phase: CanaryPhase::Opening,
            started: now,
            tracks,
            withdrawal: None,
            is_forced: false,
            watched_since: now,
        }
    }

    /// To be called when a process takes the release up.
    pub fn resume(&mut self, now: Timestamp) {
        self.watched_since = now;
        for track in &mut self.tracks {
            track.waiting_since = None;
            track.background.iter_mut().for_each(|run| run.hasten(now));
        }
    }

    /// Whether it can still be withdrawn with the originals untouched.
    pub fn is_open(&self) -> bool {
        matches!(self.phase, CanaryPhase::Opening | CanaryPhase::Stepping | CanaryPhase::Shifting)
    }

    pub fn is_analysing(&self) -> bool {
        matches!(self.phase, CanaryPhase::Stepping | CanaryPhase::Shifting) && !self.is_forced
    }

    /// Whether the originals may have changed.
    pub fn is_replaced(&self) -> bool {
        matches!(self.phase, CanaryPhase::Replacing | CanaryPhase::Returning | CanaryPhase::Promoted)
    }

    pub fn is_over(&self) -> bool {
        matches!(self.phase, CanaryPhase::Promoted | CanaryPhase::Withdrawn)
    }

    /// Ends a phase whose whole work is one plan.
    pub fn plan_done(&mut self) {
        self.enter(match self.phase {
            CanaryPhase::Opening => CanaryPhase::Stepping,
            CanaryPhase::Replacing => CanaryPhase::Returning,
            CanaryPhase::Clearing => CanaryPhase::Withdrawn,
            _ => return,
        });
    }

    /// Ends the pauses that wait for a person. If there are none, skips the current steps.
    pub fn promote(&mut self) {
        let is_any_held = self.tracks.iter().any(|track| track.hold.is_some());
        for track in self.tracks.iter_mut().filter(|track| track.hold.is_some() || !is_any_held) {
            let is_of_background = track.hold == Some(Hold::Inconclusive)
                && track.background.take_if(|run| run.is_inconclusive()).is_some();
            if is_of_background {
                track.hold = None;
            } else {
                track.next_step();
            }
        }
    }

    pub fn promote_fully(&mut self) {
        self.is_forced = true;
    }

    pub fn withdraw(&mut self, culprit: Option<ObjectId>, reason: String) {
        if self.is_open() {
            self.withdrawal = Some(Withdrawal { culprit, reason });
            self.enter(CanaryPhase::Withdrawing);
        }
    }

    /// Clears the way for another revision. Originals that have changed cannot be spared any more.
    pub fn supersede(&mut self) {
        let reason = "a newer revision superseded it".to_owned();
        if matches!(self.phase, CanaryPhase::Replacing | CanaryPhase::Returning) {
            self.withdrawal = Some(Withdrawal { culprit: None, reason });
            self.enter(CanaryPhase::Returning);
        } else {
            self.withdraw(None, reason);
        }
    }

    fn enter(&mut self, phase: CanaryPhase) {
        self.phase = phase;
        for track in &mut self.tracks {
            (track.hold, track.waiting_since) = (None, None);
            match phase {
                CanaryPhase::Replacing => track.stable_pods = None,
                CanaryPhase::Clearing | CanaryPhase::Promoted => track.pods = 0,
                _ => {}
            }
        }
    }

    /// Takes one turn. `views` has a Canary and what is seen of it for each track. A canary whose pods or router
    /// take longer than `patience` is withdrawn.
    pub fn advance(&mut self, views: &[View], patience: SignedDuration, now: Timestamp) -> TurnResult {
        let is_watched = matches!(self.phase, CanaryPhase::Stepping | CanaryPhase::Shifting);
        for (track, (canary, observed)) in self.tracks.iter_mut().zip(views).filter(|_| is_watched) {
            if self.is_forced {
                (track.analysis, track.background, track.step) = (None, None, track.steps.len());
            }
            if let Some(why) = track.fault(canary, observed) {
                let culprit = Some(track.deployment.clone());
                self.withdraw(culprit, why);
                return TurnResult::default();
            }
        }
        match self.phase {
            CanaryPhase::Stepping if self.is_forced => self.enter(CanaryPhase::Shifting),
            CanaryPhase::Stepping => return self.step(views, patience, now),
            CanaryPhase::Shifting | CanaryPhase::Returning | CanaryPhase::Withdrawing => {
                return self.shift(views, patience, now);
            }
            _ => {}
        }
        TurnResult::default()
    }

    fn step(&mut self, views: &[View], patience: SignedDuration, now: Timestamp) -> TurnResult {
        let (mut result, mut through, mut held) = (TurnResult::default(), 0, 0);
        for (track, (canary, observed)) in self.tracks.iter_mut().zip(views) {
            let moving = track.approach_step(canary, observed, now);
            if track.is_overdue(&moving, patience, now) {
                let (culprit, why) = (Some(track.deployment.clone()), overdue(moving, patience));
                self.withdraw(culprit, why);
                return result;
            }
            let is_settled = moving.is_none() && track.is_scaled(observed);
            let awaiting = if is_settled { track.work(canary, self.watched_since, now) } else { moving };
            held += usize::from(is_settled && track.hold.is_some());
            match (is_settled && awaiting.is_none(), track.is_complete()) {
                (true, true) => through += 1,
                (true, false) => track.next_step(),
                (false, _) => {}
            }
            result.awaiting.push(awaiting);
        }
        result.is_held = held > 0 && held + through == self.tracks.len();
        if through == self.tracks.len() {
            self.enter(CanaryPhase::Shifting);
        }
        result
    }

    /// Moves all traffic to one side, and lets it drain from the other.
    fn shift(&mut self, views: &[View], patience: SignedDuration, now: Timestamp) -> TurnResult {
        let back = HandBack { is_replaced: self.is_replaced(), is_urgent: self.withdrawal.is_some() };
        let mut result = TurnResult::default();
        for (track, (canary, observed)) in self.tracks.iter_mut().zip(views) {
            let moving = match self.phase {
                CanaryPhase::Shifting => track.take_over(canary, observed, now),
                _ => track.hand_back(canary, observed, back, now),
            };
            if track.is_overdue(&moving, patience, now) {
                result.stuck = Some((track.deployment.clone(), overdue(moving.clone(), patience)));
            }
            let inconclusive = track.background.as_ref().filter(|run| run.is_inconclusive());
            if self.phase == CanaryPhase::Shifting && inconclusive.is_some() {
                self.enter(CanaryPhase::Stepping);
                return TurnResult::default();
            }
            let awaiting = moving.or_else(|| track.draining(canary, now));
            result.awaiting.push(if self.phase == CanaryPhase::Shifting {
                awaiting
            } else {
                awaiting.or_else(|| track.unpin(observed))
            });
        }
        if let Some((culprit, why)) = result.stuck.take_if(|_| self.phase == CanaryPhase::Shifting) {
            self.withdraw(Some(culprit), why);
        } else if result.awaiting.iter().all(Option::is_none) {
            self.enter(match self.phase {
                CanaryPhase::Shifting => CanaryPhase::Replacing,
                CanaryPhase::Returning => CanaryPhase::Promoted,
                _ => CanaryPhase::Clearing,
            });
        }
        result
    }
}

fn overdue(awaiting: Awaiting, patience: SignedDuration) -> String {
    format!("not ready after {}: {}", crate::time::show(patience), awaiting.unwrap_or_default())
}
