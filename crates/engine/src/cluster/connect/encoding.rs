//! Reads base64 and PEM with the leniency that kubectl has. The strict readers of crates refuse a whole bundle for one
//! broken block.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
    .with_decode_allow_trailing_bits(true)
    .with_decode_padding_mode(DecodePaddingMode::Indifferent);

/// Decodes base64 that may be wrapped over lines.
pub fn base64(text: &str) -> Option<Vec<u8>> {
    let joined: String = text.split_ascii_whitespace().collect();
    GeneralPurpose::new(&base64::alphabet::STANDARD, LENIENT).decode(joined).ok()
}

pub struct Block {
    pub label: String,
    pub is_encrypted: bool,
    pub der: Vec<u8>,
}

/// Returns the blocks of a PEM file. Text around them, and blocks that are broken, are passed over.
pub fn pem_blocks(pem: &[u8]) -> Vec<Block> {
    let text = encoding_rs::UTF_8.decode(pem).0;
    let mut blocks = Vec::new();
    let mut open: Option<(&str, String)> = None;
    let mut is_encrypted = false;
    for line in text.lines().map(str::trim) {
        let label_after = |marker| line.strip_prefix(marker).and_then(|rest| rest.strip_suffix("-----"));
        if let Some(label) = label_after("-----BEGIN ") {
            open = Some((label, String::new()));
            is_encrypted = label.contains("ENCRYPTED");
        } else if let Some(end) = label_after("-----END ") {
            let der = open.take().filter(|(label, _)| *label == end).and_then(|(_, body)| base64(&body));
            blocks.extend(der.map(|der| Block { label: end.into(), is_encrypted, der }));
        } else if line.contains(':') {
            is_encrypted |= line.contains("ENCRYPTED");
        } else if let Some((_, body)) = &mut open {
            body.push_str(line);
        }
    }
    blocks
}
