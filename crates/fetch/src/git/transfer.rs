//! Fetches as little as the server allows: one commit, or else its history, or else all branches and tags.
//!
//! Invariant: nothing depends on the wording of git's errors, which differs between versions and servers.

use std::time::Duration;

use super::program::{Failure, Git};

/// How long a server has to show that it is there, after a fetch from it has failed.
const ANSWERS_WITHIN: Duration = Duration::from_secs(15);

/// The depth that git takes to mean the whole history, even of what it has fetched without.
const WHOLE_HISTORY: i32 = i32::MAX;

/// Fetches a branch, a tag or a commit into the ref `kept_as`. `remote` is an address, or the name of a remote.
pub(super) async fn fetch(git: &Git, remote: &str, reference: &str, kept_as: &str) -> Result<(), Failure> {
    let refspec = format!("+{reference}:{kept_as}");
    let shallow = run_fetch(git, remote, Some(1), &[&refspec]).await;
    if !is_error_exit(&shallow) || !is_reachable(git, remote).await {
        return shallow;
    }
    // Not every server can leave the history out.
    let with_history = run_fetch(git, remote, None, &[&refspec]).await;
    if !is_error_exit(&with_history) || !is_commit(reference) {
        return with_history;
    }
    // Not every server gives a commit that no branch or tag names.
    fetch_branches_and_tags(git, remote, kept_as).await?;
    if git.run("update-ref", &[kept_as, reference]).await.is_err() {
        return with_history;
    }
    Ok(())
}

/// Fetches all branches and tags with their history, into refs whose names start with `prefix`.
async fn fetch_branches_and_tags(git: &Git, remote: &str, prefix: &str) -> Result<(), Failure> {
    let branches = format!("+refs/heads/*:{prefix}-heads/*");
    let tags = format!("+refs/tags/*:{prefix}-tags/*");
    let deepened = run_fetch(git, remote, Some(WHOLE_HISTORY), &[&branches, &tags]).await;
    if !is_error_exit(&deepened) {
        return deepened;
    }
    run_fetch(git, remote, None, &[&branches, &tags]).await
}

async fn run_fetch(git: &Git, remote: &str, depth: Option<i32>, refspecs: &[&str]) -> Result<(), Failure> {
    let depth = depth.map(|depth| format!("--depth={depth}"));
    let mut arguments = vec!["--quiet", "--no-tags", "--no-recurse-submodules"];
    arguments.extend(depth.as_deref());
    arguments.extend(["--", remote]);
    arguments.extend(refspecs);
    git.run("fetch", &arguments).await?;
    Ok(())
}

/// Whether the server answers soon. If it does not, each further fetch would only wait as long as the first.
async fn is_reachable(git: &Git, remote: &str) -> bool {
    let listing = tokio::time::timeout(ANSWERS_WITHIN, git.run("ls-remote", &["--heads", "--", remote])).await;
    matches!(listing, Ok(Ok(_)))
}

fn is_error_exit(outcome: &Result<(), Failure>) -> bool {
    matches!(outcome, Err(Failure::Exited { .. }))
}

/// Whether `text` is a commit's full hash.
pub(super) fn is_commit(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
