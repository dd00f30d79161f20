//! Reads what helm printed, where a comment before each document names its template.

use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, Position};

use crate::io::files::relocate;

const HEADER: &str = "---\n# Source: ";

pub(super) fn documents(text: &str, chart: &str, dialect: Dialect) -> Result<Vec<Node>, Diagnostic> {
    let opens_line = |at: &usize| *at == 0 || text[..*at].ends_with('\n');
    let starts: Vec<usize> = text.match_indices(HEADER).map(|(at, _)| at).filter(opens_line).collect();
    let mut documents = Vec::new();
    for (start, end) in starts.iter().zip(starts.iter().skip(1).chain([&text.len()])) {
        let (source, body) = text[start + HEADER.len()..*end].split_once('\n').unwrap_or_default();
        // The path starts with the chart's name, which need not be its directory's.
        let within = source.split_once('/').map_or(source, |(_, within)| within);
        let file = FileName::new(&format!("{}/{within}", chart.trim_end_matches('/')));
        let position = Position::whole_file(file);
        let parsed = yaml::parse(body, file, dialect).map_err(|problem| {
            let line = problem.position.map_or(0, |at| at.line);
            problem.note(format!("on line {line} of a document that this template rendered")).at(position)
        });
        for mut document in parsed? {
            // The lines of what a template rendered are not the template's own, so only the file is kept.
            relocate(&mut document, Some(position));
            documents.push(document);
        }
    }
    Ok(documents)
}
