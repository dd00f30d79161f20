//! Reads what helm printed, where a comment before each document names its template.

use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, Position};

use crate::bounds;
use crate::io::files::relocate;

const HEADER: &str = "---\n# Source: ";

/// What one template or file gave, as helm prints it.
pub(super) fn piece(source: &str, body: &str) -> String {
    format!("{HEADER}{source}\n{body}\n")
}

pub(super) fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let opens_line = |at: &usize| *at == 0 || text[..*at].ends_with('\n');
    let starts: Vec<usize> = text.match_indices(HEADER).map(|(at, _)| at).filter(opens_line).collect();
    (0..starts.len()).map(move |index| &text[starts[index]..starts.get(index + 1).copied().unwrap_or(text.len())])
}

pub(super) fn source_and_body(piece: &str) -> (&str, &str) {
    piece.strip_prefix(HEADER).and_then(|rest| rest.split_once('\n')).unwrap_or_default()
}

pub(super) fn documents(text: &str, chart: &str, dialect: Dialect) -> Result<Vec<Node>, Diagnostic> {
    let mut documents = Vec::new();
    let mut bytes = 0;
    for (source, body) in pieces(text).map(source_and_body) {
        // The path starts with the chart's name, which need not be its directory's.
        let within = source.split_once('/').map_or(source, |(_, within)| within);
        let file = FileName::new(&format!("{}/{within}", chart.trim_end_matches('/')));
        let position = Position::whole_file(file);
        let parsed = yaml::parse(body, file, dialect).map_err(|problem| {
            let line = problem.position.map_or(0, |at| at.line);
            problem.note(format!("on line {line} of a document that this template rendered")).at(position)
        });
        for mut document in parsed? {
            // Giving a tree its position copies all that its aliases stand for.
            bytes += bounds::weight(&document);
            if bytes > bounds::MAX_BYTES {
                return Err(bounds::too_large().at(position));
            }
            // The lines of what a template rendered are not the template's own, so only the file is kept.
            relocate(&mut document, Some(position));
            documents.push(document);
        }
    }
    Ok(documents)
}
