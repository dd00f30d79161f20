//! Which values count in the names of objects and in keys.
//!
//! A plan must stay readable, and the user of a database often has the name of its StatefulSet. So a short word or
//! number counts only together with a neighbouring character, which is added where the name is known to depend on it.

use std::ops::Range;

use crate::short::{is_ordinary, is_quantity, whole_words};
use crate::{DISTINCT, SHORTEST};

/// Whether a value is masked where it stands in a name or a key.
pub fn counts_in_names(value: &str) -> bool {
    let bytes = value.as_bytes();
    let is_word = bytes.first().is_some_and(u8::is_ascii_alphabetic) && bytes[1..].iter().all(u8::is_ascii_lowercase);
    let is_plain = is_word || is_quantity(bytes) || is_ordinary(bytes);
    value.len() >= DISTINCT || (value.len() >= SHORTEST && !is_plain)
}

/// The part of `name` to be masked for the secret at `place`: its words, and as much more as makes them count.
pub fn name_part(name: &str, place: Range<usize>) -> &str {
    let Range { mut start, mut end } = whole_words(name.as_bytes(), place);
    loop {
        let part = &name[name.floor_char_boundary(start)..name.ceil_char_boundary(end)];
        if counts_in_names(part) || part.len() == name.len() {
            return part;
        }
        if start > 0 {
            start -= 1;
        } else {
            end += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_grows_until_it_counts() {
        for (name, place, want) in [
            ("web-x7k-tls", 5..6, "x7k"),
            ("web-qzx-tls", 4..7, "-qzx"),
            ("739-tls", 0..3, "739-"),
            ("é-739", 3..6, "-739"),
            ("qzx", 0..3, "qzx"),
        ] {
            assert_eq!(name_part(name, place), want);
        }
    }
}
