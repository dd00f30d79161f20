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
        Some(Self { author: cut(author), subject: cut(subject) })
    }
}

/// Cuts between words, since no mask would find a secret value that has been cut in two.
fn cut(text: &str) -> String {
    let Some((end, _)) = text.char_indices().nth(LONGEST) else { return text.into() };
    text[..end].trim_end_matches(|sign: char| !sign.is_whitespace()).trim_end().into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_subject_loses_whole_words() {
        let start = "é".repeat(190);
        assert_eq!(super::cut(&format!("{start} hunter2hunter2")), start);
        assert_eq!(super::cut("Rotate it"), "Rotate it");
    }
}
