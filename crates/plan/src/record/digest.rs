//! Digests, keyed wherever they cover a Secret so that they cannot be used to guess its value.

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use windlass_manifest::ObjectId;

use crate::input::kinds::is_secret;

/// The app's random key, which is kept in a Secret.
#[derive(Clone, PartialEq, Eq)]
pub enum AppKey {
    Stored([u8; 32]),
    /// The key was made for this run; an apply stores it before its first write.
    Fresh([u8; 32]),
    Unreadable,
}

/// The first 128 bits of a hash. A record holds one for each object, and must stay small.
fn short(hash: &[u8]) -> String {
    hex::encode(&hash[..16])
}

/// A digest without a key, for text that holds no secret.
pub(crate) fn plain(text: &str) -> String {
    short(&Sha256::digest(text))
}

impl AppKey {
    /// A digest of `text` under the key. None if the key is unreadable.
    pub(crate) fn keyed(&self, text: &str) -> Option<String> {
        let (Self::Stored(key) | Self::Fresh(key)) = self else { return None };
        let mac = Hmac::<Sha256>::new_from_slice(key).ok()?;
        Some(short(&mac.chain_update(text).finalize().into_bytes()))
    }

    /// A digest of `text`, which was taken from the object `id`. None for a Secret if the key is unreadable.
    pub(crate) fn digest(&self, id: &ObjectId, text: &str) -> Option<String> {
        if is_secret(id) { self.keyed(text) } else { Some(plain(text)) }
    }
}

/// The digest of a whole render. It has two halves so that those who cannot read the key can still compare one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ManifestsDigest {
    pub public: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// The number of the rendering that last changed a generated value, which the halves leave out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renewal: Option<u64>,
    /// The digest of the same render with its generated values as they were rendered. A digest that took
    /// looked-up values for settings is this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub literal: Option<Box<Self>>,
}

impl ManifestsDigest {
    /// Whether `later` is the same render, as far as both can tell.
    pub fn matches(&self, later: &Self) -> bool {
        let is_renewed = later.renewal.is_some() && self.renewal != later.renewal;
        !is_renewed && self.has_settings_of(later)
    }

    /// Whether `later` is the same render, whatever has become of its generated values.
    pub(crate) fn has_settings_of(&self, later: &Self) -> bool {
        let same_secrets = match (&self.secret, &later.secret) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => true,
        };
        (self.public == later.public && same_secrets)
            || self.literal.as_ref().is_some_and(|literal| literal.has_settings_of(later))
    }
}
