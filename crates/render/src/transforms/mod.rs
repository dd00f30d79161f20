//! The changes that apply to a source of any kind: decryption, variables, and the replacement of images.

pub(crate) mod images;
pub(crate) mod sops;
pub(crate) mod variables;
