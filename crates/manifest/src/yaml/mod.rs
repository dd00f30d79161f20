//! YAML and JSON in, as kubectl or kustomize read them, and YAML out, as kustomize prints it.
//!
//! The reader is one recursive descent from bytes to [`Node`]s, with no tokens or events between.
//! Invariant: an error never quotes the text, which could be secret.

mod block;
mod collect;
mod cursor;
mod flow;
mod input;
mod json_writer;
mod key_order;
mod properties;
mod reader;
mod refold;
mod resolve;
mod scalars;
mod spelling;
mod timestamp;
mod write_string;
mod writer;

pub use crate::spelling::Spelling;
use crate::{Diagnostic, FileName, Node};
pub use json_writer::write_as_json;
pub use spelling::{needs_quotes, non_string, plain_scalar, reads_as_string, text_of};

/// How many maps and lists may lie within each other.
pub const MAX_DEPTH: usize = 200;

/// Whose reading of YAML to follow. They differ in few places:
///
/// | | kubectl | kustomize |
/// |---|---|---|
/// | `yes`, `no`, `on`, `off`, `y`, `n` | booleans | strings |
/// | `2024-01-01` | that string | `2024-01-01T00:00:00Z` |
/// | a key given twice | the last one wins | an error |
/// | a key before a `<<` that also has it | is overridden | wins |
/// | `{key: }` | null | the empty string |
/// | `>` with indented lines | as YAML says | line breaks are added or lost |
/// | a block in a file with no last line break | ends in one | does not |
/// | a key such as `0x10` | `16` | as it is spelt |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Kubectl,
    Kustomize,
    /// A file of settings, such as a kustomization or a chart's values: as `Kubectl`, but a block that ends the
    /// file gains no line break.
    Settings,
    /// Jsonnet's `parseYaml`: as `Settings`, but `yes` and its like are strings, and null documents are kept.
    Jsonnet,
}

/// One node for each document of `text` that is neither empty nor null.
pub fn parse(text: &str, file: FileName, dialect: Dialect) -> Result<Vec<Node>, Diagnostic> {
    let input = input::Input::new(text, file)?;
    reader::Reader::new(&input, file, dialect).documents().map_err(|error| *error)
}

/// Appends one document, byte for byte as `kustomize build` prints it.
pub fn write(node: &Node, out: &mut String) {
    writer::Layout::KUSTOMIZE.document(node, out);
}

/// One document indented by four, lists too, and with no line folded, as Tanka writes YAML.
pub fn write_wide(node: &Node) -> String {
    let mut out = String::new();
    writer::Layout::WIDE.document(node, &mut out);
    out
}

/// The documents with `---` between them.
pub fn write_all<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> String {
    let mut out = String::new();
    for node in nodes {
        if !out.is_empty() {
            out.push_str("---\n");
        }
        write(node, &mut out);
    }
    out
}
