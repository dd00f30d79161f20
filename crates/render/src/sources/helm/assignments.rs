//! The flags that set single values, in Helm's order: `--set-json`, `--set`, `--set-string`, `--set-file`, and last
//! `--set-literal`.
//!
//! `--set` and `--set-string` go to helm as flags, since only there is a number an integer. The others are merged into
//! the values here, which keeps them off helm's command line. helm's flags win over its values, so what the last two
//! override is taken out of those flags.

use std::path::Path;

use windlass_manifest::{Diagnostic, Node, from_json};

use super::values::merged;
use crate::declared::target_path;
use crate::io::files;
use crate::options::HelmOptions;
use crate::reader::Reader;

/// Puts the values of `--set-json`, `--set-file` and `--set-literal` on top of `values`.
pub(super) fn apply(mut values: Node, options: &HelmOptions, reader: &Reader) -> Result<Node, Diagnostic> {
    for text in &options.set_json {
        values = with_json(values, text)?;
    }
    for assignment in options.set_file.iter().flat_map(|text| assignments(text)) {
        let (key, paths) = key_and_value(assignment).ok_or_else(|| malformed("--set-file", "KEY=FILE"))?;
        let value = match paths.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            Some(list) => {
                let paths = target_path::split(list, Some(','));
                paths.iter().map(|path| read(path, reader)).collect::<Result<Vec<_>, _>>()?.into()
            }
            None => read(&target_path::split(paths, None).concat(), reader)?,
        };
        set(&mut values, key, value, "--set-file")?;
    }
    for text in &options.set_literal {
        let (key, value) = text.split_once('=').ok_or_else(|| malformed("--set-literal", "KEY=VALUE"))?;
        set(&mut values, &literal_key(key), value.into(), "--set-literal")?;
    }
    Ok(values)
}

impl HelmOptions {
    /// Takes out of `set` and `set_string` what `set_file` and `set_literal` override.
    pub fn without_overridden(mut self) -> Result<Self, Diagnostic> {
        let of_files = self.file_assignments().map(|(key, _)| key.to_owned());
        let of_literals = self.set_literal.iter().filter_map(|text| Some(literal_key(text.split_once('=')?.0)));
        let stronger: Vec<String> = of_files.chain(of_literals).collect();
        if stronger.is_empty() {
            return Ok(self);
        }
        for flag in [&mut self.set, &mut self.set_string] {
            let mut kept = Vec::new();
            for assignment in flag.iter().flat_map(|text| assignments(text)) {
                let key = key_and_value(assignment).map_or("", |(key, _)| key);
                if stronger.iter().any(|strong| strong == key || is_within(key, strong)) {
                    continue;
                }
                if let Some(part) = stronger.iter().find(|strong| is_within(strong, key)) {
                    let problem = Diagnostic::error(format!("`{key}` is set as a whole, and `{part}` as a part of it"));
                    return Err(problem.hint("set each part by itself, or the whole with --set-json"));
                }
                kept.push(assignment.to_owned());
            }
            *flag = kept;
        }
        Ok(self)
    }

    /// How many of the values are to come from standard input.
    pub(crate) fn reads_of_stdin(&self) -> usize {
        let of_values = self.values.iter().filter(|file| *file == Path::new("-")).count();
        of_values + self.file_assignments().filter(|(_, path)| *path == "-").count()
    }

    fn file_assignments(&self) -> impl Iterator<Item = (&str, &str)> {
        self.set_file.iter().flat_map(|text| assignments(text)).filter_map(key_and_value)
    }
}

fn is_within(key: &str, outer: &str) -> bool {
    key.strip_prefix(outer).is_some_and(|rest| rest.starts_with(['.', '[']))
}

/// In the key of `--set-literal`, a backslash is a character like any other.
fn literal_key(key: &str) -> String {
    key.replace('\\', r"\\")
}

/// `text` is a JSON object to merge, or `KEY=JSON` once or more, with commas between.
fn with_json(mut values: Node, text: &str) -> Result<Node, Diagnostic> {
    let not_json = || malformed("--set-json", "KEY=JSON or a JSON object");
    if text.trim_start().starts_with('{') {
        return Ok(merged([values, from_json(text.as_bytes()).map_err(|_| not_json())?]));
    }
    let mut rest = text;
    while !rest.is_empty() {
        let (key, tail) = key_and_value(rest).ok_or_else(not_json)?;
        let tail = tail.trim_start();
        let (value, tail) = if tail.is_empty() || tail.starts_with(',') {
            (Node::default(), tail)
        } else {
            let mut stream = serde_json::Deserializer::from_str(tail).into_iter::<Node>();
            let value = stream.next().and_then(Result::ok).ok_or_else(not_json)?;
            (value, tail.get(stream.byte_offset()..).unwrap_or_default().trim_start())
        };
        set(&mut values, key, value, "--set-json")?;
        rest = tail.strip_prefix(',').unwrap_or(tail);
    }
    Ok(values)
}

fn read(path: &str, reader: &Reader) -> Result<Node, Diagnostic> {
    match path {
        "" => Ok("".into()),
        "-" => Ok(files::read_stdin()?.into()),
        _ => String::from_utf8(reader.bytes(Path::new(path))?).map(Node::from).map_err(|_| {
            let problem = Diagnostic::error("--set-file takes text, and this file is not valid UTF-8");
            problem.at(files::whole(Path::new(path))).hint("give it in base64, if the chart takes that")
        }),
    }
}

fn set(values: &mut Node, key: &str, value: Node, flag: &str) -> Result<(), Diagnostic> {
    target_path::set(values, key, value).ok_or_else(|| malformed(flag, "a key such as a.b[0].c before the `=`"))
}

/// The argument is not quoted, since any part of it may be secret.
fn malformed(flag: &str, form: &str) -> Diagnostic {
    Diagnostic::error(format!("{flag} takes {form}"))
}

/// The characters that have no backslash before them, each with its place.
fn unescaped(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut is_escaped = false;
    text.char_indices().filter(move |(_, c)| {
        let was_escaped = is_escaped;
        is_escaped = !was_escaped && *c == '\\';
        !was_escaped
    })
}

fn key_and_value(assignment: &str) -> Option<(&str, &str)> {
    let (at, found) = unescaped(assignment).find(|(_, c)| matches!(c, '=' | ','))?;
    (found == '=').then(|| (&assignment[..at], &assignment[at + 1..]))
}

/// Splits `a=1,b={2,3}` at the commas between its assignments.
fn assignments(mut text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    while !text.is_empty() {
        let value = key_and_value(text).map_or(text, |(_, value)| value);
        let place_of = |wanted| unescaped(value).find(|(_, c)| *c == wanted).map(|(at, _)| at);
        let length = if value.starts_with('{') { place_of('}').map(|at| at + 1) } else { place_of(',') };
        let (assignment, rest) = text.split_at(text.len() - value.len() + length.unwrap_or(value.len()));
        found.push(assignment);
        text = rest.strip_prefix(',').unwrap_or(rest);
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assignments_end_at_commas_outside_lists() {
        assert_eq!(assignments(r"a=1,b={2,3},c\,d=x\,é,e={,"), ["a=1", "b={2,3}", r"c\,d=x\,é", "e={,"]);
        assert_eq!(assignments(",a,b=,"), ["", "a", "b="]);
    }
}
