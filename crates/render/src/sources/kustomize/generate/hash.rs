//! The suffix that a generated object gets from its content.

use sha2::{Digest, Sha256};
use windlass_manifest::{Map, Node};

use crate::sources::kustomize::resources::Resources;
use crate::sources::kustomize::{Result, scalar};

const LENGTH: usize = 10;

pub fn add_hashes(resources: &mut Resources) -> Result<()> {
    resources.edit_all(|resource| {
        if resource.history.needs_hash {
            let name = format!("{}-{}", resource.id.name, hash(&resource.node));
            resource.remember_id();
            resource.set_name(name.into(), resource.name_position());
        }
        Ok(())
    })
}

fn hash(object: &Node) -> String {
    let digest = hex::encode(Sha256::digest(scalar::escape_json(content(object).to_json())));
    // Without these digits and vowels, a hash spells no word.
    let harmless = |digit| match digit {
        '0' => 'g',
        '1' => 'h',
        '3' => 'k',
        'a' => 'm',
        'e' => 't',
        other => other,
    };
    digest.chars().take(LENGTH).map(harmless).collect()
}

fn content(object: &Node) -> Node {
    let (always, if_a_map): (&[&str], _) = match object.str_at(&["kind"]) {
        Some("ConfigMap") => (&["kind", "data"], "binaryData"),
        Some("Secret") => (&["kind", "data", "type"], "stringData"),
        _ => return object.clone(),
    };
    let value = |field| match object.get(field) {
        Some(map) if map.as_map().is_some() => map.clone(),
        other => other.map(scalar::text).unwrap_or_default().into(),
    };
    let mut content: Map = always.iter().map(|field| (*field, value(field))).collect();
    // The name takes no part, but its key does.
    content.insert("name", "");
    if let Some(more) = object.get(if_a_map).filter(|more| more.as_map().is_some()) {
        content.insert(if_a_map, more.clone());
    }
    content.into()
}
