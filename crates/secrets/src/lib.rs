//! Finds secret values in text, and the fields that depend on them.
//!
//! A [`Finder`] takes each value apart into its `parts`, lists their `spellings`, and searches for all of them at once
//! as [`Patterns`]. `short` says where a short value counts.
//!
//! No search finds what a template has cut, hashed or reshaped. So a template is run again with the values in
//! [`disguise`], and [`dependents`] names the text that comes out differently. That is then a secret value itself.
//!
//! Invariant: no I/O, and the time grows in step with the values and with the text.

mod dependents;
mod disguise;
mod finder;
mod names;
mod parts;
mod patterns;
mod resemblance;
mod short;
mod spellings;

pub use dependents::{Dependents, Output, dependents, differing_words};
pub use disguise::{disguise, disguise_in_text, disguise_places, shifted};
pub use finder::{Finder, secret_data};
pub use names::{counts_in_names, name_part};
pub use parts::{is_named_like_a_secret, parts};
pub use patterns::{Patterns, replace_ranges};
pub use resemblance::resembling_lines;
pub use short::{is_ordinary, is_plain};
pub use spellings::spellings;

/// What is shown in the place of a whole value that is secret by where it stands.
pub const HIDDEN: &str = "(hidden)";
/// What is shown in the place of a known secret value within a text.
pub const MASK: &str = "***";
/// The shortest value that is searched for. A shorter one stands in almost any text.
pub const SHORTEST: usize = 3;
/// The length from which a value does not stand in a text by chance.
pub const DISTINCT: usize = 8;
