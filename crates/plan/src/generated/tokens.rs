//! Splits two renderings of a text into what they share and the values that were generated.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::civil::Date;
use regex::Regex;
use similar::Algorithm;

use super::pairing::reordered;
use super::template::{Part, Slot, Spelling, decoded};

/// The shortest value that is recognised within other text.
const SHORTEST_KNOWN: usize = 4;
/// Two renderings share this many letters and digits in a row only where the text is fixed.
const SHORTEST_FIXED: usize = 3;
/// How the base64 of a block of PEM starts, as in a webhook's caBundle.
pub(crate) const ENCODED_PEM: &str = "LS0tLS1CRUdJTi";
/// The punctuation of UUIDs and of base64.
const IN_VALUES: &str = "-_+/=";
/// While a text is split, each part that is known stands in it as one character of this private plane.
const FIRST_MARK: u32 = 0x10_0000;

fn pattern(text: &str) -> Option<Regex> {
    Regex::new(text).ok()
}

static PEM: LazyLock<Option<Regex>> =
    LazyLock::new(|| pattern(r"-----BEGIN [A-Z0-9 ]+-----[^-]+-----END [A-Z0-9 ]+-----"));
static BCRYPT: LazyLock<Option<Regex>> = LazyLock::new(|| pattern(r"\$2[aby]\$[0-9]{2}\$[./A-Za-z0-9]{53}"));
static BASE64: LazyLock<Option<Regex>> = LazyLock::new(|| pattern(r"[A-Za-z0-9+/]{12,}={0,2}"));
/// A date with or without its time, in the layouts that Go names.
pub(crate) static TIME: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let zone = r"(Z| ?[+-][0-9]{2}:?[0-9]{2})?( [A-Z]{3,5}| [+-][0-9]{2,4})?( m=\+[0-9.]+)?";
    let clock = format!(r"[0-9]{{2}}[:.-]?[0-9]{{2}}([:.-]?[0-9]{{2}}(\.[0-9]+)?)?{zone}");
    let numeric = format!(r"20[0-9]{{2}}[-./][01][0-9][-./][0-3][0-9]([T _-]{clock})?");
    let month = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)";
    let named =
        format!(r"[A-Z][a-z]{{2}},? +([0-9]{{1,2}} {month} 20[0-9]{{2}} {clock}|{month} +[0-9]+ {clock} 20[0-9]{{2}})");
    let local = format!(
        r"([0-9]{{2}}[./][0-9]{{2}}[./]|[0-9]{{1,2}} {month}[a-z]* |{month}[a-z]* [0-9]{{1,2}}, )20[0-9]{{2}}(,? {clock})?"
    );
    pattern(&format!(r"{numeric}|{named}|{local}|(?-u:\b)[0-2][0-9]:[0-5][0-9]:[0-5][0-9](?-u:\b)"))
});

/// What a generated value looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Pem,
    Bcrypt,
    Time,
    /// Anything else.
    Token,
}

impl Form {
    pub fn pattern(self) -> Option<&'static Regex> {
        match self {
            Self::Pem => PEM.as_ref(),
            Self::Bcrypt => BCRYPT.as_ref(),
            Self::Time => TIME.as_ref(),
            Self::Token => None,
        }
    }
}

/// A generated value, as each of the two renderings has it.
#[derive(Debug)]
pub(super) struct Value {
    pub first: String,
    pub second: String,
    pub form: Form,
}

impl Value {
    /// `present` with the start and the end that both renderings have, if those are too long to be alike by chance.
    ///
    /// They are settings that stand in one word with the value. They are no fixed parts of the template, since any
    /// next character may be alike by chance, and so where the value starts is not known.
    pub fn with_settings(&self, present: &str) -> String {
        let Self { first, second, .. } = self;
        if first.ends_with('=') {
            // The end of base64 is alike by chance far too often.
            return present.into();
        }
        let head = first.bytes().zip(second.bytes()).take_while(|(a, b)| a == b).count();
        let tail = first.bytes().rev().zip(second.bytes().rev()).take_while(|(a, b)| a == b).count();
        let shortest = match first {
            text if text.bytes().all(|c| c.is_ascii_digit()) => 8,
            text if text.bytes().all(|c| c.is_ascii_hexdigit() || c == b'-') => 7,
            text if text.bytes().all(|c| c.is_ascii_lowercase()) => 6,
            _ => 4,
        };
        let has_other = |part: Option<&str>| part.is_some_and(|part| !present.contains(part));
        let has_other_start = head >= shortest && has_other(first.get(..head.saturating_sub(2).max(shortest)));
        let has_other_end =
            tail >= shortest && has_other(first.get(first.len() - tail.saturating_sub(2).max(shortest).min(tail)..));
        let random = first.len().saturating_sub(head.max(tail));
        let joined = match (has_other_start, has_other_end) {
            _ if self.form != Form::Token || random == 0 || first.len() != second.len() => None,
            (false, false) => None,
            (true, false) => first.get(..head).zip(present.get(present.len().saturating_sub(random)..)),
            (false, true) => present.get(..random).zip(first.get(random..)),
            (true, true) => Some((first.as_str(), "")),
        };
        joined.map_or_else(|| present.into(), |(start, end)| [start, end].concat())
    }
}

/// Makes the template of two renderings of a text. `values` are those found so far, and gain the new ones.
pub(super) fn split(first: &str, second: &str, values: &mut Vec<Value>) -> Vec<Part> {
    // The lines of a block of PEM would be paired by chance.
    let reordered = if first.contains("-----BEGIN ") { None } else { reordered(first, second) };
    split_in_order(first, reordered.as_deref().unwrap_or(second), values)
}

fn split_in_order(first: &str, second: &str, values: &mut Vec<Value>) -> Vec<Part> {
    if first == second {
        return vec![Part::Fixed(first.into())];
    }
    let mut splitter = Splitter { texts: [first.into(), second.into()], marked: Vec::new(), values };
    // A looked-up block of PEM is disguised by a line break alone.
    if first.trim_end() == second.trim_end() || first.chars().chain(second.chars()).any(|c| mark_index(c).is_some()) {
        return vec![splitter.slot(first, second, Form::Token)];
    }
    for form in [Form::Pem, Form::Bcrypt] {
        splitter.mark_pairs(form.pattern(), |splitter, first, second| Some(splitter.slot(first, second, form)));
    }
    splitter.mark_pairs(BASE64.as_ref(), |splitter, first, second| {
        let is_text = |text: &String| text.chars().all(|c| c.is_ascii_graphic() || c.is_ascii_whitespace());
        let [first, second] = [first, second].map(|text| decoded(text).filter(is_text));
        Some(Part::Encoded(split(&first?, &second?, splitter.values)))
    });
    splitter.mark_known();
    splitter.mark_pairs(Form::Time.pattern(), |splitter, first, second| Some(splitter.slot(first, second, Form::Time)));
    splitter.into_parts()
}

/// The slot of a value, which is added to `values` unless it is known.
pub(super) fn slot(first: &str, second: &str, form: Form, values: &mut Vec<Value>) -> Part {
    let known = values.iter().position(|value| value.first == first && value.second == second);
    let value = known.unwrap_or_else(|| {
        values.push(Value { first: first.into(), second: second.into(), form });
        values.len() - 1
    });
    Part::Slot(Slot { value, spelling: Spelling::Plain })
}

struct Splitter<'a> {
    texts: [String; 2],
    /// The part that each mark stands for.
    marked: Vec<Part>,
    values: &'a mut Vec<Value>,
}

fn mark_index(c: char) -> Option<usize> {
    u32::from(c).checked_sub(FIRST_MARK).map(|index| index as usize)
}

impl Splitter<'_> {
    fn slot(&mut self, first: &str, second: &str, form: Form) -> Part {
        slot(first, second, form, self.values)
    }

    /// Puts a mark for `part` where the renderings have these two texts, if they have them equally often.
    fn mark(&mut self, pair: [&str; 2], part: Part) {
        let counts = [0, 1].map(|side| self.texts[side].matches(pair[side]).count());
        let mark = u32::try_from(self.marked.len()).ok().and_then(|index| char::from_u32(FIRST_MARK + index));
        if let Some(mark) = mark.filter(|_| counts[0] > 0 && counts[0] == counts[1]) {
            self.texts = [0, 1].map(|side| self.texts[side].replace(pair[side], &mark.to_string()));
            self.marked.push(part);
        }
    }

    /// Pairs the matches of a pattern in their order, and marks those that differ.
    fn mark_pairs(&mut self, pattern: Option<&Regex>, part_of: impl Fn(&mut Self, &str, &str) -> Option<Part>) {
        let Some(pattern) = pattern else { return };
        let [firsts, seconds] =
            self.texts.each_ref().map(|text| Vec::from_iter(pattern.find_iter(text).map(|it| it.as_str().to_owned())));
        if firsts.len() != seconds.len() {
            return;
        }
        for (first, second) in firsts.iter().zip(&seconds).filter(|(first, second)| first != second) {
            if let Some(part) = part_of(self, first, second) {
                self.mark([first, second], part);
            }
        }
    }

    /// Marks the values that other fields have, the longest first.
    fn mark_known(&mut self) {
        let mut known: Vec<_> =
            (0..self.values.len()).filter(|it| self.values[*it].first.len() >= SHORTEST_KNOWN).collect();
        known.sort_by_key(|index| std::cmp::Reverse(self.values[*index].first.len()));
        for value in known {
            let pair = [self.values[value].first.clone(), self.values[value].second.clone()];
            self.mark_quoted(value, &pair);
            for spelling in Spelling::ALL {
                let [first, second] = pair.each_ref().map(|text| spelling.of(text));
                self.mark([&first, &second], Part::Slot(Slot { value, spelling }));
            }
            let [first, second] = pair.map(|text| STANDARD.encode(text));
            self.mark([&first, &second], Part::Encoded(vec![Part::Slot(Slot { value, spelling: Spelling::Plain })]));
        }
    }

    /// Marks a value of any characters where it stands in quotes. The one that is kept may need escapes that it lacks.
    fn mark_quoted(&mut self, value: usize, pair: &[String; 2]) {
        if pair.iter().flat_map(|text| text.chars()).all(|c| c.is_alphanumeric() || IN_VALUES.contains(c)) {
            return;
        }
        let stands_in = |side: usize, text: &String| self.texts[side].contains(text);
        let in_yaml = [0, 1].map(|side| Some(Spelling::QuotedInYaml.of(&pair[side])).filter(|it| stands_in(side, it)));
        let is_in_json = |spelling: &Spelling| {
            [0, 1].iter().all(|side| stands_in(*side, &format!("\"{}\"", spelling.of(&pair[*side]))))
        };
        let in_json = [Spelling::InJson, Spelling::InJsonOfGo].into_iter().find(is_in_json);
        if in_yaml.iter().any(Option::is_some) {
            let texts = [0, 1].map(|side| in_yaml[side].as_deref().unwrap_or(&pair[side]));
            self.mark(texts, Part::Slot(Slot { value, spelling: Spelling::QuotedInYaml }));
        } else if let Some(spelling) = in_json {
            self.mark([&spelling.of(&pair[0]), &spelling.of(&pair[1])], Part::Slot(Slot { value, spelling }));
        }
    }

    /// Compares what is left word by word.
    fn into_parts(mut self) -> Vec<Part> {
        let texts = std::mem::take(&mut self.texts);
        let mut parts = Vec::new();
        for [first, second] in runs(&texts) {
            if first != second {
                let [first, second] = [0, 1].map(|side| self.unmarked([&first, &second][side], side));
                parts.push(self.slot(&first, &second, Form::Token));
                continue;
            }
            for c in first.chars() {
                match (mark_index(c).and_then(|index| self.marked.get(index)), parts.last_mut()) {
                    (Some(part), _) => parts.push(part.clone()),
                    (None, Some(Part::Fixed(fixed))) => fixed.push(c),
                    (None, _) => parts.push(Part::Fixed(c.into())),
                }
            }
        }
        parts
    }

    fn unmarked(&self, text: &str, side: usize) -> String {
        let text_of = |slot: Slot| {
            let value = &self.values[slot.value];
            slot.spelling.of([&value.first, &value.second][side])
        };
        let of_char = |c: char| match mark_index(c).and_then(|index| self.marked.get(index..=index)) {
            Some(part) => super::template::fill(part, &text_of),
            None => c.into(),
        };
        text.chars().map(of_char).collect()
    }
}

/// Cuts both texts into runs that are equal or differ. What they share by chance within a value is part of it.
fn runs([first, second]: &[String; 2]) -> Vec<[String; 2]> {
    let [firsts, seconds] = [words(first), words(second)];
    let operations = similar::capture_diff_slices(Algorithm::Myers, &firsts, &seconds);
    let pieces = operations.iter().map(|operation| {
        let (_, old, new) = operation.as_tag_tuple();
        [firsts[old].concat(), seconds[new].concat()]
    });
    let pieces = Vec::from_iter(pieces);
    let is_in_value = |c: char| c.is_alphanumeric() || IN_VALUES.contains(c);
    let differing = pieces.iter().filter(|[first, second]| first != second).flatten();
    let has_any_character = differing.clone().any(|text| !text.chars().all(is_in_value));
    let is_plain = differing.count() == 2
        && pieces.iter().all(|[a, b]| a == b || a.chars().chain(b.chars()).all(char::is_alphanumeric));
    let is_fixed = |text: &str| {
        text.chars().filter(|c| c.is_alphanumeric()).count() >= SHORTEST_FIXED
            || text.chars().any(|c| mark_index(c).is_some() || (!has_any_character && ":@ \n".contains(c)))
    };
    if !is_plain && !pieces.iter().any(|[first, second]| first == second && is_fixed(first)) {
        return vec![[first.clone(), second.clone()]];
    }

    let mut runs: Vec<[String; 2]> = Vec::new();
    for mut run in pieces {
        if run[0] != run[1] {
            let is_between = |[shared, _]: &[String; 2]| runs.len() > 1 && !is_fixed(shared) && !shared.contains('\n');
            let joined = match runs.last() {
                Some(last) if last[0] != last[1] => 1,
                Some(last) if is_between(last) => 2,
                _ => 0,
            };
            let earlier = runs.split_off(runs.len() - joined);
            run = [0, 1].map(|side| earlier.iter().chain([&run]).map(|run| run[side].as_str()).collect());
        }
        runs.push(run);
    }
    if has_any_character {
        for index in 1..runs.len() {
            widen_to_delimiter(&mut runs[index - 1..=index]);
        }
    }
    runs
}

/// Values of any characters often start or end alike. So a character between such a value and a delimiter is the value's.
fn widen_to_delimiter(neighbours: &mut [[String; 2]]) {
    let [left, right] = neighbours else { return };
    let is_stray = |mut outward: Vec<char>| {
        outward.resize(2, '\n');
        let is_own = "\"' \n".contains(outward[0]) || mark_index(outward[0]).is_some();
        (!is_own && "=:@\"' \n".contains(outward[1])).then_some(outward[0])
    };
    let is_wild =
        |run: &[String; 2]| run.iter().any(|it| !it.chars().all(|c| c.is_alphanumeric() || IN_VALUES.contains(c)));
    if left[0] == left[1] && is_wild(right) {
        if let Some(stray) = is_stray(left[0].chars().rev().take(2).collect()) {
            left.iter_mut().for_each(|text| _ = text.pop());
            right.iter_mut().for_each(|text| text.insert(0, stray));
        }
    } else if right[0] == right[1]
        && is_wild(left)
        && let Some(stray) = is_stray(right[0].chars().take(2).collect())
    {
        right.iter_mut().for_each(|text| _ = text.remove(0));
        left.iter_mut().for_each(|text| text.push(stray));
    }
}

/// Whether two numbers are times that lie close together: since 1970, or as `20060102` or `060102150405`.
pub(super) fn are_times(first: &str, second: &str) -> bool {
    let day = |text: &str| match text.len() {
        12 if !text.starts_with("20") => format!("20{}", text.get(..6)?).parse::<Date>().ok(),
        _ => text.get(..8).filter(|day| day.starts_with("20"))?.parse::<Date>().ok(),
    };
    let seconds = |text: &str| text.get(..10)?.parse::<u64>().ok().filter(|_| [10, 13, 16, 19].contains(&text.len()));
    let is_same_moment =
        seconds(first).zip(seconds(second)).is_some_and(|(first, second)| first.abs_diff(second) < 600);
    let is_same_day =
        day(first).zip(day(second)).is_some_and(|(first, second)| first.duration_until(second).as_hours().abs() <= 48);
    let is_numeric = |text: &str| text.bytes().all(|c| c.is_ascii_digit() || b"TZ-".contains(&c));
    is_numeric(first) && is_numeric(second) && (is_same_moment || is_same_day)
}

/// Splits a text into words, and single other characters.
pub(super) fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let end = rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len()).max(first.len_utf8());
        words.push(&rest[..end]);
        rest = &rest[end..];
    }
    words
}
