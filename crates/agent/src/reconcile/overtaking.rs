//! Gives up work at one commit once the same work at a later commit has ended.
//!
//! A new commit alone would not do: a render that is merely slow would never end while commits keep coming.

use std::future::pending;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::watch;
use tokio::time::sleep;
use windlass_deploy::EarlierUnits;

use super::Assignment;

/// How long a step has to itself before that of a later commit is begun beside it.
const HEAD_START: Duration = Duration::from_secs(2);

/// The steps before a run, in their order. Each may wait for a render: the later two for those of other units.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Step {
    Render,
    Schedule,
    Plan,
}

/// The unit at the latest commit. Only a value that the receiver has not seen counts.
type Rivals = watch::Receiver<Option<Assignment>>;

/// Does `work`, which is `step`. It returns `None` if a rival has come through that step first, however it has.
pub(super) fn race<T>(step: Step, work: impl Future<Output = T>, rivals: Rivals) -> impl Future<Output = Option<T>> {
    // These futures are large, and would otherwise be copied on the stack.
    let work = Box::pin(work);
    async move {
        tokio::select! {
            biased;
            outcome = work => Some(outcome),
            () = overtaken(step, rivals).boxed_local() => None,
        }
    }
}

async fn overtaken(step: Step, mut rivals: Rivals) {
    sleep(HEAD_START).await;
    let mut rival = None;
    loop {
        tokio::select! {
            () = rehearse(step, rival.take()) => return,
            Ok(()) = rivals.changed() => {}
        }
        rival = rivals.borrow_and_update().clone();
    }
}

/// Takes the rival through the steps up to `last`, and writes nothing. Without a rival, it never ends.
async fn rehearse(last: Step, rival: Option<Assignment>) {
    let Some(Assignment { commit, index }) = rival else { return pending().await };
    let deployer = &commit.deployer;
    let Ok(location) = deployer.locate(index).await else { return pending().await };
    let Ok(rendered) = deployer.render_unit(index, &location, &mut Vec::new()).await else { return };
    if last >= Step::Schedule {
        deployer.schedule_unit(&rendered).await;
    }
    if last >= Step::Plan {
        drop(deployer.plan_unit(&rendered, true, &EarlierUnits::new()).await);
    }
}
