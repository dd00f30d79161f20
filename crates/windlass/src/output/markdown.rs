//! A plan as a comment on a pull request.
//!
//! Whatever came from the manifests or the cluster stands in a code block, where it can be neither markup nor a mention.

use windlass_deploy::{ProjectDocument, ProjectEntry};
use windlass_manifest::{Diagnostic, Severity};
use windlass_plan::{App, PlanDocument};
use windlass_words::{Detail, Line, plan, project};

use super::terminal::printable;

/// How long a comment may get. GitHub takes 65,536 characters a comment.
const ROOM: usize = 60_000;
/// The least room that one app of a project gets.
const LEAST_ROOM: usize = 1_000;
const LONGEST_LINE: usize = 500;
/// A plan of more lines than this starts folded.
const SHOWN_OPEN: usize = 40;

pub fn comment(document: &PlanDocument, detail: Detail) -> String {
    let App { name, namespace } = &document.app;
    let text = format!("### Plan for `{name}` in `{namespace}`\n\n**{}**\n", plan::summary(document));
    let text = text + &problems(&document.warnings);
    let room = ROOM.saturating_sub(text.len());
    text + &steps(name, document, detail, room)
}

/// The comment for a project.
pub fn project_comment(document: &ProjectDocument, detail: Detail) -> String {
    let mut text = format!("### Plan\n\n**{}**\n{}", project::summary(document), problems(&document.problems()));
    let is_notable = |entry: &&ProjectEntry| entry.plan.as_ref().is_none_or(plan::has_lines);
    let notable: Vec<_> = document.plans.iter().filter(is_notable).collect();
    for (index, entry) in notable.iter().enumerate() {
        let left = ROOM.saturating_sub(text.len());
        if left < LEAST_ROOM * 2 {
            return text
                + &format!("\n{} more do not fit in a comment; `windlass plan` shows them.\n", notable.len() - index);
        }
        let stage = if project::has_stages(document) { format!("Stage {}: ", entry.stage) } else { String::new() };
        // The name of a cluster may be any text, and must not end its span of code.
        let name = entry.name().replace(|c: char| "`<>".contains(c) || c.is_control(), "?");
        text += &format!("\n#### {stage}`{name}`\n\n{}\n", project::entry_summary(entry));
        text.extend(project::gate(entry).map(|gate| format!("{gate}\n")));
        let room = (left / (notable.len() - index)).max(LEAST_ROOM);
        text.extend(entry.plan.iter().map(|plan| steps(&name, plan, detail, room)));
    }
    text
}

fn problems(diagnostics: &[Diagnostic]) -> String {
    let line = |it: &Diagnostic| format!("{}: {it}", if it.severity == Severity::Error { "error" } else { "warning" });
    let lines: Vec<_> = diagnostics.iter().map(line).collect();
    if lines.is_empty() { String::new() } else { code_block("text", &lines, ROOM / 10) }
}

fn steps(name: &str, document: &PlanDocument, detail: Detail, room: usize) -> String {
    let lines = plan::lines(document, detail);
    if lines.is_empty() {
        return String::new();
    }
    let show = |lines: &[Line], deepest| {
        let shown = lines.iter().filter(|line| line.depth <= deepest).map(diff_line);
        [plan::title(name, document)].into_iter().chain(shown).collect::<Vec<_>>()
    };
    let mut shown = show(&lines, usize::MAX);
    let mut text = "";
    if shown.iter().map(|line| line.len().min(LONGEST_LINE) + 1).sum::<usize>() > room {
        shown = show(&lines, 1);
        text = "\nThe changed fields do not fit in a comment; `windlass plan` shows them.\n";
    }
    let open = if shown.len() <= SHOWN_OPEN { " open" } else { "" };
    format!("{text}\n<details{open}><summary>Steps</summary>\n{}\n</details>\n", code_block("diff", &shown, room))
}

/// A line in the syntax of a diff. The sign stands first, where it gives the line its colour.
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
