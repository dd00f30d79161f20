//! Compares what the program prints with a golden file. Fields and events may be added, and none may be removed.
//!
//! A golden is a list of sections. Each has a title after `# `, and then one JSON value a line.

use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};

use super::normalise::normalised;
use crate::fixtures::{items, text};
use crate::support::{Outcome, TestApp};

/// The fields that hold sentences about pods and processes, or random names. Only their type is pinned.
const FREE_TEXT: [&str; 6] = ["holder", "suffix", "lockedBy", "evidence", "writer", "windlass.dev/hook-run"];

struct Section {
    title: String,
    lines: Vec<Value>,
}

/// What one test has seen so far. [`Transcript::matches`] compares it with its golden.
pub struct Transcript<'a> {
    app: &'a TestApp,
    sections: Vec<Section>,
}

impl<'a> Transcript<'a> {
    pub fn of(app: &'a TestApp) -> Self {
        Self { app, sections: Vec::new() }
    }

    /// Runs `windlass` with these words and `-o json`, requires the exit code, and pins standard output.
    #[track_caller]
    pub fn run(&mut self, line: &str, code: i32) {
        let outcome = self.app.windlass(line).args("-o json").run().exits(code);
        self.pin_output(line, &outcome);
    }

    #[track_caller]
    pub fn pin_output(&mut self, title: &str, outcome: &Outcome) {
        let mut lines = outcome.json_lines();
        // Whether a run has to wait for an object, and how often it says so, is a matter of timing.
        lines.retain(|line| line["event"] != "waiting");
        self.pin_lines(&format!("{title}: exit code {}", outcome.code.unwrap()), &lines);
    }

    pub fn pin(&mut self, title: &str, value: Value) {
        self.pin_lines(title, &[value]);
    }

    fn pin_lines(&mut self, title: &str, lines: &[Value]) {
        let mut lines: Vec<_> = lines.iter().map(|line| normalised(self.app, line)).collect();
        for line in &mut lines {
            blank_free_text(line);
        }
        self.sections.push(Section { title: title.into(), lines });
    }

    /// Requires all that `goldens/NAME.txt` pins.
    #[track_caller]
    pub fn matches(self, name: &str) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/it/released/goldens/{name}.txt"));
        if env::var_os("WINDLASS_UPDATE_GOLDENS").is_some() {
            fs::write(&path, print(&self.sections)).unwrap();
        }
        let golden = parse(&fs::read_to_string(&path).unwrap());
        let titles = |sections: &[Section]| sections.iter().map(|section| section.title.clone()).collect::<Vec<_>>();
        assert_eq!(titles(&self.sections), titles(&golden), "the sections of {name}.txt");
        let mut problems = String::new();
        for (pinned, seen) in golden.iter().zip(&self.sections) {
            if let Err(problem) = compare_lines(&pinned.lines, &seen.lines) {
                problems += &format!("\n{problem}\nThis was seen:\n{}", print(std::slice::from_ref(seen)));
            }
        }
        assert!(problems.is_empty(), "{name}.txt no longer holds\n{problems}");
    }
}

fn print(sections: &[Section]) -> String {
    let print_one = |section: &Section| {
        let lines: String = section.lines.iter().map(|line| format!("{line}\n")).collect();
        format!("# {}\n{lines}", section.title)
    };
    sections.iter().map(print_one).collect::<Vec<_>>().join("\n")
}

fn parse(golden: &str) -> Vec<Section> {
    let mut sections = Vec::new();
    for line in golden.lines() {
        if let Some(title) = line.strip_prefix("# ") {
            sections.push(Section { title: title.into(), lines: Vec::new() });
        } else if !line.is_empty() {
            sections.last_mut().unwrap().lines.push(serde_json::from_str(line).unwrap());
        }
    }
    sections
}

fn blank_free_text(value: &mut Value) {
    if let Value::Array(items) = value {
        for item in items {
            blank_free_text(item);
        }
    } else if let Value::Object(fields) = value {
        let is_diagnostic = fields.contains_key("severity");
        let is_waiting = fields.get("event").is_some_and(|event| event == "waiting");
        for (key, field) in fields {
            let is_free = FREE_TEXT.contains(&key.as_str())
                || (is_diagnostic && key == "notes")
                || (is_waiting && key == "reason");
            if !is_free {
                blank_free_text(field);
            } else if field.is_string() {
                *field = "<text>".into();
            } else if items(field).next().is_some() && items(field).all(Value::is_string) {
                *field = "<sentences>".into();
            }
        }
    }
}

/// Requires the pinned lines in their order. The first stays first and the last stays last, with any others between.
fn compare_lines(pinned: &[Value], seen: &[Value]) -> Result<(), String> {
    let mut next = 0;
    for (index, line) in pinned.iter().enumerate() {
        let mut candidates = next..seen.len();
        if index == 0 {
            candidates.end = candidates.end.min(1);
        }
        if index == pinned.len() - 1 {
            candidates.start = candidates.start.max(seen.len().saturating_sub(1));
        }
        if let Some(found) = candidates.clone().find(|at| compare(line, &seen[*at], "").is_ok()) {
            next = found + 1;
            continue;
        }
        let nearest = seen[candidates].iter().find(|other| other["event"] == line["event"]);
        let why = nearest.and_then(|other| compare(line, other, "").err());
        let why = why.unwrap_or_else(|| "it is missing, or out of order".into());
        return Err(format!("Line {} ({}) does not hold: {why}", index + 1, text(&line["event"])));
    }
    Ok(())
}

/// Requires each pinned field with its pinned value. A map may have more fields, but a list has no more items.
fn compare(pinned: &Value, seen: &Value, path: &str) -> Result<(), String> {
    match (pinned, seen) {
        (Value::Object(pinned), Value::Object(seen)) => {
            for (key, field) in pinned {
                let path = format!("{path}/{key}");
                let other = seen.get(key).ok_or_else(|| format!("{path} is gone"))?;
                compare(field, other, &path)?;
            }
            Ok(())
        }
        (Value::Array(pinned), Value::Array(seen)) if pinned.len() == seen.len() => {
            for (index, (item, other)) in pinned.iter().zip(seen).enumerate() {
                compare(item, other, &format!("{path}/{index}"))?;
            }
            Ok(())
        }
        _ if pinned == seen => Ok(()),
        _ => Err(format!("{path} was {pinned}, and is {seen}")),
    }
}

#[test]
fn a_field_may_be_added_but_not_removed_or_changed() {
    let pinned = json!({"a": null, "list": [{"b": 1}]});
    for (seen, want) in [
        (json!({"a": null, "new": 1, "list": [{"b": 1, "new": 1}]}), None),
        (json!({"list": [{"b": 1}]}), Some("/a is gone")),
        (json!({"a": null, "list": [{"b": "1"}]}), Some(r#"/list/0/b was 1, and is "1""#)),
        (json!({"a": null, "list": []}), Some(r#"/list was [{"b":1}], and is []"#)),
        (json!({"a": null, "list": [{"b": 1}, 2]}), Some(r#"/list was [{"b":1}], and is [{"b":1},2]"#)),
    ] {
        assert_eq!(compare(&pinned, &seen, "").err().as_deref(), want, "{seen}");
    }
}

#[test]
fn an_event_may_be_added_but_not_removed_or_moved() {
    let events = |names: &str| names.split_whitespace().map(|name| json!({"event": name})).collect::<Vec<_>>();
    for (pinned, seen, holds) in [
        ("plan written done finished", "plan new written new done new finished", true),
        ("plan written done finished", "plan written finished", false),
        ("plan written done finished", "plan done written finished", false),
        ("plan done done finished", "plan done finished", false),
        ("plan finished", "new plan finished", false),
        ("plan finished", "plan finished new", false),
        ("error", "error error", false),
        ("error", "", false),
    ] {
        assert_eq!(compare_lines(&events(pinned), &events(seen)).is_ok(), holds, "{pinned} in {seen}");
    }
}
