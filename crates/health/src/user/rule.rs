//! One rule of a user. This is a stored format: see `docs/internals/record.md` before changing it.

use std::cmp::Reverse;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;
use windlass_manifest::{Diagnostic, FileName, Object, Position, Text};

use super::limits::{self, Limits};
use super::{cel, lua};
use crate::fields;
use crate::health::{Basis, Health, Status};
use crate::rules::{AWAITING_CONTROLLER, is_being_deleted};

const WILDCARDS: [char; 2] = ['*', '?'];

/// Names a kind as rules do: `GROUP/KIND`, and `/KIND` in the core group.
pub fn kind_key(group: &str, kind: &str) -> String {
    format!("{group}/{kind}")
}

/// Whether the core group has this kind, so that a rule for it needs no group.
pub fn is_core_kind(kind: &str) -> bool {
    matches!(
        kind,
        "ConfigMap"
            | "Endpoints"
            | "Event"
            | "LimitRange"
            | "Namespace"
            | "Node"
            | "PersistentVolume"
            | "PersistentVolumeClaim"
            | "Pod"
            | "PodTemplate"
            | "ReplicationController"
            | "ResourceQuota"
            | "Secret"
            | "Service"
            | "ServiceAccount"
    )
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    /// The [`kind_key`]s that the rule is for. In them `*` stands for any text, and `?` for any character.
    pub(super) kinds: Vec<String>,
    pub(super) check: Check,
    #[serde(skip)]
    state: Arc<State>,
}

/// What the clones of a rule share.
#[derive(Default)]
struct State {
    program: OnceLock<Result<Arc<Program>, Fault>>,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Cel(Expressions),
    Lua(Code),
    /// The kind is judged as if no user's rule covered it.
    Disabled,
}

/// One entry of Flux's `healthCheckExprs`.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Expressions {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_progress: Option<Code>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed: Option<Code>,
    pub current: Code,
}

/// A script or an expression, and where it was written. Equality ignores the place.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Code {
    pub text: Text,
    pub file: Text,
    /// The line of the file on which the text starts.
    pub line: u32,
    /// The lines of the text are not those of the file, as in a quoted or folded string.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_folded: bool,
}

/// Why code does not compile, or gave no verdict.
#[derive(Clone)]
pub(super) struct Fault {
    pub message: String,
    pub file: Text,
    pub line: u32,
}

enum Program {
    Cel(cel::Program),
    Lua(lua::Program),
}

impl Rule {
    /// Compiles a rule for the kinds that `pattern` matches, which is written like a [`kind_key`].
    pub fn new(pattern: String, check: Check) -> Result<Self, Diagnostic> {
        let rule = Self { kinds: vec![pattern], check, state: Arc::default() };
        let Some(code) = rule.check.main_code() else { return Ok(rule) };
        if let Err(fault) = rule.program(code) {
            let position = Position { file: FileName::new(&fault.file), line: fault.line };
            let message = format!("this health rule is broken: {}", fault.message.trim());
            return Err(Diagnostic::error(message).at(position).hint("mend it, and try it with `windlass health`"));
        }
        Ok(rule)
    }

    pub(super) fn for_kinds(&self, kinds: Vec<String>) -> Self {
        Self { kinds, ..self.clone() }
    }

    pub(super) fn matches(&self, key: &str) -> bool {
        self.kinds.iter().any(|pattern| WildMatch::new(pattern).matches(key))
    }

    /// A lower rank wins. A pattern is the more specific, the more of it is spelt out.
    pub(super) fn rank(&self) -> (bool, Reverse<usize>) {
        let pattern = self.kinds.concat();
        (pattern.contains(WILDCARDS), Reverse(pattern.replace(WILDCARDS, "").len()))
    }

    /// The rule's verdict. It is `None` if a script has declined to give one.
    pub(super) fn judge(&self, live: &Object) -> Option<Health> {
        let code = self.check.main_code()?;
        let verdict = match self.run(code, live) {
            Ok(verdict) => verdict?,
            Err(Fault { message, file, line }) => {
                let health = Status::Unknown.because(format!("the rule failed at {file}:{line}: {message}"));
                return Some(Health { basis: Basis::FailedRule, ..health });
            }
        };
        Some(Health { basis: Basis::UserRule, ..verdict })
    }

    fn run(&self, code: &Code, live: &Object) -> Result<Option<Health>, Fault> {
        let program = self.program(code)?;
        let live = live.clone();
        limits::within(Limits::TO_RUN, move || program.run(&live)).map_err(|stop| code.fault(None, stop))?
    }

    /// Compiles the rule, unless that has been done. One that was read from a record is compiled at its first use.
    fn program(&self, code: &Code) -> Result<Arc<Program>, Fault> {
        let compile = || {
            let check = self.check.clone();
            let script = code.clone();
            let compiled = limits::within(Limits::TO_COMPILE, move || match &check {
                Check::Cel(expressions) => cel::Program::compile(expressions).map(Program::Cel),
                Check::Lua(_) | Check::Disabled => lua::Program::compile(&script).map(Program::Lua),
            });
            compiled.map_err(|stop| code.fault(None, stop))?.map(Arc::new)
        };
        self.state.program.get_or_init(compile).clone()
    }
}

impl Program {
    fn run(&self, live: &Object) -> Result<Option<Health>, Fault> {
        match self {
            Self::Cel(program) => program.run(live).map(Some),
            Self::Lua(program) => match program.run(live) {
                // A script may say why a deletion is stuck, but the object is going whatever else it says.
                Ok(Some(verdict)) if is_being_deleted(live) && tells_of_trouble(&verdict) => Ok(Some(verdict)),
                _ if is_being_deleted(live) => Ok(None),
                outcome => Ok(outcome?.map(|verdict| unless_stale(verdict, live))),
            },
        }
    }
}

fn tells_of_trouble(verdict: &Health) -> bool {
    matches!(verdict.status, Status::Progressing | Status::Degraded) && !verdict.message.is_empty()
}

/// Takes back a script's verdict on an earlier spec, since few scripts compare generations themselves.
///
/// Suspended stands: a controller that is told to pause may never report the generation that told it so.
fn unless_stale(verdict: Health, live: &Object) -> Health {
    let is_final = matches!(verdict.status, Status::Healthy | Status::Degraded);
    if !is_final || !fields::is_known_to_be_stale(live) {
        return verdict;
    }
    if verdict.status == Status::Degraded && !verdict.message.is_empty() {
        return Status::Progressing.because(format!("{AWAITING_CONTROLLER}, which last said: {}", verdict.message));
    }
    Status::Progressing.because(AWAITING_CONTROLLER)
}

impl Check {
    /// All of its code, without where that was written.
    pub fn texts(&self) -> Vec<Option<&str>> {
        let codes = match self {
            Self::Cel(Expressions { in_progress, failed, current }) => {
                vec![in_progress.as_ref(), failed.as_ref(), Some(current)]
            }
            Self::Lua(script) => vec![Some(script)],
            Self::Disabled => Vec::new(),
        };
        codes.into_iter().map(|code| Some(code?.text.as_str())).collect()
    }

    /// The code whose place stands for that of the whole rule.
    pub(super) fn main_code(&self) -> Option<&Code> {
        match self {
            Self::Cel(expressions) => Some(&expressions.current),
            Self::Lua(script) => Some(script),
            Self::Disabled => None,
        }
    }
}

impl Code {
    pub(super) fn position(&self) -> Position {
        Position { file: FileName::new(&self.file), line: self.line }
    }

    /// The `FILE:LINE` of a line of the text, counted from 1, or of its start.
    pub(super) fn place(&self, line: Option<u32>) -> String {
        format!("{}:{}", self.file, self.line_in_file(line))
    }

    /// A fault at a line of the text, counted from 1, or in the text as a whole.
    pub(super) fn fault(&self, line: Option<u32>, message: impl ToString) -> Fault {
        let mut message = message.to_string();
        if self.is_folded
            && let Some(line) = line
            && self.text.trim_end().contains('\n')
        {
            message = format!("in its line {line}: {message}");
        }
        Fault { message, file: self.file.clone(), line: self.line_in_file(line) }
    }

    fn line_in_file(&self, line: Option<u32>) -> u32 {
        let Some(line) = line else { return self.line };
        if self.is_folded {
            return self.line;
        }
        // What is missing at the end is reported on the line after the last.
        let last = self.text.trim_end().lines().count().max(1) as u32;
        self.line.saturating_add(line.clamp(1, last) - 1)
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.kinds == other.kinds && self.check == other.check
    }
}

impl PartialEq for Code {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Hash for Code {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.text.hash(hasher);
    }
}

impl std::fmt::Debug for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("State").finish_non_exhaustive()
    }
}
