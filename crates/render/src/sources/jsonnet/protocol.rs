//! What the interpreter and its host say to each other. Between processes, each message is a line of JSON on a pipe.
//!
//! The interpreter only computes. The host reads and decrypts the files, and runs helm and kustomize.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use windlass_manifest::{Diagnostic, FileName, Node, Position, Severity};

/// The program to evaluate.
#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    pub entry: Code,
    pub external: BTreeMap<String, Argument>,
    pub top_level: BTreeMap<String, Argument>,
    /// Tanka's `spec.json`.
    pub environment: Option<Node>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Argument {
    Text(String),
    Code(Code),
}

/// A file of jsonnet.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Code {
    /// The host's number for the file, which is the same by whichever path it is reached.
    pub id: usize,
    /// What messages call the file.
    pub name: String,
    /// The value of `std.thisFile`.
    pub path: String,
    /// It is empty if the file has been sent before.
    pub text: String,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Import {
    /// The number of the importing file.
    pub from: Option<usize>,
    pub path: String,
    pub form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Form {
    Code,
    Text,
    Bytes,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    Import(Import),
    HelmTemplate { release: String, chart: String, options: Node },
    KustomizeBuild { path: String, options: Node },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Answer {
    Code(Code),
    Text(String),
    Bytes(Vec<u8>),
    Objects(Node),
}

/// The interpreter's way to its host.
pub(super) type Ask<'a> = &'a mut dyn FnMut(Question) -> Result<Answer, Diagnostic>;

/// What the interpreter's process writes.
#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    Question(Question),
    Finished { value: Node, traces: Vec<Problem> },
    Failed(Problem),
}

/// A diagnostic on its way between the processes.
#[derive(Serialize, Deserialize)]
pub(super) struct Problem {
    is_error: bool,
    message: String,
    position: Option<(String, u32)>,
    notes: Vec<String>,
    hint: Option<String>,
}

impl From<Diagnostic> for Problem {
    fn from(Diagnostic { severity, message, position, notes, hint, .. }: Diagnostic) -> Self {
        let position = position.map(|at| (at.file.to_string(), at.line));
        Self { is_error: severity == Severity::Error, message, position, notes, hint }
    }
}

impl From<Problem> for Diagnostic {
    fn from(Problem { is_error, message, position, notes, hint }: Problem) -> Self {
        let position = position.map(|(file, line)| Position { file: FileName::new(&file), line });
        Self { position, notes, hint, ..if is_error { Self::error(message) } else { Self::warning(message) } }
    }
}

pub(super) fn to_line(message: &impl Serialize) -> Vec<u8> {
    // Every key of a message is a string, so this cannot fail.
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}

pub(super) fn misunderstood() -> Diagnostic {
    Diagnostic::error("cannot evaluate jsonnet: the interpreter's process and this one do not understand each other")
        .hint("if the program has been replaced while it ran, start it again")
}
