//! Reads the fields that give a state in a word or a flag, such as `phase`, `health.status`, `ready` and `error`.

use windlass_manifest::Node;

use super::conditions::{ConditionSet, truth_of};
use super::finding;
use super::wording::{Phrase, Sense};
use crate::health::Health;
use crate::health::Status::{Degraded, Progressing, Suspended};

/// The last words of the names of fields that hold a state.
const STATE_NAMES: [&str; 4] = ["phase", "state", "status", "health"];

/// The last words of the names of other maps and lists in which a state is looked for.
const HOLDER_NAMES: [&str; 4] = ["statuses", "result", "operation", "scale"];

/// The words that may begin a name which is about the object as a whole, as in `currentState`.
const WHOLE: [&str; 7] = ["is", "current", "overall", "printable", "display", "lifecycle", "health"];

/// The fields in which a controller explains a state beside them.
const EXPLANATIONS: [&str; 6] = ["message", "errorMessage", "failureMessage", "phaseReason", "reason", "description"];

/// One field of a status that has something to say.
struct Reading {
    /// The field and its value, as in `status.phase is Failed`.
    fact: String,
    explanation: String,
    sense: Sense,
    /// The field is about the object as a whole, and not about a part of it or an error that may be past.
    is_about_whole: bool,
}

impl Reading {
    fn says_all_is_well(&self) -> bool {
        self.is_about_whole && self.sense == Sense::Good
    }
}

/// Whether a state of the object says in so many words that it works. `Running` and `Created` say less.
pub fn says_it_works(status: &Node) -> bool {
    status.entries_at(&[]).any(|(key, value)| {
        let name = Phrase::new(key);
        let state = Phrase::new(value.as_str().unwrap_or_default());
        let is_own_state = name.ends_with_any(&STATE_NAMES) && !is_beside_the_point(&name);
        is_own_state && matches!(state.words()[..], ["ready" | "healthy" | "operational"])
    })
}

/// All that the fields of `status` say against the object, beside these conditions.
pub fn findings(status: &Node, conditions: &ConditionSet) -> Vec<Health> {
    let mut status = status.clone();
    // An operator that has moved from the flag to the condition leaves the flag false for good.
    if conditions.says_ready() && status.get("ready").and_then(truth_of) == Some(false) {
        status.remove_at(&["ready"]);
    }
    let mut readings = read_all(&status);
    // Where the object as a whole is said to be well, a part may lag and an old error may linger.
    if conditions.has_good_summary() || readings.iter().any(Reading::says_all_is_well) {
        readings.retain(|reading| reading.is_about_whole);
    }
    readings.sort_by_key(|reading| !reading.is_about_whole);

    let mut findings = Vec::new();
    for reading in readings {
        let status = match reading.sense {
            Sense::Failed => Degraded,
            Sense::Lacking | Sense::Busy => Progressing,
            Sense::Paused if reading.is_about_whole => Suspended,
            Sense::Paused | Sense::Good => continue,
        };
        findings.push(finding(status, reading.fact, &[&reading.explanation]));
    }
    findings
}

/// What the fields of `status` say of the object as a whole.
pub fn senses_of_whole(status: &Node) -> Vec<Sense> {
    read_all(status).into_iter().filter(|reading| reading.is_about_whole).map(|reading| reading.sense).collect()
}

/// How many are ready, if the status gives that as a share such as `ready: 2/3`.
pub fn ready_in_share(status: &Node) -> Option<u64> {
    let share = status.str_at(&["ready"]).or(status.str_at(&["replicas"]))?;
    share.split_once('/')?.0.trim().parse().ok()
}

/// Reads the fields of `status` and of the maps and lists in it whose names promise a state, and the states of other maps.
fn read_all(status: &Node) -> Vec<Reading> {
    let mut readings = read_fields(status, "status", true);
    for (key, holder) in status.entries_at(&[]) {
        let name = Phrase::new(key);
        if is_beside_the_point(&name) {
            continue;
        }
        if !name.ends_with_any(&STATE_NAMES) && !name.ends_with_any(&HOLDER_NAMES) {
            readings.extend(read_state_of_part(holder, &format!("status.{key}")));
            continue;
        }
        let is_whole = name.ends_with_any(&STATE_NAMES) && is_about_whole(&name);
        readings.extend(read_fields(holder, &format!("status.{key}"), is_whole));
        for (index, part) in holder.items_at(&[]).iter().enumerate() {
            readings.extend(read_fields(part, &format!("status.{key}[{index}]"), false));
        }
        if name.ends_with_any(&["statuses"]) {
            for (part_name, part) in holder.entries_at(&[]) {
                readings.extend(read_fields(part, &format!("status.{key}.{part_name}"), false));
            }
        }
    }
    readings
}

/// Reads a map of any name, such as `cluster`. Its flags and errors may mean anything, so only its state counts.
fn read_state_of_part(part: &Node, path: &str) -> Vec<Reading> {
    let mut readings = Vec::new();
    for key in STATE_NAMES {
        if let Some(state) = part.str_at(&[key])
            && let Some(sense) = sense_of_state(state, false)
        {
            let fact = format!("{path}.{key} is {state}");
            readings.push(Reading { fact, explanation: explanation_in(part).into(), sense, is_about_whole: false });
        }
    }
    readings
}

fn explanation_in(holder: &Node) -> &str {
    let mut explanations = EXPLANATIONS.into_iter().filter_map(|field| holder.str_at(&[field]));
    explanations.find(|text| !text.is_empty()).unwrap_or_default()
}

/// Reads the fields of `holder`, which stands at `path`.
fn read_fields(holder: &Node, path: &str, holder_is_about_whole: bool) -> Vec<Reading> {
    let explanation = explanation_in(holder);
    let mut readings = Vec::new();
    for (key, value) in holder.entries_at(&[]) {
        let name = Phrase::new(key);
        if is_beside_the_point(&name) {
            continue;
        }
        let is_about_whole = holder_is_about_whole && is_about_whole(&name);
        if let Some(error) = error_in(&name, value) {
            let fact = format!("{path}.{key} is set");
            readings.push(Reading { fact, explanation: error.into(), sense: Sense::Failed, is_about_whole: false });
        } else if let Some(sense) = sense_of_field(&name, value, holder, is_about_whole) {
            let text = value.as_str().map_or_else(|| value.to_json(), String::from);
            let fact = format!("{path}.{key} is {text}");
            readings.push(Reading { fact, explanation: explanation.into(), sense, is_about_whole });
        }
    }
    readings
}

fn is_about_whole(name: &Phrase) -> bool {
    match name.words()[..] {
        [_] | ["ready", "to", "use"] => true,
        [first, _] => WHOLE.contains(&first),
        _ => false,
    }
}

/// The last operation is no aside, since it is what the controller has done about the spec.
fn is_beside_the_point(name: &Phrase) -> bool {
    name.is_aside() && !name.words().starts_with(&["last", "operation"])
}

fn sense_of_field(name: &Phrase, value: &Node, holder: &Node, is_about_whole: bool) -> Option<Sense> {
    if name.ends_with_any(&STATE_NAMES) {
        return match value.as_str() {
            Some(text) => sense_of_state(text, is_about_whole),
            None if value.as_i64().is_some() => sense_of_code(holder),
            None => None,
        };
    }
    if name.ends_with_any(&["ready", "replicas"])
        && let Some(sense) = value.as_str().and_then(sense_of_share)
    {
        return Some(sense);
    }
    let sense_if_true = match name.words()[..] {
        [_] | ["is", _] | [.., "ready"] | ["ready", "to", "use"] => name.sense()?,
        _ => return None,
    };
    match (truth_of(value), sense_if_true) {
        (Some(true), sense) => Some(sense),
        (Some(false), Sense::Good) => Some(Sense::Lacking),
        // A flag may be spelt out, as in `compliant: NonCompliant`.
        (None, Sense::Good) => Phrase::new(value.as_str()?).sense().filter(|sense| *sense != Sense::Good),
        _ => None,
    }
}

fn sense_of_state(text: &str, is_about_whole: bool) -> Option<Sense> {
    let state = Phrase::new(text);
    match state.words()[..] {
        // These words are plain as a whole state, though not in the type or the reason of a condition.
        ["active" | "running" | "green" | "up"] => Some(Sense::Good),
        ["red" | "warning" | "lost" | "expired" | "down" | "dead" | "critical"] => Some(Sense::Failed),
        // After other words `Down` is mostly on purpose, as in `ScaledDown`.
        ["cluster" | "connection" | "instance" | "is" | "link" | "node" | "server" | "service", "down"] => {
            Some(Sense::Failed)
        }
        ["new"] => Some(Sense::Busy),
        ["unknown"] if is_about_whole => Some(Sense::Lacking),
        _ if state.is_excuse() => None,
        _ if is_about_whole && state.sense().is_none() && state.has_any(&["not"]) => Some(Sense::Lacking),
        _ => state.sense(),
    }
}

/// A state that is a number says nothing by itself. But as on a Pod, a `reason` beside it is given for trouble.
fn sense_of_code(holder: &Node) -> Option<Sense> {
    let reason = holder.str_at(&["reason"]).filter(|reason| !reason.is_empty())?;
    Some(Phrase::new(reason).sense().unwrap_or(Sense::Lacking))
}

/// Reads a share of ready ones, such as `2/3`.
fn sense_of_share(text: &str) -> Option<Sense> {
    let (ready, wanted) = text.split_once('/')?;
    let ready: u64 = ready.trim().parse().ok()?;
    let wanted: u64 = wanted.trim().parse().ok()?;
    Some(if ready < wanted { Sense::Lacking } else { Sense::Good })
}

/// The text of the error that a field such as `error`, `errors` or `failureMessage` holds.
fn error_in<'a>(name: &Phrase, value: &'a Node) -> Option<&'a str> {
    let names_error = match name.words()[..] {
        [.., "error" | "errors"] | ["err" | "failure" | "failures" | "problem" | "problems"] => true,
        ["error" | "err" | "failure", detail] => ["message", "msg", "reason", "description"].contains(&detail),
        _ => false,
    };
    if !names_error {
        return None;
    }
    let error = value.items_at(&[]).first().unwrap_or(value);
    let text = error.as_str().or(error.str_at(&["message"]))?;
    let says_none = ["", "0", "false", "none", "nil", "null"].contains(&text.to_lowercase().as_str());
    let denies_it = matches!(Phrase::new(text).words()[..], ["no", "error" | "errors" | "problem" | "problems", ..]);
    if says_none || denies_it { None } else { Some(text) }
}
