//! Values as gzipped JSON, in parts that each fit into a ConfigMap or a Secret.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use windlass_manifest::Object;

/// The size of a part, which leaves some room in the 1 MiB that a Secret or ConfigMap holds.
const PART_SIZE: usize = 1000 * 1024;
const LARGEST_UNPACKED: u64 = 1 << 30;

/// Packs `value` into one part or more, each in base64.
pub(super) fn pack(value: &impl Serialize) -> Vec<String> {
    let json = serde_json::to_vec(value).unwrap_or_default();
    let mut packed = Vec::new();
    // Reading from memory into memory cannot fail.
    let _ = GzEncoder::new(json.as_slice(), Compression::new(3)).read_to_end(&mut packed);
    packed.chunks(PART_SIZE).map(|part| STANDARD.encode(part)).collect()
}

/// Unpacks the joined parts. gzip's checksum tells of a part that is damaged, missing or out of place.
pub(crate) fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Option<T> {
    let mut json = Vec::new();
    GzDecoder::new(packed).take(LARGEST_UNPACKED).read_to_end(&mut json).ok()?;
    windlass_manifest::from_json(&json).ok()
}

/// Decodes the base64 at `path`.
pub(crate) fn bytes_at(object: &Object, path: &[&str]) -> Option<Vec<u8>> {
    STANDARD.decode(object.str_at(path)?).ok()
}
