//! Argo CD's functions that make names.

use super::{Arguments, Function, Outcome};

pub const ALL: &[Function] = &[("normalize", 1..=1, |a| Ok(normalize(a.text(0)?).into())), ("slugify", 1..=3, slugify)];

/// Makes a name that Kubernetes accepts for most kinds.
pub fn normalize(text: &str) -> String {
    let allowed = |character: char| if matches!(character, 'a'..='z' | '0'..='9' | '.') { character } else { '-' };
    let name: String = text.to_lowercase().chars().map(allowed).take(253).collect();
    name.trim_matches(['-', '.']).to_owned()
}

/// The arguments are an optional length, whether to cut between words, and the text.
fn slugify(a: Arguments) -> Outcome {
    let last = a.values.len() - 1;
    let length = if last > 0 { a.count(0)? } else { 50 };
    let cuts_between_words = last < 2 || a.flag(1)?;
    let mut name = normalize(a.text(last)?);
    if !cuts_between_words {
        name.truncate(length);
    }
    let mut slug = name.split(['-', '.']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    if length > 0 && slug.len() > length {
        slug.truncate(slug[..=length].rfind('-').unwrap_or(length));
    }
    Ok(slug.into())
}
