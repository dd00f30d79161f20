//! The order in which kustomize prints keys: signs, then numbers by their value, then letters.

use crate::{Node, Text};

type Entry<'a> = (&'a Text, &'a Node);

pub(super) fn precedes(a: &str, b: &str) -> bool {
    let shared = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let (prefix, a) = a.split_at(a.floor_char_boundary(shared));
    let b = &b[prefix.len()..];
    let (Some(first_a), Some(first_b)) = (a.chars().next(), b.chars().next()) else { return !b.is_empty() };
    match (is_letter(first_a), is_letter(first_b)) {
        (true, true) => first_a < first_b,
        (false, false) => {
            // After a digit other than zero, zeros are not leading ones.
            let within_number = prefix.bytes().rev().take_while(u8::is_ascii_digit).any(|digit| digit != b'0');
            let seed = i64::from(within_number && (first_a == '0' || first_b == '0'));
            (leading_number(a, seed), first_a) < (leading_number(b, seed), first_b)
        }
        (_, b_is_letter) => b_is_letter,
    }
}

fn is_letter(character: char) -> bool {
    character.is_alphabetic() && !character.is_numeric()
}

/// The value and the count of the digits that open `text`. Very long numbers wrap, as they do in kustomize.
fn leading_number(text: &str, seed: i64) -> (i64, usize) {
    text.bytes().take_while(u8::is_ascii_digit).fold((seed, 0), |(value, length), digit| {
        (value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')), length + 1)
    })
}

/// A merge sort of our own: the order has cycles (`a1b`, `a2`, `a10`), on which the standard one may panic.
pub(super) fn sort(entries: &mut [Entry<'_>]) {
    if entries.len() < 2 {
        return;
    }
    let middle = entries.len() / 2;
    sort(&mut entries[..middle]);
    sort(&mut entries[middle..]);
    if !precedes(entries[middle].0, entries[middle - 1].0) {
        return;
    }
    let mut right = middle;
    let mut place = 0;
    let left = entries[..middle].to_vec();
    for entry in left {
        while right < entries.len() && precedes(entries[right].0, entry.0) {
            entries[place] = entries[right];
            right += 1;
            place += 1;
        }
        entries[place] = entry;
        place += 1;
    }
}
