mod conventions;
mod corpus;
mod exemptions;
mod outages;
mod pods;
mod rules;

use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{FileName, Object};

fn parse(text: &str) -> Object {
    Object(yaml::parse(text, FileName::new("case.yaml"), Dialect::Kubectl).unwrap().remove(0))
}

/// An object of a type such as `apps/v1 Deployment`, from the inside of a flow map. In it, `<Ready True Why>`
/// stands for a condition, whose reason may be left out.
fn object(type_name: &str, fields: &str) -> Object {
    let mut pieces = fields.split('<');
    let mut text = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let (condition, rest) = piece.split_once('>').unwrap();
        let words = ["type", "status", "reason"].iter().zip(condition.split(' '));
        let entries: Vec<String> = words.map(|(key, word)| format!("{key}: '{word}'")).collect();
        text += &format!("{{{}}}{rest}", entries.join(", "));
    }
    let (api_version, kind) = type_name.split_once(' ').unwrap();
    parse(&format!("{{apiVersion: {api_version}, kind: {kind}, {text}}}"))
}
