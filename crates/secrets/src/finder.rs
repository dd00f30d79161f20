//! Finds known values in a text, however it has folded or encoded them.

use std::ops::Range;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use windlass_manifest::{Node, decode_data};

use crate::parts::{lines, parts};
use crate::patterns::{Patterns, joined, replace_ranges};
use crate::short::{extent, is_ordinary};
use crate::spellings::spellings;
use crate::{DISTINCT, MASK, SHORTEST};

/// Decodes base64 that may have been cut anywhere.
const CUT_BASE64: GeneralPurpose = GeneralPurpose::new(&STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));
/// How many layers of base64 are looked through. A Secret with Docker's file has two.
const LAYERS: usize = 2;

/// Secret values, each with its parts, lines and spellings.
#[derive(Clone, Default)]
pub struct Finder {
    /// Each run of white space is one space in these.
    patterns: Patterns,
}

impl Finder {
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn add(&mut self, value: &str) {
        let parts = parts(value);
        for spelling in [value].into_iter().chain(parts.iter().map(String::as_str)).flat_map(spellings) {
            self.add_spelling(&spelling);
        }
        for line in lines(value) {
            self.add_spelling(line);
        }
    }

    /// Adds the values of `object`, if it is a Secret.
    pub fn add_secret(&mut self, object: &Node) {
        for value in secret_data(object) {
            self.add(&value);
        }
    }

    fn add_spelling(&mut self, spelling: &str) {
        // Such a word stands everywhere, and its masks would tell what it is.
        if spelling.len() > SHORTEST || !is_ordinary(spelling.as_bytes()) {
            self.patterns.add(&Unfolded::of(spelling.as_bytes()).text);
        }
    }

    /// Where known values stand in `text`. The ranges are in order, and apart from each other.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        if self.is_empty() { Vec::new() } else { joined(text, self.find_in_bytes(text.as_bytes(), LAYERS)) }
    }

    /// `text` with every known value masked.
    pub fn mask(&self, text: &str) -> String {
        replace_ranges(text, self.find(text), MASK)
    }

    fn find_in_bytes(&self, text: &[u8], layers: usize) -> Vec<Range<usize>> {
        let unfolded = Unfolded::of(text);
        let places = self.patterns.find_where(&unfolded.text, |place| extent(&unfolded.text, place));
        let mut found = Vec::from_iter(places.into_iter().map(|place| unfolded.original(place)));
        if layers > 0 {
            // All of the word is masked, since its characters at the value's edges have some of its bits.
            found.extend(base64_words(text).filter(|word| self.is_in_base64(&text[word.clone()], layers - 1)));
        }
        found
    }

    /// The base64 may start anywhere in the word, as after a flag or a slash.
    fn is_in_base64(&self, word: &[u8], layers: usize) -> bool {
        let word = &word[..word.iter().take_while(|byte| **byte != b'=').count()];
        (0..4).filter_map(|skipped| word.get(skipped..)).any(|encoded| {
            let usable = encoded.len() - usize::from(encoded.len() % 4 == 1);
            let decoded = CUT_BASE64.decode(&encoded[..usable]).unwrap_or_default();
            // Bytes that are no text have a short value by chance.
            let is_text = str::from_utf8(&decoded).is_ok();
            let found = self.find_in_bytes(&decoded, if is_text { layers } else { 0 });
            found.iter().any(|place| is_text || place.len() >= DISTINCT)
        })
    }
}

impl<T: AsRef<str>> FromIterator<T> for Finder {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut finder = Self::default();
        values.into_iter().for_each(|value| finder.add(value.as_ref()));
        finder
    }
}

/// The values of `object` as text, if it is a Secret. One that is no text, or no valid base64, is given as it stands.
pub fn secret_data(object: &Node) -> Vec<String> {
    if object.str_at(&["kind"]) != Some("Secret") || object.str_at(&["apiVersion"]).is_some_and(|it| it.contains('/')) {
        return Vec::new();
    }
    // An unquoted password may have been read as a number.
    let texts = |map| object.entries_at(&[map]).map(|(_, it)| it.as_str().map_or_else(|| it.to_json(), String::from));
    let mut values = Vec::from_iter(texts("stringData"));
    for encoded in texts("data") {
        match decode_data(&encoded).map(String::from_utf8) {
            Some(Ok(text)) => values.push(text),
            // Text in another encoding is still printed, but for some characters.
            Some(Err(bytes)) => values.extend([String::from_utf8_lossy(bytes.as_bytes()).into(), encoded]),
            None => values.push(encoded),
        }
    }
    values
}

/// The words that may be base64, with their padding. Base64 of any length has a capital.
fn base64_words(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    let mut end = 0;
    text.chunk_by(move |one, next| is_digit(one) == is_digit(next)).filter_map(move |word| {
        let start = end;
        end += word.len();
        let padding = text[end..].iter().take(2).take_while(|byte| **byte == b'=').count();
        (word.len() + padding >= DISTINCT && word.iter().any(u8::is_ascii_uppercase)).then_some(start..end + padding)
    })
}

/// A text with one space for each run of white space. YAML and logs fold and indent what they print.
struct Unfolded {
    text: Vec<u8>,
    /// For each byte that was left out, how many of `text` come before it.
    left_out: Vec<usize>,
}

impl Unfolded {
    fn of(original: &[u8]) -> Self {
        let mut unfolded = Self { text: Vec::with_capacity(original.len()), left_out: Vec::new() };
        for byte in original {
            if !byte.is_ascii_whitespace() {
                unfolded.text.push(*byte);
            } else if unfolded.text.last() == Some(&b' ') {
                unfolded.left_out.push(unfolded.text.len());
            } else {
                unfolded.text.push(b' ');
            }
        }
        unfolded
    }

    fn original(&self, place: Range<usize>) -> Range<usize> {
        let shifted = |at: usize| at + self.left_out.partition_point(|before| *before <= at);
        shifted(place.start)..shifted(place.end)
    }
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;
    use serde_json::json;

    use super::*;

    #[test]
    fn known_values_are_masked_in_every_spelling() {
        let secret: Node = json!({"apiVersion": "v1", "kind": "Secret",
            "data": {"a": STANDARD.encode("hunter2-hunter2\n"), "z": "/v8AAQIDBAU="},
            "stringData": {"b": "root", "c": "say \"friend\"", "d": "first line\nsecond line", "e": 123456, "f": "on",
                           "g": "hunter2-extended", "k": "Päss/w+rd", "h": "Tr0ub4dor&3", "i": "it's a long phrase", "j": 48151623429_u64}})
        .into();
        let mut finder = Finder::default();
        finder.add_secret(&secret);
        for (text, want) in [
            ("url=db://u:hunter2-hunter2@host", "url=db://u:***@host"),
            ("got aHVudGVyMi1odW50ZXIyCg==.", "got ***."),
            ("got /v8AAQIDBAU=", "got ***"),
            ("cm9vdA==", "***"),
            (r#"value "say \"friend\"""#, r#"value "***""#),
            (r#"value "\"say \\\"friend\\\"\"""#, r#"value "\"***\"""#),
            ("log: second line", "log: ***"),
            (r"Tr0ub4dor\u00263", "***"),
            ("Basic dXNlcjpodW50ZXIyLWh1bnRlcjI=, then", "Basic ***, then"),
            ("/v2/dXNlcjpodW50ZXIyLWh1bnRlcjI=", "***"),
            (r"P\u00e4ss\/w+rd P%c3%a4ss/w%2brd", "*** ***"),
            ("<p>Tr0ub4dor&amp;3</p>", "<p>***</p>"),
            ("db://u:Tr0ub4dor%263@host", "db://u:***@host"),
            ("a  b   p: 'it''s a long\n  phrase'  c", "a  b   p: '***'  c"),
            ("pin: 4.8151623429e+10, 4.8151623429×10¹⁰ or 48,151,623,429", "pin: ***, ***×10¹⁰ or ***"),
            ("pin 123456 is on", "pin *** is on"),
            ("hunter2-hunter2-extended!", "***!"),
        ] {
            assert_eq!(finder.mask(text), want);
        }
    }

    #[test]
    fn a_short_value_is_masked_unless_it_stands_there_by_chance() {
        let finder = Finder::from_iter(["root", "app", "739", "30s", "y33\n", "zq7Kx2m", "qzx", "é!"]);
        for (text, want) in [
            ("user root, not rooted or chroot", "user ***, not rooted or chroot"),
            ("mysql -uroot -pzq7Kx2m", "mysql -u*** -p***"),
            ("app.kubernetes.io/name", "app.kubernetes.io/name"),
            ("code=739 pin739x at 17391 after 130s", "code=*** pin***x at 17391 after 130s"),
            ("got eTMz", "got ***"),
            ("cpu: 739m", "cpu: 739m"),
            ("1zq7Kx2m1", "1***1"),
            ("-pqzx in theqzxword", "-p*** in ***"),
            ("caféé!", "café***"),
            ("Basic dXNlcjpxeng=", "Basic ***"),
        ] {
            assert_eq!(finder.mask(text), want);
        }
    }

    #[test]
    fn words_that_touch_are_no_folded_value() {
        let finder = Finder::from_iter(["group_by:\n- namespace"]);
        assert_eq!(finder.mask("kubectl --namespace a\n-\n  namespace"), "kubectl --namespace a\n***");
    }

    #[test]
    fn a_long_value_is_masked_too() {
        let long = "012345678é".repeat(9_000);
        assert_eq!(Finder::from_iter([&long]).mask(&format!("got {long}, twice: {long}")), "got ***, twice: ***");
    }

    #[test]
    fn any_value_is_masked_in_any_text() {
        let alphabet = Vec::from_iter("abXY019 \n\t:=@/\\\"'%&<é-.;,{".chars());
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut text_of = |lengths: Range<usize>| {
                String::from_iter((0..random.usize(lengths)).map(|_| alphabet[random.usize(..alphabet.len())]))
            };
            let (before, value, after) = (text_of(0..20), format!("Q{}q", text_of(1..58)), text_of(0..20));
            let finder = Finder::from_iter([&value]);
            let text = format!("{before}{value}{after}");
            assert!(!finder.mask(&text).contains(['Q', 'q']), "seed {seed}");
            assert_eq!(finder.mask(&STANDARD.encode(STANDARD.encode(text + "tail"))), MASK, "seed {seed}");
        }
    }
}
