//! Says which units may start. Planning, `apply` and the agent all ask this one scheduler.

mod turn;

use std::collections::BTreeSet;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use turn::Settlings;
pub(crate) use turn::Turn;
use windlass_project::Unit;

/// How far a unit has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The unit has not had its turn, or is having it.
    Pending,
    /// The unit has been having its turn for long. Only the units that the file makes wait for it still do.
    Slow,
    /// The unit's objects are ready, and it is settling. Its dependents may start, but no later stage.
    Settling,
    /// The unit is applied and healthy, so what waits for it may start.
    Complete,
    /// The unit has had its turn, and is not complete.
    Stopped,
}

/// What is held up by a unit that has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureScope {
    /// All later stages, and whatever waits for the unit. This is the rule of `apply`.
    LaterStages,
    /// Only the units that the file makes wait for it. This is the rule of the agent, which never ends: one broken app
    /// must not freeze the others.
    Dependents,
}

/// Whether a unit may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Open,
    /// Something that the unit waits for is still pending.
    Waiting,
    Blocked(Obstacle),
}

/// Why a unit cannot start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Stage(i64),
    Unit(usize),
}

/// The stages of a project's units, and the waits between them. Units are named by their indexes in the project.
#[derive(Clone)]
pub struct Scheduler {
    units: Vec<Waits>,
}

#[derive(Clone)]
struct Waits {
    app: String,
    /// The unit as users know it.
    name: String,
    stage: i64,
    /// The units that the file makes this one wait for. All of them have lower indexes.
    stated: Vec<usize>,
    /// The units that only the manifests make it wait for, such as the one that brings its CRD.
    implied: Vec<usize>,
}

impl Scheduler {
    pub(crate) fn new(units: &[Unit]) -> Self {
        let waits = |unit: &Unit| Waits {
            app: unit.app.clone(),
            name: unit.to_string(),
            stage: unit.stage,
            stated: unit.after.clone(),
            implied: Vec::new(),
        };
        Self { units: units.iter().map(waits).collect() }
    }

    /// All units that the one at `index` waits for, directly or not.
    pub fn ancestors(&self, index: usize) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        let mut pending = vec![index];
        while let Some(next) = pending.pop() {
            for &other in self.units[next].stated.iter().chain(&self.units[next].implied) {
                if found.insert(other) {
                    pending.push(other);
                }
            }
        }
        found
    }

    /// Whether any unit waits for the one at `index`, or is in a later stage.
    pub(crate) fn is_awaited(&self, index: usize) -> bool {
        let stage = self.units[index].stage;
        self.units.iter().any(|it| it.stage > stage || it.stated.contains(&index) || it.implied.contains(&index))
    }

    /// Whether the wait is new, and agrees with the file. Where it does not, the waiter's plan says what is missing.
    pub(crate) fn may_add_wait(&self, waiter: usize, other: usize) -> bool {
        let own = &self.units[waiter];
        let is_known = other == waiter || own.stated.contains(&other) || own.implied.contains(&other);
        !is_known && self.units[other].stage <= own.stage && !self.ancestors(other).contains(&waiter)
    }

    pub(crate) fn add_wait(&mut self, waiter: usize, other: usize) {
        self.units[waiter].implied.push(other);
    }

    /// The gate of each unit, given the progress of each.
    pub fn gates(&self, scope: FailureScope, progress: &[Progress]) -> Vec<Gate> {
        let first_stage_with = |wanted: Progress| {
            self.units.iter().zip(progress).filter(|(_, progress)| **progress == wanted).map(|(it, _)| it.stage).min()
        };
        let pending_stage =
            [Progress::Pending, Progress::Slow, Progress::Settling].into_iter().filter_map(first_stage_with).min();
        let stopped_stage = first_stage_with(Progress::Stopped);

        // A pending unit that is blocked will not have its turn, so for those behind it, it has stopped.
        let mut outlook = progress.to_vec();
        let mut gates = Vec::with_capacity(self.units.len());
        for (index, unit) in self.units.iter().enumerate() {
            let is_earlier = |stage: &i64| scope == FailureScope::LaterStages && *stage < unit.stage;
            let gate = if pending_stage.as_ref().is_some_and(is_earlier) {
                Gate::Waiting
            } else if let Some(stage) = stopped_stage.filter(is_earlier) {
                Gate::Blocked(Obstacle::Stage(stage))
            } else {
                self.gate_behind(unit, &unit.stated, &outlook)
            };
            if matches!(gate, Gate::Blocked(_)) && outlook[index] == Progress::Pending {
                outlook[index] = Progress::Stopped;
            }
            gates.push(gate);
        }

        for (unit, gate) in self.units.iter().zip(&mut gates).filter(|(_, gate)| **gate == Gate::Open) {
            *gate = match scope {
                FailureScope::LaterStages => self.gate_behind(unit, &unit.implied, &outlook),
                _ if unit.implied.iter().any(|other| outlook[*other] == Progress::Pending) => Gate::Waiting,
                FailureScope::Dependents => Gate::Open,
            };
        }
        gates
    }

    fn gate_behind(&self, unit: &Waits, others: &[usize], outlook: &[Progress]) -> Gate {
        let is_passed = |other: &usize| match outlook[*other] {
            Progress::Complete => true,
            Progress::Settling => self.units[*other].stage == unit.stage && self.units[*other].app != unit.app,
            Progress::Pending | Progress::Slow | Progress::Stopped => false,
        };
        if let Some(stopped) = others.iter().find(|other| outlook[**other] == Progress::Stopped) {
            Gate::Blocked(Obstacle::Unit(*stopped))
        } else if others.iter().all(is_passed) {
            Gate::Open
        } else {
            Gate::Waiting
        }
    }

    /// Gives every unit its turn, and returns their results. At most `limit` run at once, beside those that settle.
    ///
    /// `start` gets the unit's turn, its obstacle if it is blocked, and the results so far.
    pub(crate) async fn run_all<'a, T: Send + 'a>(
        &self,
        scope: FailureScope,
        limit: usize,
        progress_of: fn(&T) -> Progress,
        start: impl FnMut(Turn, Option<Obstacle>, &[Option<T>]) -> BoxFuture<'a, T>,
    ) -> Vec<T> {
        self.run_rest(self.units.iter().map(|_| None).collect(), scope, limit, progress_of, start).await
    }

    /// Does the same for the units that have none of `results` yet. What the others wait for holds up nothing.
    pub(crate) async fn run_rest<'a, T: Send + 'a>(
        &self,
        mut results: Vec<Option<T>>,
        scope: FailureScope,
        limit: usize,
        progress_of: fn(&T) -> Progress,
        mut start: impl FnMut(Turn, Option<Obstacle>, &[Option<T>]) -> BoxFuture<'a, T>,
    ) -> Vec<T> {
        let mut progress: Vec<_> =
            results.iter().map(|it| it.as_ref().map_or(Progress::Pending, progress_of)).collect();
        let mut unstarted: Vec<usize> = (0..self.units.len()).filter(|index| results[*index].is_none()).collect();
        let mut running = FuturesUnordered::new();
        let mut settlings = Settlings::default();
        let (sender, mut signals) = mpsc::unbounded_channel();
        loop {
            let gates = self.gates(scope, &progress);
            for index in std::mem::take(&mut unstarted) {
                let obstacle = match (gates[index], settlings.undermined_by(index)) {
                    (Gate::Blocked(obstacle), _) => Some(obstacle),
                    (_, Some(failed)) => Some(Obstacle::Unit(failed)),
                    (Gate::Open, None) if running.len() - settlings.count_without_slot() < limit => None,
                    (Gate::Open | Gate::Waiting, None) => {
                        unstarted.push(index);
                        continue;
                    }
                };
                let turn = Turn { index, halt: settlings.halt_of(index), signals: sender.clone() };
                running.push(start(turn, obstacle, &results).map(move |result| (index, result)));
            }
            tokio::select! {
                biased;
                Some((index, signal)) = signals.recv() => {
                    if results[index].is_none()
                        && progress[index] != Progress::Stopped
                        && let Some(reached) = settlings.on_signal(self, index, signal)
                    {
                        progress[index] = reached;
                    }
                }
                ended = running.next() => {
                    let Some((index, result)) = ended else { break };
                    progress[index] = progress_of(&result);
                    results[index] = Some(result);
                    settlings.on_end(self, index, progress[index]);
                }
            }
        }
        // The waits have no cycle, so every unit has had its turn.
        results.into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::turn::Signal;
    use super::*;

    /// Units 0 to 2 are in stage 1, where 1 depends on 0. Unit 3 is the second stage of 2, and 4 needs a CRD of 3.
    fn scheduler() -> Scheduler {
        let waits = |app: &str, stage, stated: &[usize]| Waits {
            app: app.into(),
            name: app.into(),
            stage,
            stated: stated.into(),
            implied: Vec::new(),
        };
        let units =
            vec![waits("a", 1, &[]), waits("b", 1, &[0]), waits("c", 1, &[]), waits("c", 2, &[2]), waits("d", 2, &[])];
        let mut scheduler = Scheduler { units };
        scheduler.add_wait(4, 3);
        scheduler
    }

    /// `progress` has a letter for each unit: pending, long under way, ready and settling, complete or stopped.
    fn gates(scope: FailureScope, progress: &str) -> String {
        let of_letter = |letter| match letter {
            'p' => Progress::Pending,
            'l' => Progress::Slow,
            'r' => Progress::Settling,
            'c' => Progress::Complete,
            _ => Progress::Stopped,
        };
        let word = |gate| match gate {
            Gate::Open => "open".into(),
            Gate::Waiting => "waits".into(),
            Gate::Blocked(Obstacle::Stage(stage)) => format!("stage{stage}"),
            Gate::Blocked(Obstacle::Unit(index)) => format!("unit{index}"),
        };
        let progress: Vec<_> = progress.chars().map(of_letter).collect();
        scheduler().gates(scope, &progress).into_iter().map(word).collect::<Vec<String>>().join(" ")
    }

    #[test]
    fn a_failure_stops_all_later_stages_of_an_apply_and_only_its_dependents_under_the_agent() {
        for (progress, of_apply, of_agent) in [
            ("ppppp", "open waits open waits waits", "open waits open waits waits"),
            ("ppcpp", "open waits open waits waits", "open waits open open waits"),
            ("cccpp", "open open open open waits", "open open open open waits"),
            ("ccccp", "open open open open open", "open open open open open"),
            ("rprpp", "open open open waits waits", "open open open waits waits"),
            ("rccpp", "open open open waits waits", "open open open open waits"),
            ("cccrp", "open open open open open", "open open open open open"),
            ("sscpp", "open unit0 open stage1 stage1", "open unit0 open open waits"),
            ("ccclp", "open open open open waits", "open open open open open"),
            ("lcccc", "open waits open waits waits", "open waits open open open"),
            ("cccsp", "open open open open unit3", "open open open open open"),
            ("ccspp", "open open open stage1 stage1", "open open open unit2 open"),
        ] {
            assert_eq!(gates(FailureScope::LaterStages, progress), of_apply, "{progress}");
            assert_eq!(gates(FailureScope::Dependents, progress), of_agent, "{progress}");
        }
    }

    #[test]
    fn an_implied_wait_never_contradicts_the_file() {
        let scheduler = scheduler();
        for (waiter, other, is_added, why) in [
            (2, 1, true, "a free unit of the same stage"),
            (0, 1, false, "a cycle with dependsOn"),
            (3, 4, false, "a cycle with an implied wait"),
            (0, 4, false, "a later stage"),
            (1, 0, false, "a wait that the file states"),
            (4, 3, false, "a wait that is known"),
        ] {
            assert_eq!(scheduler.may_add_wait(waiter, other), is_added, "{why}");
        }
    }

    #[tokio::test]
    async fn every_unit_has_one_turn_within_the_limit() {
        let running = &AtomicUsize::new(0);
        let start = |Turn { index, .. }, obstacle: Option<Obstacle>, _: &[Option<_>]| {
            let turn = async move {
                let others = running.fetch_add(1, Ordering::SeqCst);
                assert!(others == 0 || obstacle.is_some());
                tokio::task::yield_now().await;
                running.fetch_sub(1, Ordering::SeqCst);
                (if index == 2 || obstacle.is_some() { Progress::Stopped } else { Progress::Complete }, obstacle)
            };
            turn.boxed()
        };
        let results = scheduler().run_all(FailureScope::LaterStages, 1, |(progress, _)| *progress, start).await;
        let obstacles: Vec<_> = results.into_iter().map(|(_, obstacle)| obstacle).collect();
        assert_eq!(obstacles, [None, None, None, Some(Obstacle::Stage(1)), Some(Obstacle::Stage(1))]);
    }

    #[tokio::test]
    async fn a_unit_that_settles_gives_up_its_slot_and_its_failure_halts_its_dependent() {
        let (has_started, mut starts) = mpsc::unbounded_channel();
        let may_fail = &tokio::sync::Notify::new();
        let has_failed = &tokio::sync::Notify::new();
        let start = |turn: Turn, obstacle: Option<Obstacle>, _: &[Option<_>]| {
            if obstacle.is_none() {
                has_started.send(turn.index).unwrap();
            }
            let work = async move {
                let signal = |signal| turn.signals.send((turn.index, signal)).unwrap();
                match turn.index {
                    0 => {
                        signal(Signal::Settles { frees_dependents: true });
                        may_fail.notified().await;
                        signal(Signal::Fails);
                        tokio::task::yield_now().await;
                        has_failed.notify_one();
                    }
                    1 => {
                        signal(Signal::Settles { frees_dependents: false });
                        has_failed.notified().await;
                    }
                    _ => may_fail.notify_one(),
                }
                turn.halt.reason()
            };
            work.boxed()
        };
        let halted = scheduler().run_all(FailureScope::LaterStages, 1, |_| Progress::Stopped, start).await;
        assert_eq!(halted, [None, Some("a, which it waits for, has failed".into()), None, None, None]);
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| starts.try_recv().ok())), [0, 1, 2]);
    }
}
