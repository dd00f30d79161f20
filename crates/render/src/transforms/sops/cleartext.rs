//! The text of a file, with the lines of the file on disk even if that is encrypted.

use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, Position, Value};

use super::leaves::without_comments;
use crate::io::files;

pub(crate) struct Cleartext {
    pub text: String,
    pub name: FileName,
    ciphertext: Option<String>,
}

impl Cleartext {
    pub(super) fn plain(text: String, name: FileName) -> Self {
        Self { text, name, ciphertext: None }
    }

    pub(super) fn decrypted(bytes: Vec<u8>, ciphertext: String, name: FileName) -> Result<Self, Diagnostic> {
        let text = files::decode(bytes).map_err(|problem| problem.at(Position::whole_file(name)))?;
        Ok(Self { text, name, ciphertext: Some(ciphertext) })
    }

    pub fn was_encrypted(&self) -> bool {
        self.ciphertext.is_some()
    }

    pub fn parse(&self, dialect: Dialect) -> Result<Vec<Node>, Diagnostic> {
        let mut documents = yaml::parse(&self.text, self.name, dialect)?;
        if let Some(Ok(written)) = self.ciphertext.as_ref().map(|text| yaml::parse(text, self.name, dialect)) {
            for (document, written) in documents.iter_mut().zip(&written) {
                take_positions(document, written);
            }
        }
        Ok(documents)
    }
}

fn take_positions(node: &mut Node, written: &Node) {
    node.position = written.position;
    match &mut node.value {
        Value::Map(map) => {
            for (key, value) in map.iter_mut() {
                if let Some(written) = written.get(key) {
                    take_positions(value, written);
                }
            }
        }
        Value::List(items) => {
            for (item, written) in items.make_mut().iter_mut().zip(without_comments(written)) {
                take_positions(item, written);
            }
        }
        _ => {}
    }
}
