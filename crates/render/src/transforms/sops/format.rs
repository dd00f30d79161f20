//! Tells an encrypted file and its format by its contents, since names such as `db.env.enc` say little.

use std::path::Path;

use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{FileName, Node, from_json};

use super::{MARK, is_opaque};
use crate::io::files;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Format {
    Yaml,
    Json,
    Dotenv,
    Ini,
    Binary,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Yaml => "yaml",
            Self::Json => "json",
            Self::Dotenv => "dotenv",
            Self::Ini => "ini",
            Self::Binary => "binary",
        }
    }
}

/// What one run of sops has written, or plain documents between such.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Part {
    pub(super) text: String,
    pub(super) format: Option<Format>,
}

/// Nothing if no part of the text is encrypted.
pub(super) fn split(text: &str, file_name: &str) -> Option<Vec<Part>> {
    if !text.contains(MARK) {
        return None;
    }
    // sops writes no carriage return, and cannot read its own dotenv file once an editor or git has added some.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let has_mac = |name: &str| {
        let mut pairs = text.lines().filter_map(|line| line.split_once('='));
        pairs.any(|(key, value)| key.trim_end().eq_ignore_ascii_case(name) && value.contains(MARK))
    };
    let format = match from_json::<Node>(text.as_bytes()) {
        Ok(json) => {
            mac(&json)?;
            let is_json = !is_opaque(&json) || files::has_extension(Path::new(file_name), &["json"]);
            if is_json { Format::Json } else { Format::Binary }
        }
        Err(_) if has_mac("sops_mac") => Format::Dotenv,
        Err(_) if has_mac("mac") && text.lines().any(|line| line.trim_end().eq_ignore_ascii_case("[sops]")) => {
            Format::Ini
        }
        Err(_) => return Some(yaml_parts(&text)).filter(|parts| parts.iter().any(|part| part.format.is_some())),
    };
    Some(vec![Part { text, format: Some(format) }])
}

/// Whether a text that [`split`] does not know has a MAC all the same, and is no document that merely quotes one.
pub(super) fn is_damaged(text: &str) -> bool {
    let has_mac = text.lines().filter_map(|line| line.split_once(MARK)).any(|(start, _)| start.contains("mac"));
    let is_map = |documents: Vec<Node>| documents.iter().all(|document| document.as_map().is_some());
    has_mac && !yaml::parse(text, FileName::new("encrypted"), Dialect::Settings).is_ok_and(is_map)
}

fn mac(document: &Node) -> Option<&str> {
    document.str_at(&["sops", "mac"]).filter(|mac| mac.starts_with(MARK))
}

/// Documents that were encrypted together share a MAC. A file may have been joined from several.
fn yaml_parts(text: &str) -> Vec<Part> {
    let mut pieces = vec![String::new()];
    for line in text.lines() {
        if line.strip_prefix("---").is_some_and(|rest| rest.trim().is_empty() || rest.trim().starts_with('#')) {
            pieces.push(String::new());
        } else if let Some(piece) = pieces.last_mut() {
            piece.extend([line, "\n"]);
        }
    }
    let mut parts: Vec<(Option<String>, String)> = Vec::new();
    for piece in pieces {
        let documents = yaml::parse(&piece, FileName::new("encrypted"), Dialect::Settings);
        if documents.as_ref().is_ok_and(Vec::is_empty) {
            continue;
        }
        let own = documents.unwrap_or_default().first().and_then(mac).map(str::to_owned);
        match parts.last_mut() {
            Some((shared, text)) if *shared == own => text.extend(["---\n", &piece]),
            _ => parts.push((own, piece)),
        }
    }
    parts.into_iter().map(|(mac, text)| Part { text, format: mac.map(|_| Format::Yaml) }).collect()
}
