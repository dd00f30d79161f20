//! What a history shows of a commit, beside its id.

use super::program::Git;

/// The characters that are kept of an author's name and of a subject.
const LONGEST: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub author: String,
    /// The first line of the commit's message.
    pub subject: String,
}

impl Description {
    pub(super) async fn read(git: Git, commit: &str) -> Option<Self> {
        let arguments = ["-1", "--no-show-signature", "--encoding=UTF-8", "--format=%s%n%an", commit, "--"];
        let text = git.run("log", &arguments).await.ok()?;
        // The output is trimmed, and a commit may have no message.
        let (subject, author) = text.split_once('\n').unwrap_or(("", &text));
        let cut = |text: &str| text.chars().take(LONGEST).collect();
        Some(Self { author: cut(author), subject: cut(subject) })
    }
}
