//! The text of a field as fixed parts and generated values: how it is read from a live object, and put together again.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};
use windlass_manifest::{Node, decode_data};

use super::tokens::{Form, Value};

/// The shortest value that is recognised by its length alone.
const SHORTEST_BY_SHAPE: usize = 8;
const ESCAPED_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b' ');

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Part {
    Fixed(String),
    Slot(Slot),
    /// A template in base64.
    Encoded(Vec<Part>),
}

/// A generated value, by its index, as it is written in one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot {
    pub value: usize,
    pub spelling: Spelling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Spelling {
    Plain,
    InQuery,
    InJson,
    Sha256,
}

impl Spelling {
    pub fn of(self, text: &str) -> String {
        match self {
            Self::Plain => text.into(),
            Self::InQuery => utf8_percent_encode(text, ESCAPED_IN_QUERY).to_string().replace(' ', "+"),
            Self::InJson => {
                let quoted = Node::from(text).to_json();
                quoted[1..quoted.len() - 1].into()
            }
            Self::Sha256 => hex::encode(Sha256::digest(text)),
        }
    }
}

/// What a text has in the slots of a template.
#[derive(Default)]
pub(super) struct Reading {
    pub found: Vec<(Slot, String)>,
    /// The text has all the fixed parts, and nothing else.
    pub is_exact: bool,
}

impl Reading {
    pub fn get(&self, slot: Slot) -> Option<&str> {
        self.found.iter().find(|(other, _)| *other == slot).map(|(_, text)| text.as_str())
    }
}

pub(super) fn slots(parts: &[Part]) -> Vec<Slot> {
    let of_part = |part: &Part| match part {
        Part::Fixed(_) => Vec::new(),
        Part::Slot(slot) => vec![*slot],
        Part::Encoded(inner) => slots(inner),
    };
    parts.iter().flat_map(of_part).collect()
}

/// Whether the template is one value and nothing else.
pub(super) fn is_bare(parts: &[Part]) -> bool {
    match parts {
        [Part::Slot(_)] => true,
        [Part::Encoded(inner)] => is_bare(inner),
        _ => false,
    }
}

pub(super) fn fill(parts: &[Part], text_of: &impl Fn(Slot) -> String) -> String {
    let of_part = |part: &Part| match part {
        Part::Fixed(text) => text.clone(),
        Part::Slot(slot) => text_of(*slot),
        Part::Encoded(inner) => STANDARD.encode(fill(inner, text_of)),
    };
    parts.iter().map(of_part).collect()
}

pub(super) fn decoded(text: &str) -> Option<String> {
    String::from_utf8(decode_data(text)?).ok()
}

/// Reads the values from `text`. If the settings around them have changed, each is looked for by itself.
pub(super) fn read(parts: &[Part], text: &str, values: &[Value]) -> Reading {
    let mut reading = Reading { is_exact: true, ..Reading::default() };
    let gaps = read_exactly(parts, text, values).unwrap_or_else(|| {
        reading.is_exact = false;
        (0..parts.len()).filter_map(|index| Some((&parts[index], read_loosely(parts, index, text, values)?))).collect()
    });
    for (part, gap) in gaps {
        match part {
            Part::Fixed(_) => {}
            Part::Slot(slot) => reading.found.push((*slot, gap.into())),
            Part::Encoded(inner) => {
                let inner = decoded(gap).map(|text| read(inner, &text, values)).unwrap_or_default();
                reading.is_exact &= inner.is_exact;
                reading.found.extend(inner.found);
            }
        }
    }
    reading
}

fn read_exactly<'a>(parts: &'a [Part], text: &'a str, values: &[Value]) -> Option<Vec<(&'a Part, &'a str)>> {
    let mut gaps = Vec::new();
    let mut rest = text;
    for (index, part) in parts.iter().enumerate() {
        if let Part::Fixed(fixed) = part {
            rest = rest.strip_prefix(fixed.as_str())?;
            continue;
        }
        let end = match &parts[index + 1..] {
            [] => rest.len(),
            [Part::Fixed(last)] => rest.strip_suffix(last.as_str())?.len(),
            // A block of PEM has line breaks, and a time has spaces, of its own.
            _ if let Some(own) = form_of(part, values).pattern().and_then(|pattern| pattern.find(rest)) => own.end(),
            [Part::Fixed(next), ..] => rest.find(next.as_str())?,
            _ => rendered(part, values).len(),
        };
        let gap;
        (gap, rest) = rest.split_at_checked(end)?;
        if !(matches!(parts, [Part::Encoded(_)]) || may_stand_for(part, gap, parts.len() == 1, values)) {
            return None;
        }
        gaps.push((part, gap));
    }
    rest.is_empty().then_some(gaps)
}

fn may_stand_for(part: &Part, gap: &str, is_alone: bool, values: &[Value]) -> bool {
    if let Some(pattern) = form_of(part, values).pattern() {
        return pattern.is_match(gap) && pattern.replace_all(gap, "").trim().is_empty();
    }
    let rendered = rendered(part, values);
    // A value of the rendered shape with more after it is followed by a setting that has since gone.
    let is_followed = rendered.len() >= SHORTEST_BY_SHAPE
        && is_word(&rendered)
        && gap.find(|c: char| !c.is_alphanumeric()) == Some(rendered.len());
    is_alone || !(is_followed || (gap.contains('\n') && !rendered.contains('\n')))
}

fn read_loosely<'a>(parts: &[Part], index: usize, text: &'a str, values: &[Value]) -> Option<&'a str> {
    let part = &parts[index];
    if matches!(part, Part::Fixed(_)) {
        return None;
    }
    let form = form_of(part, values);
    if let Some(pattern) = form.pattern() {
        let position = parts[..index].iter().filter(|other| form_of(other, values) == form).count();
        return pattern.find_iter(text).nth(position).map(|found| found.as_str());
    }
    let rendered = rendered(part, values);
    let fixed = |index: Option<usize>| match index.and_then(|index| parts.get(index)) {
        Some(Part::Fixed(text)) => text.as_str(),
        _ => "",
    };
    let before = fixed(index.checked_sub(1)).rsplit('\n').next().unwrap_or_default();
    let after = fixed(Some(index + 1)).chars().next().unwrap_or('\n');
    let is_new = |word: &&str| !parts.iter().any(|part| matches!(part, Part::Fixed(fixed) if fixed.contains(word)));
    let of_its_shape = |text: &'a str| {
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() == rendered.len());
        let mut words: Vec<_> = words.filter(is_new).collect();
        words.dedup();
        words.pop().filter(|_| words.is_empty() && rendered.len() >= SHORTEST_BY_SHAPE)
    };

    // The same line may stand in several sections, which are then told apart by their order.
    let earlier = parts[..index].iter().filter(|part| matches!(part, Part::Fixed(_)));
    let position = earlier.map(|part| fill(std::slice::from_ref(part), &|_| String::new()).matches(before).count());
    let mut starts = text.match_indices(before).filter(|_| before.chars().any(char::is_alphanumeric));
    match starts.nth(position.sum::<usize>().saturating_sub(1)) {
        Some((start, _)) => {
            let gap = text[start + before.len()..].split([after, '\n']).next()?;
            if may_stand_for(part, gap, false, values) { Some(gap) } else { gap.get(..rendered.len()) }
        }
        None => of_its_shape(text),
    }
}

fn is_word(text: &str) -> bool {
    text.chars().all(char::is_alphanumeric)
}

fn form_of(part: &Part, values: &[Value]) -> Form {
    match part {
        Part::Slot(Slot { value, spelling: Spelling::Plain }) => values[*value].form,
        _ => Form::Token,
    }
}

fn rendered(part: &Part, values: &[Value]) -> String {
    fill(std::slice::from_ref(part), &|slot| slot.spelling.of(&values[slot.value].first))
}
