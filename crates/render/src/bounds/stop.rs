//! Lets a caller end one render, or all of them before the process exits.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::sleep;
use std::time::{Duration, Instant};

static ALL_STOP: AtomicBool = AtomicBool::new(false);
static AT_WORK: AtomicUsize = AtomicUsize::new(0);

/// A request from another thread to give a render up. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    /// Makes the render kill its programs, and fail.
    pub fn request(&self) {
        self.0.store(true, SeqCst);
    }

    pub(super) fn is_requested(&self) -> bool {
        self.0.load(SeqCst) || ALL_STOP.load(SeqCst)
    }
}

/// Stops every render for good, and waits until their programs are killed. Call it last, so that no orphan is left.
pub fn stop_all_renders() {
    ALL_STOP.store(true, SeqCst);
    let began = Instant::now();
    while AT_WORK.load(SeqCst) > 0 && began.elapsed() < Duration::from_secs(1) {
        sleep(Duration::from_millis(2));
    }
}

/// Stands for a child process or a directory that [`stop_all_renders`] has to wait for, until it is dropped.
pub(crate) struct AtWork(());

impl AtWork {
    pub fn begin() -> Self {
        AT_WORK.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for AtWork {
    fn drop(&mut self) {
        AT_WORK.fetch_sub(1, SeqCst);
    }
}
