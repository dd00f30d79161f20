//! Files that SOPS has encrypted, through the real `sops` program.
//!
//! Invariant: a file is decrypted as it is read, since its MAC covers the plain values too, and only in memory.
//! Invariant: what is meant for a cluster is either clear or refused.

mod cleartext;
mod format;
mod leaves;
mod program;

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use windlass_manifest::{Diagnostic, FileName, Node, Object, Position, Value, decode_data};

use crate::bounds::Guard;
use crate::io::files;
use crate::io::memo::Memo;
use crate::io::secrets::Secrets;
use crate::{Rendered, all};
pub(crate) use cleartext::Cleartext;
use format::Part;

/// The start of every encrypted value, the MAC among them.
pub const MARK: &str = "ENC[AES256_GCM,";
const MARK_IN_BASE64: &str = "RU5DW0FFUzI1Nl9HQ00s";

/// What sops has decrypted so far, by the encrypted text.
pub(crate) type Cleartexts = Memo<Part, Arc<[u8]>>;

/// What is done with an encrypted file.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Mode {
    /// The file is read as it stands.
    #[default]
    Ignore,
    /// The file is read as it stands, with a warning.
    Warn,
    Refuse,
    Decrypt,
}

/// Decrypts the files of one render, and keeps track of those that stay encrypted.
#[derive(Default)]
pub(crate) struct Sops {
    mode: Mode,
    cleartexts: Arc<Cleartexts>,
    secrets: Secrets,
    guard: Guard,
    /// A warning or an error for each file that has stayed encrypted.
    unopened: Mutex<Vec<Diagnostic>>,
}

pub(crate) fn is_encrypted(document: &Node) -> bool {
    ["mac", "version", "lastmodified"].iter().any(|field| document.at(&["sops", field]).is_some())
}

/// Whether any value of an object is a ciphertext, also within a file that a Secret holds.
pub fn is_still_encrypted(object: &Node) -> bool {
    is_encrypted(object) || find_text(object, &holds_ciphertext).is_some()
}

/// Whether a document is a whole file that was encrypted as one value, and so may be anything.
pub(crate) fn is_opaque(document: &Node) -> bool {
    is_encrypted(document) && document.str_at(&["data"]).is_some() && document.entries_at(&[]).count() == 2
}

impl Sops {
    pub fn new(mode: Mode, cleartexts: Arc<Cleartexts>, secrets: Secrets, guard: Guard) -> Self {
        Self { mode, cleartexts, secrets, guard, unopened: Mutex::default() }
    }

    pub fn decrypts(&self) -> bool {
        self.mode == Mode::Decrypt
    }

    /// Whether a file has stayed encrypted so far.
    pub fn has_unopened(&self) -> bool {
        !self.unopened.lock().is_empty()
    }

    pub fn open(&self, text: String, name: FileName) -> Result<Cleartext, Diagnostic> {
        match self.decrypt_file(&text, name)? {
            Some(bytes) => Cleartext::decrypted(bytes, text, name),
            None => Ok(Cleartext::plain(text, name)),
        }
    }

    /// Opens a file of objects. It needs no key if they are all left out, so a failure waits for [`Sops::conclude`].
    pub fn open_objects(&self, text: String, name: FileName) -> Result<Cleartext, Diagnostic> {
        match self.decrypt_file(&text, name) {
            Ok(Some(bytes)) => Cleartext::decrypted(bytes, text, name),
            Ok(None) => Ok(Cleartext::plain(text, name)),
            Err(failure) => {
                self.note_unopened(failure);
                Ok(Cleartext::plain(text, name))
            }
        }
    }

    pub fn open_bytes(&self, bytes: Vec<u8>, name: FileName) -> Result<Vec<u8>, Diagnostic> {
        if self.mode == Mode::Ignore {
            return Ok(bytes);
        }
        let text = files::decode(bytes.clone()).unwrap_or_default();
        let clear = self.decrypt_file(&text, name)?;
        // Nothing will parse these bytes, and so nothing else would notice.
        if clear.is_none() && self.mode != Mode::Warn && format::is_damaged(&text) {
            return Err(Diagnostic::error("this file is encrypted with SOPS, but no longer in a form that sops reads")
                .at(Position::whole_file(name))
                .hint("restore it as sops wrote it"));
        }
        let Some(clear) = clear else { return Ok(bytes) };
        self.note_whole(&clear);
        Ok(clear)
    }

    /// Notes a whole file as a secret. The file becomes one value, within which its leaves may be escaped or indented.
    fn note_whole(&self, clear: &[u8]) {
        self.secrets.add(str::from_utf8(clear).unwrap_or_default());
    }

    /// Decrypts the encrypted files that a Secret holds, as Flux does.
    pub fn open_embedded(&self, object: &mut Object) -> Result<(), Diagnostic> {
        if matches!(self.mode, Mode::Ignore | Mode::Warn) || !object.is("", "Secret") {
            return Ok(());
        }
        for (key, node) in object.0.clone().entries_at(&["data"]) {
            let text = node.as_str().and_then(decode_data).and_then(|bytes| files::decode(bytes).ok());
            if let Some(clear) = self.decrypt(&text.unwrap_or_default(), key, node.position.or(object.position))? {
                self.note_whole(&clear);
                object.set_at(&["data", key], Node { position: node.position, ..STANDARD.encode(clear).into() });
            }
        }
        Ok(())
    }

    /// Checks that a document is not encrypted.
    /// It is for any whose values are used, whether or not it is in the result.
    pub fn require_clear(&self, document: &Node) -> Result<(), Diagnostic> {
        match self.mode {
            Mode::Ignore => Ok(()),
            _ if !is_encrypted(document) => Ok(()),
            Mode::Warn => {
                self.note_unopened(left_encrypted(document.position));
                Ok(())
            }
            Mode::Refuse | Mode::Decrypt => Err(Diagnostic::error("this document is still encrypted with SOPS")
                .at(document.position)
                .hint("only a whole file as sops wrote it can be decrypted, and not what a chart or a program makes")),
        }
    }

    /// Adds what has stayed encrypted to the outcome of a render, which fails if that is not allowed.
    pub fn conclude(&self, outcome: Result<Rendered, Vec<Diagnostic>>) -> Result<Rendered, Vec<Diagnostic>> {
        let outcome = outcome.and_then(|rendered| {
            all(rendered.objects.iter().map(|object| Ok(self.require_clear(object)?))).map(|_| rendered)
        });
        let mut unopened = std::mem::take(&mut *self.unopened.lock());
        let file = |it: &Diagnostic| it.position.map(|at| at.file.text());
        unopened.sort_by_cached_key(file);
        unopened.dedup_by_key(|it| file(it));
        match outcome {
            Ok(mut rendered) if self.mode == Mode::Warn => {
                rendered.warnings.extend(unopened);
                Ok(rendered)
            }
            Ok(rendered) if unopened.is_empty() => {
                all(rendered.objects.iter().map(|object| Ok(refuse_stray_value(object)?))).map(|_| rendered)
            }
            Ok(rendered) if rendered.objects.iter().all(|it| find_text(it, &holds_ciphertext).is_none()) => {
                Ok(rendered)
            }
            Ok(_) => Err(unopened),
            Err(mut problems) => {
                if self.mode != Mode::Warn {
                    problems.retain(|problem| !unopened.iter().any(|cause| file(cause) == file(problem)));
                }
                Err([unopened, problems].concat())
            }
        }
    }

    fn note_unopened(&self, reason: Diagnostic) {
        self.unopened.lock().push(reason);
    }

    fn decrypt_file(&self, text: &str, name: FileName) -> Result<Option<Vec<u8>>, Diagnostic> {
        if self.mode == Mode::Ignore {
            return Ok(None);
        }
        self.decrypt(text, &name.text(), Some(Position::whole_file(name)))
    }

    /// Decrypts a text, or returns None if it is to be taken as it stands.
    fn decrypt(&self, text: &str, file_name: &str, at: Option<Position>) -> Result<Option<Vec<u8>>, Diagnostic> {
        let Some(parts) = format::split(text, file_name) else { return Ok(None) };
        match self.mode {
            Mode::Decrypt => {}
            Mode::Refuse => return Err(Diagnostic::error("this file is encrypted with SOPS").at(at)),
            Mode::Ignore | Mode::Warn => {
                self.note_unopened(left_encrypted(at));
                return Ok(None);
            }
        }
        let mut texts = Vec::new();
        for part in parts {
            let Some(format) = part.format else {
                texts.push(part.text.into_bytes());
                continue;
            };
            let clear = self.cleartexts.get(part.clone(), || program::decrypt(&part.text, format, at, &self.guard));
            let clear = clear.map_err(|problem| problem.at(at))?;
            leaves::collect(format, &part.text, &clear, &self.secrets);
            texts.push(clear.to_vec());
        }
        Ok(Some(texts.join(&b"---\n"[..])))
    }
}

fn left_encrypted(at: Option<Position>) -> Diagnostic {
    Diagnostic::warning("this file is encrypted with SOPS, and its values stay so").at(at).hint("pass --decrypt")
}

/// Refuses an encrypted value from a file that was not read here, such as one that helm has read by itself.
fn refuse_stray_value(object: &Object) -> Result<(), Diagnostic> {
    match find_text(object, &|text| text.starts_with(MARK) || text.starts_with(MARK_IN_BASE64)) {
        Some(node) => Err(Diagnostic::error(format!("a value in {} is still encrypted with SOPS", object.id()))
            .at(node.position.or(object.position))
            .hint(
                "a file can be decrypted only with its `sops` key; name a subchart's encrypted values with --values",
            )),
        None => Ok(()),
    }
}

fn holds_ciphertext(text: &str) -> bool {
    text.contains(MARK) || text.contains(MARK_IN_BASE64)
}

fn find_text<'a>(node: &'a Node, test: &impl Fn(&str) -> bool) -> Option<&'a Node> {
    match &node.value {
        Value::String(text) => test(text).then_some(node),
        Value::List(items) => items.iter().find_map(|item| find_text(item, test)),
        Value::Map(map) => map.iter().find_map(|(_, value)| find_text(value, test)),
        _ => None,
    }
}
