//! Reads the generated values of a template from the text of another release, whose settings may differ.

use std::cmp::Reverse;

use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{FieldPath, FileName, Node, Segment};

use super::pairing::counterpart;
use super::template::{Part, Slot, Spelling, decoded, fill};
use super::tokens::{Form, Value, words};

/// The shortest value that is recognised by its length alone.
const SHORTEST_BY_SHAPE: usize = 8;
/// What charts write where they have no password.
const BLANKS: [&str; 7] = ["", "\"\"", "null", "none", "false", "off", "disabled"];
/// Stands on both sides of a part's index while a template is parsed as a document.
const MARK: &str = "WINDLASSPART";

/// What a text has in the slots of a template.
#[derive(Default)]
pub(super) struct Reading {
    pub found: Vec<(Slot, String)>,
    /// The text has all the fixed parts, a value in each slot, and nothing else.
    pub is_exact: bool,
    /// The text says that a slot has no value.
    pub has_blank: bool,
}

impl Reading {
    pub fn get(&self, slot: Slot) -> Option<&str> {
        self.found.iter().find(|(other, _)| *other == slot).map(|(_, text)| text.as_str())
    }
}

/// The text of a part that is not fixed, with the part's index.
type Gap = (usize, String);

pub(super) fn read(parts: &[Part], text: &str, values: &[Value]) -> Reading {
    let reader = Reader { parts, text, values };
    let exact = reader.exactly();
    let mut reading = Reading { is_exact: exact.is_some(), ..Reading::default() };
    for (index, gap) in exact.unwrap_or_else(|| reader.loosely(true)) {
        match &parts[index] {
            Part::Fixed(_) => {}
            Part::Slot(_) if BLANKS.contains(&gap.trim()) => reading.has_blank = true,
            Part::Slot(slot) => {
                let plain = slot.spelling.undone(&gap).filter(|_| slot.spelling != Spelling::Plain);
                reading.found.push((*slot, gap));
                reading.found.extend(plain.map(|text| (Slot { spelling: Spelling::Plain, ..*slot }, text)));
            }
            Part::Encoded(inner) => {
                let inner = decoded(&gap).map(|text| read(inner, &text, values)).unwrap_or_default();
                reading.is_exact &= inner.is_exact;
                reading.has_blank |= inner.has_blank;
                reading.found.extend(inner.found);
            }
        }
    }
    reading.is_exact &= !reading.has_blank;
    reading
}

struct Reader<'a> {
    parts: &'a [Part],
    text: &'a str,
    values: &'a [Value],
}

impl Reader<'_> {
    /// The gaps of a text that has the template's fixed parts.
    fn exactly(&self) -> Option<Vec<Gap>> {
        let mut gaps = Vec::new();
        let mut rest = self.text;
        for (index, part) in self.parts.iter().enumerate() {
            if let Part::Fixed(fixed) = part {
                rest = rest.strip_prefix(fixed.as_str())?;
                continue;
            }
            let end = match &self.parts[index + 1..] {
                [] => rest.len(),
                [Part::Fixed(last)] => rest.strip_suffix(last.as_str())?.len(),
                // A block of PEM has line breaks, and a time has spaces, of its own.
                _ if let Some(own) = self.form(index).pattern().and_then(|pattern| pattern.find(rest)) => own.end(),
                [Part::Fixed(next), ..] if self.has_own_length(index, rest, next) => self.rendered(index).len(),
                [Part::Fixed(next), ..] => rest.find(next.as_str())?,
                _ => self.rendered(index).len(),
            };
            let gap;
            (gap, rest) = rest.split_at_checked(end)?;
            if !(matches!(self.parts, [Part::Encoded(_)]) || self.may_be(index, gap)) {
                return None;
            }
            gaps.push((index, gap.to_owned()));
        }
        rest.is_empty().then_some(gaps)
    }

    /// Whether `next` follows where the rendered value would end. A value may itself hold a short `next`.
    fn has_own_length(&self, index: usize, rest: &str, next: &str) -> bool {
        rest.get(self.rendered(index).len()..).is_some_and(|after| after.starts_with(next))
    }

    fn may_be(&self, index: usize, gap: &str) -> bool {
        if let Some(pattern) = self.form(index).pattern() {
            return pattern.is_match(gap) && pattern.replace_all(gap, "").trim().is_empty();
        }
        let rendered = self.rendered(index);
        // A value of the rendered shape with more after it is followed by a setting that has since gone.
        let is_followed = rendered.len() >= SHORTEST_BY_SHAPE
            && rendered.chars().all(char::is_alphanumeric)
            && gap.find(|c: char| !c.is_alphanumeric()) == Some(rendered.len());
        self.parts.len() == 1 || !(is_followed || (gap.contains('\n') && !rendered.contains('\n')))
    }

    /// The gaps of a text whose settings have changed. Each is looked for by itself, and may not be there.
    fn loosely(&self, may_be_document: bool) -> Vec<Gap> {
        let open = (0..self.parts.len()).filter(|index| !matches!(self.parts[*index], Part::Fixed(_)));
        let (tokens, formed): (Vec<_>, Vec<_>) = open.partition(|index| self.form(*index) == Form::Token);
        let in_document = if may_be_document { self.in_document() } else { None };
        let mut gaps = in_document.unwrap_or_else(|| self.by_context(&tokens));
        gaps.retain(|(index, _)| tokens.contains(index));
        if let ([], [only]) = (&gaps[..], &tokens[..]) {
            gaps.extend(self.by_what_follows(*only).or_else(|| self.by_shape(*only)));
        }
        if gaps.is_empty() && !self.text.trim_end().contains('\n') {
            gaps = self.by_position(&tokens);
        }
        for index in &formed {
            let form = self.form(*index);
            let position = formed.iter().filter(|other| *other < index && self.form(**other) == form).count();
            let found = form.pattern().and_then(|pattern| pattern.find_iter(self.text).nth(position));
            gaps.extend(found.map(|found| (*index, found.as_str().to_owned())));
        }
        gaps
    }

    /// The gaps of a text in YAML or JSON, each from the field that holds it. None if this is no such text.
    fn in_document(&self) -> Option<Vec<Gap>> {
        let marked = self.parts.iter().enumerate().map(|(index, part)| match part {
            Part::Fixed(fixed) => fixed.clone(),
            _ => format!("{MARK}{index}{MARK}"),
        });
        let parse = |text: &str| {
            let documents = Node::from(yaml::parse(text, FileName::new("text"), Dialect::Settings).ok()?);
            documents.as_list()?.iter().all(|it| it.as_map().is_some() || it.as_list().is_some()).then_some(documents)
        };
        let (own, other) = (parse(&String::from_iter(marked))?, parse(self.text)?);
        let mut fields = Vec::new();
        marked_fields(&own, FieldPath::default(), &mut fields);

        let mut gaps = Vec::new();
        for (path, field) in fields {
            let Some(found) =
                counterpart(&path, &own, &other).filter(|it| it.as_map().is_none() && it.as_list().is_none())
            else {
                continue;
            };
            let text = found.as_str().map_or_else(|| found.to_json(), String::from);
            let pieces = field.split(MARK).enumerate().filter(|(_, piece)| !piece.is_empty());
            let (indexes, parts): (Vec<_>, Vec<_>) = pieces
                .map(|(position, piece)| {
                    match piece.parse::<usize>().ok().filter(|it| position % 2 == 1 && *it < self.parts.len()) {
                        Some(index) => (index, self.parts[index].clone()),
                        None => (0, Part::Fixed(piece.into())),
                    }
                })
                .unzip();
            let inner = Reader { parts: &parts, text: &text, values: self.values };
            for (index, gap) in inner.exactly().unwrap_or_else(|| inner.loosely(false)) {
                // The parser has undone any escapes, and the gap is wanted as it is written.
                let written = Spelling::ALL.iter().map(|spelling| spelling.of(&gap)).find(|it| self.text.contains(it));
                gaps.extend(written.map(|gap| (indexes[index], gap)));
            }
        }
        Some(gaps)
    }

    /// The gaps that follow the same words as in the template. Where lines start alike, the lines above decide.
    fn by_context(&self, tokens: &[usize]) -> Vec<Gap> {
        let mut candidates = Vec::new();
        for &index in tokens {
            let before = self.fixed(index.checked_sub(1));
            let line = before.rsplit('\n').next().unwrap_or_default();
            let line = line.trim_start_matches(|c: char| !c.is_alphanumeric());
            if line.is_empty() {
                continue;
            }
            let starts_in = |text: &str| {
                let is_in_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
                let starts = text.match_indices(line).map(|(start, _)| start);
                Vec::from_iter(starts.filter(|start| !text[..*start].trim_end_matches('-').ends_with(is_in_name)))
            };
            let starts = starts_in(self.text);
            let rivals = (0..self.parts.len()).map(|index| starts_in(self.fixed(Some(index))).len());
            let is_alone = starts.len() == 1 && rivals.sum::<usize>() == 1;
            for start in starts.into_iter().map(|start| start + line.len()) {
                let shared =
                    before.bytes().rev().zip(self.text[..start].bytes().rev()).take_while(|(a, b)| a == b).count();
                let above = &before.as_bytes()[before.len() - shared..before.len() - line.len()];
                if is_alone || above.iter().any(u8::is_ascii_alphanumeric) {
                    candidates.push((Reverse(shared), index, start));
                }
            }
        }
        candidates.sort_unstable();
        let mut taken: Vec<(usize, usize)> = Vec::new();
        for (_, index, start) in candidates {
            if taken.iter().all(|other| other.0 != index && other.1 != start) {
                taken.push((index, start));
            }
        }
        let gap = |(index, start): (usize, usize)| {
            let after = self.fixed(Some(index + 1)).chars().next().filter(|c| !c.is_alphanumeric()).unwrap_or('\n');
            let gap = self.text[start..].split([after, '\n']).next()?;
            let is_whole = self.may_be(index, gap) && !self.fixed(Some(index + 1)).starts_with(char::is_alphanumeric);
            Some((index, if is_whole { gap } else { gap.get(..self.rendered(index).len())? }.to_owned()))
        };
        taken.into_iter().filter_map(gap).collect()
    }

    /// The gaps of a line that has the template's very punctuation, and words of the rendered lengths in its slots.
    fn by_position(&self, tokens: &[usize]) -> Vec<Gap> {
        let texts = Vec::from_iter((0..self.parts.len()).map(|index| self.rendered(index)));
        let own = Vec::from_iter(
            texts.iter().enumerate().flat_map(|(index, text)| words(text).into_iter().map(move |it| (index, it))),
        );
        let others = words(self.text);
        let fits = |((index, own), other): (&(usize, &str), &&str)| match own.starts_with(char::is_alphanumeric) {
            true => !tokens.contains(index) || own.len() == other.len(),
            false => own == other,
        };
        if own.len() != others.len() || !own.iter().zip(&others).all(fits) {
            return Vec::new();
        }
        let gap =
            |index: usize| own.iter().zip(&others).filter(|(own, _)| own.0 == index).map(|(_, other)| *other).collect();
        tokens.iter().map(|index| (*index, gap(*index))).collect()
    }

    /// A gap of the rendered length between the same character and the same rest of its line as in the template.
    fn by_what_follows(&self, index: usize) -> Option<Gap> {
        let separator = self.fixed(index.checked_sub(1)).chars().next_back().filter(|c| !c.is_alphanumeric())?;
        let after = self.fixed(Some(index + 1)).split('\n').next().unwrap_or_default();
        let length = self.rendered(index).len();
        let gaps = self.text.lines().filter_map(|line| {
            let line = line.strip_suffix(after)?;
            let (before, gap) = line.split_at_checked(line.len().checked_sub(length)?)?;
            (before.ends_with(separator) && !gap.contains(separator) && self.is_new(gap)).then_some(gap)
        });
        // Among many lines, a short one may fit by chance.
        let is_telling = length >= SHORTEST_BY_SHAPE || self.text.lines().count() == 1;
        if let ([only], true) = (&Vec::from_iter(gaps)[..], is_telling) { Some((index, (*only).into())) } else { None }
    }

    fn is_new(&self, word: &str) -> bool {
        !self.parts.iter().any(|part| matches!(part, Part::Fixed(fixed) if fixed.contains(word)))
    }

    /// The one word of the text that is like the rendered value, and that the template does not have.
    fn by_shape(&self, index: usize) -> Option<Gap> {
        let rendered = self.rendered(index);
        let length = Some(rendered.len()).filter(|length| *length >= SHORTEST_BY_SHAPE)?;
        let has_prefix = self.fixed(index.checked_sub(1)).ends_with(char::is_alphanumeric);
        let has_suffix = self.fixed(Some(index + 1)).starts_with(char::is_alphanumeric);
        let words = self.text.split(|c: char| !c.is_alphanumeric() && !rendered.contains(c));
        let likes = words.filter_map(|word| match (has_prefix, has_suffix) {
            (true, false) => word.get(word.len().checked_sub(length)?..),
            (false, true) => word.get(..length),
            _ => Some(word).filter(|word| word.len() == length),
        });
        let mut likes = Vec::from_iter(likes.filter(|word| self.is_new(word)));
        likes.dedup();
        if let [only] = likes[..] { Some((index, only.into())) } else { None }
    }

    fn fixed(&self, index: Option<usize>) -> &str {
        if let Some(Part::Fixed(text)) = index.and_then(|index| self.parts.get(index)) { text } else { "" }
    }

    fn form(&self, index: usize) -> Form {
        match self.parts[index] {
            Part::Slot(Slot { value, spelling: Spelling::Plain }) => self.values[value].form,
            _ => Form::Token,
        }
    }

    fn rendered(&self, index: usize) -> String {
        fill(&self.parts[index..=index], &|slot| slot.spelling.of(&self.values[slot.value].first))
    }
}

fn marked_fields<'a>(node: &'a Node, path: FieldPath, found: &mut Vec<(FieldPath, &'a str)>) {
    for (index, item) in node.items_at(&[]).iter().enumerate() {
        marked_fields(item, path.join(Segment::Index(index)), found);
    }
    for (key, value) in node.entries_at(&[]) {
        marked_fields(value, path.join(Segment::Field(key.clone())), found);
    }
    found.extend(node.as_str().filter(|text| text.contains(MARK)).map(|text| (path, text)));
}
