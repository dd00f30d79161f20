//! Reads the user's files, within a limit.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, Position, Value};

use super::alias::shown;

/// The name of standard input in positions.
pub(crate) const STDIN: &str = "<stdin>";
const MAX_MIB: u64 = 256;
const MAX_BYTES: u64 = MAX_MIB << 20;

/// Reads the text of a UTF-8 file, or of a UTF-16 one with a byte order mark.
pub fn read_text(path: &Path) -> Result<String, Diagnostic> {
    decode(read_bytes(path)?).map_err(|problem| problem.at(whole(path)))
}

/// Reads the first document of a file of settings, in YAML or JSON.
pub(crate) fn read_settings(path: &Path) -> Result<Node, Diagnostic> {
    Ok(yaml::parse(&read_text(path)?, name(path), Dialect::Settings)?.into_iter().next().unwrap_or_default())
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, Diagnostic> {
    let file = File::open(path).map_err(|why| unreadable(path, why))?;
    let size = file.metadata().map_err(|why| unreadable(path, why))?.len();
    read_all(file, size).map_err(|why| unreadable(path, why))
}

pub(crate) fn read_stdin() -> Result<String, Diagnostic> {
    let text = match read_all(io::stdin().lock(), 0) {
        Ok(bytes) => decode(bytes),
        Err(why) => Err(Diagnostic::error(format!("cannot read standard input: {why}")).caused_by(why)),
    };
    text.map_err(|problem| problem.at(Position::whole_file(FileName::new(STDIN))))
}

/// Reads to the end, unless that is beyond the limit. `size` is what the file system says, which is 0 for a pipe.
pub(crate) fn read_all(reader: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if size <= MAX_BYTES {
        bytes.reserve_exact(size as usize + 1);
        reader.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than the limit of {MAX_MIB} MiB")));
    }
    Ok(bytes)
}

/// Turns the bytes of a file into text, as [`read_text`] does.
pub fn decode(bytes: Vec<u8>) -> Result<String, Diagnostic> {
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(Cow::into_owned(text)),
        (text, encoding, true) => {
            let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().split('\n').count();
            let message = format!("line {line} is not valid {}", encoding.name());
            Err(Diagnostic::error(message).hint("save the file in the UTF-8 encoding"))
        }
    }
}

/// Returns the name under which positions in `path` are reported.
pub fn name(path: &Path) -> FileName {
    FileName::new(&shown(path))
}

/// Returns the position that stands for the whole file.
pub fn whole(path: &Path) -> Position {
    Position::whole_file(name(path))
}

/// Gives a whole tree one position, for text whose lines are not those of any file.
pub fn relocate(node: &mut Node, position: Option<Position>) {
    node.position = position;
    match &mut node.value {
        Value::List(items) => {
            for item in items.make_mut() {
                relocate(item, position);
            }
        }
        Value::Map(map) => {
            for (_, value) in map.iter_mut() {
                relocate(value, position);
            }
        }
        _ => {}
    }
}

pub(crate) fn unreadable(path: &Path, why: io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot read {}: {why}", shown(path))).caused_by(why)
}

/// Whether a path has one of these extensions, in any letter case.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|wanted| found.eq_ignore_ascii_case(wanted)))
}
