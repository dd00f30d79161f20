//! Values that are made from a password or a setting, and yet differ each time: salted hashes and ciphertexts.

use aes::Aes256;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use sha2::{Digest, Sha256};

use super::template::Spelling;

/// How many generated values, and how many settings, are tried. A try at bcrypt takes some 60 ms.
const MOST_TRIES: usize = 32;
/// Each step of the cost doubles the time. Charts hash at 10.
const HIGHEST_COST: u32 = 12;
const JOINERS: [&str; 6] = ["", ":", "-", ".", "$", " "];

/// How a value was made.
#[derive(Debug)]
pub(super) enum Recipe {
    Bcrypt(String),
    Sha(Spelling, String),
    /// As `encryptAES` does: the initial vector and then the ciphertext, in base64.
    Aes {
        key: String,
        plain: String,
    },
}

impl Recipe {
    /// Finds out how `made` comes from the `generated` values and the `given` ones.
    pub fn of(made: &str, generated: &[&str], given: &[&str]) -> Option<Self> {
        let generated = generated.iter().copied().filter(|it| *it != made).take(MOST_TRIES);
        let mut all = generated.clone().chain(given.iter().copied().take(MOST_TRIES));
        if made.starts_with("$2") {
            return all.map(|password| Self::Bcrypt(password.into())).find(|recipe| recipe.gives(made));
        }
        let mut spellings = [Spelling::Sha1, Spelling::Sha256, Spelling::Sha512].into_iter();
        let is_hex = made.bytes().all(|c| c.is_ascii_hexdigit());
        let Some(spelling) = spellings.find(|it| is_hex && it.of("").len() == made.len()) else {
            return all.find_map(|key| Some(Self::Aes { key: key.into(), plain: decrypted(made, key)? }));
        };
        let pairs = generated.flat_map(|salt| all.clone().flat_map(move |other| [[salt, other], [other, salt]]));
        let mut texts = pairs.flat_map(|pair| JOINERS.map(|joiner| pair.join(joiner)));
        texts.find(|text| spelling.of(text) == made).map(|text| Self::Sha(spelling, text))
    }

    /// The same recipe with other ingredients.
    pub fn with(self, replace: impl Fn(String) -> String) -> Self {
        match self {
            Self::Bcrypt(password) => Self::Bcrypt(replace(password)),
            Self::Sha(spelling, text) => Self::Sha(spelling, replace(text)),
            Self::Aes { key, plain } => Self::Aes { key: replace(key), plain: replace(plain) },
        }
    }

    pub fn gives(&self, made: &str) -> bool {
        match self {
            Self::Bcrypt(password) => cost(made).is_some() && bcrypt::verify(password, made).unwrap_or(false),
            Self::Sha(spelling, text) => spelling.of(text) == made,
            Self::Aes { key, plain } => decrypted(made, key).as_ref() == Some(plain),
        }
    }

    /// A value like `rendered`. Its salt is drawn from that, so each plan makes the same.
    pub fn make(&self, rendered: &str) -> Option<String> {
        let salt: [u8; 16] = *Sha256::digest(rendered).first_chunk()?;
        Some(match self {
            Self::Bcrypt(password) => {
                bcrypt::hash_with_salt(password, cost(rendered)?, salt).ok()?.format_for_version(bcrypt::Version::TwoA)
            }
            Self::Sha(spelling, text) => spelling.of(text),
            Self::Aes { key, plain } => {
                let cipher = cbc::Encryptor::<Aes256>::new(&aes_key(key).into(), &salt.into());
                STANDARD.encode([&salt[..], &cipher.encrypt_padded_vec::<Pkcs7>(plain.as_bytes())].concat())
            }
        })
    }
}

fn cost(hash: &str) -> Option<u32> {
    hash.split('$').nth(2)?.parse().ok().filter(|cost| *cost <= HIGHEST_COST)
}

/// The password is cut or filled up with zeros.
fn aes_key(password: &str) -> [u8; 32] {
    std::array::from_fn(|index| password.as_bytes().get(index).copied().unwrap_or_default())
}

fn decrypted(made: &str, key: &str) -> Option<String> {
    let bytes = STANDARD.decode(made).ok()?;
    let (vector, text) = bytes.split_first_chunk::<16>()?;
    let plain = cbc::Decryptor::<Aes256>::new(&aes_key(key).into(), vector.into()).decrypt_padded_vec::<Pkcs7>(text);
    // A wrong key gives a valid padding now and then, but no text.
    let is_text = |text: &String| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic() || c.is_ascii_whitespace() || c.is_alphabetic())
    };
    String::from_utf8(plain.ok()?).ok().filter(is_text)
}
