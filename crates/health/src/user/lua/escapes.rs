//! Rewrites the escapes in a script's strings from the dialect of Argo CD to that of Lua 5.4.
//!
//! For Argo CD a backslash before any other character is dropped: `'\.'` is a dot, and `'\x41'` is `x41`. Lua 5.4 refuses
//! the one, and reads the other as `A`. Every line stays where it is, so errors keep their places.

use memchr::memmem;

pub(super) fn rewrite(script: &str) -> Vec<u8> {
    let mut rewritten = Vec::with_capacity(script.len());
    let mut rest = script.as_bytes();
    while !rest.is_empty() {
        if let [quote @ (b'"' | b'\''), content @ ..] = rest {
            rest = rewrite_string(*quote, content, &mut rewritten);
            continue;
        }
        let length = match rest.strip_prefix(b"--") {
            Some(comment) => 2 + length_in_long_brackets(comment).unwrap_or_else(|| length_of_line(comment)),
            None => length_in_long_brackets(rest).unwrap_or(1),
        };
        rewritten.extend_from_slice(&rest[..length]);
        rest = &rest[length..];
    }
    rewritten
}

/// Writes a string in quotes. `rest` starts after the opening one, and what follows the closing one is returned.
fn rewrite_string<'a>(quote: u8, mut rest: &'a [u8], rewritten: &mut Vec<u8>) -> &'a [u8] {
    rewritten.push(quote);
    loop {
        match rest {
            [] => return rest,
            [b'\\', b'0'..=b'9', ..] => {
                let digits = rest[1..].iter().take(3).take_while(|byte| byte.is_ascii_digit()).count();
                // A number past 255 wraps round.
                let byte =
                    rest[1..=digits].iter().fold(0_u8, |sum, digit| sum.wrapping_mul(10).wrapping_add(digit - b'0'));
                rewritten.extend(format!("\\{byte:03}").bytes());
                rest = &rest[1 + digits..];
            }
            [b'\\', escaped, after @ ..] => {
                if b"abfnrtv\\\"'\n\r".contains(escaped) {
                    rewritten.push(b'\\');
                }
                rewritten.push(*escaped);
                rest = after;
            }
            [byte, after @ ..] => {
                rewritten.push(*byte);
                rest = after;
                if *byte == quote {
                    return rest;
                }
            }
        }
    }
}

/// The length of the `[[...]]` or `[==[...]==]` that `text` starts with. One that does not end takes all of it.
fn length_in_long_brackets(text: &[u8]) -> Option<usize> {
    let level = text.strip_prefix(b"[")?.iter().take_while(|byte| **byte == b'=').count();
    let content = text[1 + level..].strip_prefix(b"[")?;
    let closing = format!("]{}]", "=".repeat(level));
    let end = memmem::find(content, closing.as_bytes());
    Some(end.map_or(text.len(), |end| end + 2 * closing.len()))
}

fn length_of_line(text: &[u8]) -> usize {
    memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len())
}
