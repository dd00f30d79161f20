//! Finds the lines of a Secret's generator that kustomize takes for a key although they are a value, or part of one.
//!
//! Keys are shown in plans and in the API server's rejections, so such a line must never get that far.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use windlass_manifest::{Diagnostic, Position, Text};

use crate::sources::kustomize::resource::Resource;

const MAX_KEY: usize = 253;
/// Tools wrap base64 at 60 columns or more.
const WRAPPED_FROM: usize = 60;
/// The words of a name are shorter than this, and keys in base32 or hex are not.
const TOKEN_FROM: usize = 16;

/// A key that was probably not meant as one.
#[derive(PartialEq)]
pub struct Slip {
    key: Text,
    pub position: Option<Position>,
    fault: &'static str,
}

impl Slip {
    pub fn new(key: &str, position: Option<Position>, fault: &'static str) -> Self {
        Self { key: key.into(), position, fault }
    }

    /// The error, if the key has reached one of `secrets`. A patch or a later generator may have removed it.
    pub fn problem_in(&self, secrets: &[&Resource]) -> Option<Diagnostic> {
        let is_it =
            |secret: &&Resource| secret.node.at(&["data", &self.key]).is_some_and(|it| it.position == self.position);
        let secret = secrets.iter().copied().find(is_it)?;
        let message = format!("{}, so it would become a key of the Secret `{}`", self.fault, secret.original_id().name);
        let hint = "write each value as KEY=value on one line, or as KEY= if it is empty; \
            a value of several lines goes into a file of its own, under `files`";
        Some(Diagnostic::error(message).at(self.position).hint(hint))
    }
}

/// What is wrong with a key by the rules of Kubernetes. A variable in it may still be replaced.
pub fn in_key(key: &str) -> Option<&'static str> {
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_'));
    let mut parts = key.split("${");
    let is_valid = parts.next().is_some_and(is_plain)
        && parts.all(|part| part.split_once('}').is_some_and(|(_, after)| is_plain(after)))
        && key.len() <= MAX_KEY
        && key != "."
        && !key.starts_with("..");
    (!is_valid).then_some("what stands before the `=` here is no valid key")
}

/// What is wrong with a literal, or with a line that has a `=`.
pub fn in_pair(key: &str, value: &str) -> Option<&'static str> {
    // A short name with an empty value may be valid base64 by chance, but then it hardly stands for text.
    let is_encoded = as_padded_base64(key, value).is_some_and(|bytes| {
        let is_text = bytes.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
        let is_long = bytes.len() >= if is_text { 5 } else { 14 };
        value == "=" || (is_text && bytes.len() >= 8) || (is_long && !reads_as_name(key))
    });
    in_key(key).or(is_encoded.then_some("this looks like base64 with no key before it"))
}

/// What is wrong with the line at `index` of an env file, which is neither blank nor a comment.
pub fn in_line(lines: &[&str], index: usize, quoted: &[bool]) -> Option<&'static str> {
    let before = index.checked_sub(1).map(|index| lines[index]).unwrap_or_default();
    let wraps = before.bytes().rev().take_while(is_base64).count() >= WRAPPED_FROM;
    let line = lines[index];
    let Some((key, value)) = line.split_once('=') else {
        let is_inside_value = quoted[index] || before.ends_with('\\');
        // A single word could as well be the rest of the line above.
        let may_end_value = !line.contains('_') && (wraps || before.trim_end().ends_with('='));
        return (is_inside_value || may_end_value || !is_variable_name(line)).then_some("this line has no `=`");
    };
    if quoted[index] || (wraps && as_padded_base64(key, value).is_some() && !reads_as_name(key)) {
        return Some("this line continues the value above it");
    }
    in_pair(key, value)
}

/// Says of each line whether a shell would take it as part of a quoted value that has begun above it.
pub fn within_quotes(lines: &[&str]) -> Vec<bool> {
    let mut quoted = vec![false; lines.len()];
    let mut open: Option<(usize, char)> = None;
    for (index, line) in lines.iter().enumerate() {
        let value = line.split_once('=').filter(|_| !line.starts_with('#')).map_or("", |(_, value)| value);
        let is_odd = |quote: char| line.matches(quote).count() % 2 == 1;
        if let Some((start, _)) = open.take_if(|(_, quote)| line.trim_end().ends_with(*quote) && is_odd(*quote)) {
            quoted[start + 1..=index].fill(true);
        } else if let Some(quote) = ['"', '\''].into_iter().find(|quote| value.starts_with(*quote) && is_odd(*quote)) {
            open = Some((index, quote));
        }
    }
    quoted
}

/// Whether a line is a name in capitals, as `DEBUG` and `S3_ACCESS_KEY` are, and unlike a password or a token.
fn is_variable_name(line: &str) -> bool {
    let is_letters = |text: &str| text.bytes().all(|byte| byte.is_ascii_uppercase());
    let is_word = |word: &str| {
        let digits = word.trim_matches(|c: char| c.is_ascii_uppercase());
        let longest = if digits == word { 2 } else { TOKEN_FROM - 1 };
        word.len() <= longest && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    let is_hex = line.bytes().all(|byte| byte.is_ascii_hexdigit());
    line.len() <= MAX_KEY && line.split('_').all(is_word) && (line.contains('_') || (is_letters(line) && !is_hex))
}

fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/')
}

/// What the two stand for if the `=` between them is the padding of base64, in either of its alphabets.
fn as_padded_base64(key: &str, value: &str) -> Option<Vec<u8>> {
    let padding = Some(value.trim_end()).filter(|rest| matches!(*rest, "" | "="))?;
    STANDARD.decode(format!("{key}={padding}").replace('-', "+").replace('_', "/")).ok()
}

/// Whether a key is made of words, as `API_KEY`, `token` and `dbPassword` are. Base64 changes its case far more often.
fn reads_as_name(key: &str) -> bool {
    let has_one_case = !key.contains(char::is_uppercase) || !key.contains(char::is_lowercase);
    let bytes = key.as_bytes();
    let starts_word = |at: usize| {
        let (before, here) = (bytes[at - 1], bytes[at]);
        let ends_acronym = before.is_ascii_uppercase() && bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase);
        (here.is_ascii_uppercase() && (!before.is_ascii_uppercase() || ends_acronym))
            || (here.is_ascii_digit() && !before.is_ascii_digit())
    };
    let words = 1 + (1..bytes.len()).filter(|at| starts_word(*at)).count();
    has_one_case || key.len() * 2 >= words * 7
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_name_is_told_from_a_piece_of_a_secret() {
        let slip_in_second_line = |text: &str| {
            let lines: Vec<_> = text.lines().collect();
            in_line(&lines, 1, &within_quotes(&lines))
        };
        let long = format!("KEY={}", "QUJD".repeat(16));
        for name in ["SMTP_PASSWORD", "DEBUG", "PGPASSWORD", "S3_KEY", "K8S_TOKEN", "DB_2_URL", "APP__OAUTH2_ID"] {
            assert_eq!(slip_in_second_line(&format!("A=1\n{name}")), None, "{name}");
        }
        assert_eq!(slip_in_second_line(&format!("{long}\nSMTP_PASSWORD")), None);
        for piece in ["walnut", "Wal_Nut", "HUNTER2", "DEADBEEF", "JBSWYADPEHPKAPXP", "A1B2_C3D4", "WALNUT_5520"] {
            assert!(slip_in_second_line(&format!("A=1\n{piece}")).is_some(), "{piece}");
        }
        for text in ["A=\"one\nTWO_MORE\nend\"", "A=one\\\nTWO_MORE", "PASSWORD=\nWALNUT", &format!("{long}\nQUJD")] {
            assert!(slip_in_second_line(text).is_some(), "{text}");
        }
    }

    #[test]
    fn an_empty_value_is_told_from_base64() {
        for key in ["API_KEY", "PASSWORD", "token", "dbUsers", "s3Creds", "adminTokens", "ldapBindDNs", "${ENV}_KEY"] {
            assert_eq!(in_pair(key, ""), None, "{key}");
        }
        for line in [
            "aHVudGVyMg==",
            "d2FsbnV0LWhhcmJvdXI=",
            "bWFybWFsYWRlIHF1YXJ0eiE=",
            "c2VjcmV0MTI=",
            "q7Zt0XbL9mWc4RkN2vYp8sHdJ3g=",
        ] {
            let (key, value) = line.split_once('=').unwrap();
            assert!(in_pair(key, value).is_some(), "{line}");
        }
    }
}
