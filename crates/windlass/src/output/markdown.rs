//! A plan as a comment on a pull request.
//!
//! Whatever came from the manifests or the cluster stands in a code block, where it can be neither markup nor a mention.

use windlass_plan::PlanDocument;

use super::plan::{self, Line};
use super::terminal::printable;

/// GitHub takes 65,536 characters a comment.
const ROOM: usize = 60_000;
const LONGEST_LINE: usize = 500;
/// A longer plan starts folded.
const SHOWN_OPEN: usize = 40;

pub fn comment(document: &PlanDocument) -> String {
    let mut text = format!(
        "### Plan for `{}` in `{}`\n\n**{}**\n",
        document.app.name,
        document.app.namespace,
        plan::summary(document)
    );
    let warnings: Vec<_> = document.warnings.iter().map(|warning| format!("warning: {warning}")).collect();
    if !warnings.is_empty() {
        text += &code_block("text", &warnings, ROOM / 10);
    }
    let lines = plan::lines(document);
    if lines.is_empty() {
        return text;
    }
    let show = |lines: &[Line], deepest| {
        let shown = lines.iter().filter(|line| line.depth <= deepest).map(diff_line);
        [plan::title(document)].into_iter().chain(shown).collect::<Vec<_>>()
    };
    let room = ROOM.saturating_sub(text.len());
    let mut shown = show(&lines, usize::MAX);
    if shown.iter().map(|line| line.len().min(LONGEST_LINE) + 1).sum::<usize>() > room {
        shown = show(&lines, 1);
        text += "\nThe changed fields do not fit in a comment; `windlass plan` shows them.\n";
    }
    let open = if shown.len() <= SHOWN_OPEN { " open" } else { "" };
    format!("{text}\n<details{open}><summary>Steps</summary>\n{}\n</details>\n", code_block("diff", &shown, room))
}

/// The sign stands first, where it gives the line its colour.
fn diff_line(line: &Line) -> String {
    match line.depth {
        0 => format!("@@ {} @@", line.text),
        depth => {
            format!("{} {}{}", if line.sign == '~' { '!' } else { line.sign }, "    ".repeat(depth - 1), line.text)
        }
    }
}

fn code_block(language: &str, lines: &[String], room: usize) -> String {
    let mut body = String::new();
    for (index, line) in lines.iter().map(printable).enumerate() {
        let end = line.floor_char_boundary(LONGEST_LINE);
        if body.len() + end > room {
            body += &format!("({} more lines)\n", lines.len() - index);
            break;
        }
        body.extend([&line[..end], if end < line.len() { "...\n" } else { "\n" }]);
    }
    let longest_run = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("\n{fence}{language}\n{body}{fence}\n")
}
