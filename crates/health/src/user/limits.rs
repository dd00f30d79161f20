//! Runs users' code within a budget of steps and time.
//!
//! Each run has a thread of its own. So its stack does not depend on the caller's, a panic in an interpreter ends only
//! that run, and the budget can be the thread's, for every callback of an interpreter to [`spend`] from.

use std::cell::Cell;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use rustix::time::{ClockId, clock_gettime};

/// Enough for the deepest nesting that either interpreter allows, in a debug build. Only what is used takes memory.
const STACK_BYTES: usize = 32 << 20;
const STEPS_BETWEEN_LOOKS_AT_CLOCK: usize = 100;
/// How long past its time the caller waits for a run that gets no processor, or is stuck in an interpreter.
const GRACE: Duration = Duration::from_secs(9);

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// A step is an instruction of Lua, a comparison of a pattern, or a byte that a function copies.
    pub steps: usize,
    /// The time on a processor, so that a busy machine fails no honest rule.
    pub time: Duration,
}

impl Limits {
    pub const TO_RUN: Self = Self { steps: 20_000_000, time: Duration::from_secs(1) };
    pub const TO_COMPILE: Self = Self { steps: usize::MAX, time: Duration::from_secs(10) };
}

/// Why a run was stopped.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stop {
    Steps(usize),
    Time(Duration),
    Panic,
    NoThread,
}

#[derive(Clone, Copy)]
struct Budget {
    limits: Limits,
    /// The earliest moment at which the time can be used up. This clock is cheaper to read than the thread's.
    deadline: Instant,
    spent: usize,
    next_look_at_clock: usize,
    stop: Option<Stop>,
}

thread_local! {
    static BUDGET: Cell<Option<Budget>> = const { Cell::new(None) };
}

/// Runs `work`, and gives its result unless it has overrun, even if it has caught that error and gone on.
pub(super) fn within<T: Send + 'static>(limits: Limits, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Stop> {
    let (sender, receiver) = mpsc::channel();
    let run = move || {
        let deadline = Instant::now() + limits.time;
        BUDGET.set(Some(Budget { limits, deadline, spent: 0, next_look_at_clock: 0, stop: None }));
        let result = work();
        // The caller may have given up.
        let _ = sender.send(spend(0).map(|()| result));
    };
    thread::Builder::new().name("health rule".into()).stack_size(STACK_BYTES).spawn(run).map_err(|_| Stop::NoThread)?;
    match receiver.recv_timeout(limits.time + GRACE) {
        Ok(outcome) => outcome,
        Err(RecvTimeoutError::Timeout) => Err(Stop::Time(limits.time)),
        Err(RecvTimeoutError::Disconnected) => Err(Stop::Panic),
    }
}

/// Takes steps from the budget of this thread's run. Once it has failed, it always does.
pub(super) fn spend(steps: usize) -> Result<(), Stop> {
    let Some(mut budget) = BUDGET.get() else { return Ok(()) };
    if let Some(stop) = budget.stop {
        return Err(stop);
    }
    budget.spent = budget.spent.saturating_add(steps);
    if budget.spent > budget.limits.steps {
        budget.stop = Some(Stop::Steps(budget.limits.steps));
    } else if budget.spent >= budget.next_look_at_clock {
        budget.next_look_at_clock = budget.spent.saturating_add(STEPS_BETWEEN_LOOKS_AT_CLOCK);
        if Instant::now() > budget.deadline {
            match budget.limits.time.checked_sub(time_on_processor()) {
                Some(left) => budget.deadline = Instant::now() + left,
                None => budget.stop = Some(Stop::Time(budget.limits.time)),
            }
        }
    }
    BUDGET.set(Some(budget));
    budget.stop.map_or(Ok(()), Err)
}

fn time_on_processor() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or(Duration::MAX)
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Steps(steps) => write!(f, "it ran too long, past the limit of {steps} steps"),
            Self::Time(time) => write!(f, "it ran too long, past the time limit of {time:?}"),
            Self::Panic => f.write_str("its interpreter has ended abnormally"),
            Self::NoThread => f.write_str("no thread could be started for it"),
        }
    }
}
