//! Values that a chart generates, such as passwords and certificates, or copies from its own live objects.
//!
//! A second rendering shows where they are. `analysis` finds the values and their places, with the help of `tokens`
//! and `template`. `reading` and `pairing` find them again in other releases. `settle` chooses what each is to be, with `certificates` and `hashes`. `succession` compares a
//! rendering with the release before it.

mod analysis;
mod certificates;
mod fields;
mod hashes;
mod pairing;
mod reading;
mod settle;
mod succession;
mod template;
#[cfg(test)]
mod tests;
mod tokens;

pub use settle::Keeping;
pub use succession::Predecessor;
pub(crate) use tokens::{ENCODED_PEM, TIME};
