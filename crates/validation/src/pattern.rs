//! Compiles regular expressions in Go's dialect, RE2, by spelling them for the crate `regex`.
//!
//! | in Go | in `regex` |
//! |---|---|
//! | `\d`, `\s`, `\w` and `\b` know only ASCII | they know Unicode |
//! | `[`, `&&`, `--` and `~~` in a class are characters | they nest and combine classes |
//! | a `{` that begins no count is a character, and so is `\<` | the one is an error, and the other begins a word |
//! | `\Q...\E` quotes, and `\012` is octal | neither exists |
//!
//! `regex` also makes a copy of a class for each repetition, and so refuses `\pL{1,256}` as too large. Therefore a Unicode
//! class is cut down to ASCII and the other characters of the text at hand, which changes no match in that text.

use std::collections::{BTreeSet, HashMap};

use regex::Regex;

use crate::is_match;

/// The expressions that have been asked for, each as it was last compiled.
#[derive(Default)]
pub(crate) struct Patterns(HashMap<String, Compiled>);

struct Compiled {
    /// None if the expression cannot be spelt with certainty.
    regex: Option<Regex>,
    /// The characters beyond ASCII that its Unicode classes know.
    alphabet: BTreeSet<char>,
}

impl Patterns {
    /// Gives an expression that is right for `text`, and perhaps for no other.
    pub fn get(&mut self, pattern: &str, text: &str) -> Option<&Regex> {
        if !self.has_compiled(pattern, text) {
            let alphabet = alphabet(pattern, text).collect();
            let spelt = Speller { rest: pattern, out: String::new(), alphabet: &alphabet }.spell();
            let regex = spelt.and_then(|spelt| Regex::new(&spelt).ok());
            self.0.insert(pattern.into(), Compiled { regex, alphabet });
        }
        self.0.get(pattern)?.regex.as_ref()
    }

    pub fn has_compiled(&self, pattern: &str, text: &str) -> bool {
        self.0.get(pattern).is_some_and(|compiled| alphabet(pattern, text).all(|it| compiled.alphabet.contains(&it)))
    }
}

/// The characters beyond ASCII that the Unicode classes of `pattern` must know to judge `text`.
fn alphabet(pattern: &str, text: &str) -> impl Iterator<Item = char> {
    let has_classes = pattern.contains(r"\p") || pattern.contains(r"\P");
    (if has_classes { text } else { "" }).chars().filter(|character| !character.is_ascii())
}

struct Speller<'a> {
    rest: &'a str,
    out: String,
    alphabet: &'a BTreeSet<char>,
}

/// What an escape, or a character within a class, stands for.
enum Atom {
    Character(char),
    Class(String),
}

fn literal(character: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(character))
}

impl<'a> Speller<'a> {
    fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next();
        self.rest = characters.as_str();
        next
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// Takes the text up to `end`, and that too.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (text, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(text)
    }

    fn push(&mut self, atom: Atom) {
        self.out += &match atom {
            Atom::Character(character) => literal(character),
            Atom::Class(class) => class,
        };
    }

    fn spell(mut self) -> Option<String> {
        while let Some(character) = self.next() {
            match character {
                '\\' if self.skip("Q") => {
                    let quoted = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
                    quoted.chars().for_each(|character| self.push(Atom::Character(character)));
                }
                '\\' if self.skip("A") => self.out += r"\A",
                '\\' if self.skip("z") => self.out += r"\z",
                '\\' if self.skip("b") => self.out += r"(?-u:\b)",
                '\\' if self.skip("B") => self.out += r"(?-u:\B)",
                '\\' => self.escape().map(|atom| self.push(atom))?,
                '[' => self.class()?,
                '(' if self.skip("?P<") || self.skip("?<") => self.until(">").map(|_| self.out.push('('))?,
                '(' if self.rest.starts_with('?') && !is_match!(r"^\?[imsU-]*[:)]", self.rest) => return None,
                '(' if self.skip("?") => {
                    let (flags, rest) = self.rest.split_at(self.rest.find([':', ')'])? + 1);
                    self.out += &format!("(?{flags}");
                    self.rest = rest;
                }
                '{' if is_match!(r"^(0|[1-9][0-9]*)(,(0|[1-9][0-9]*)?)?\}", self.rest) => {
                    let count = self.until("}")?;
                    self.out += &format!("{{{count}}}");
                }
                '(' | ')' | '|' | '*' | '+' | '?' | '.' | '^' | '$' => self.out.push(character),
                _ => self.push(Atom::Character(character)),
            }
        }
        Some(self.out)
    }

    /// Spells a class, whose `[` has been taken.
    fn class(&mut self) -> Option<()> {
        let start = if self.skip("^") { "[^" } else { "[" };
        self.out += start;
        // A `]` that comes first is a character.
        loop {
            if is_match!(r"^\[:\^?[a-z]+:\]", self.rest) {
                let name = self.until("]")?;
                self.out += &format!("{name}]");
            } else {
                let first = self.member()?;
                let may_begin_range = matches!(first, Atom::Character(_)) && !self.rest.starts_with("-]");
                self.push(first);
                if may_begin_range && self.skip("-") {
                    let last @ Atom::Character(_) = self.member()? else { return None };
                    self.out.push('-');
                    self.push(last);
                }
            }
            if self.skip("]") {
                self.out.push(']');
                return Some(());
            }
        }
    }

    fn member(&mut self) -> Option<Atom> {
        if self.skip("\\") { self.escape() } else { self.next().map(Atom::Character) }
    }

    /// Reads an escape, whose `\` has been taken.
    fn escape(&mut self) -> Option<Atom> {
        let letter = self.next()?;
        let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
        let class = |members: &str| Some(Atom::Class(format!("[{negation}{members}]")));
        let character = match letter {
            'd' | 'D' => return class("0-9"),
            's' | 'S' => return class(r"\t\n\f\r\x20"),
            'w' | 'W' => return class("0-9A-Za-z_"),
            'p' | 'P' => {
                let name = if self.skip("{") { self.until("}")?.to_owned() } else { self.next()?.to_string() };
                let (escape, name) = name.strip_prefix('^').map_or(('p', name.as_str()), |name| ('P', name));
                let others: String = self.alphabet.iter().copied().map(literal).collect();
                let members = format!(r"\{escape}{{{name}}}&&[\x00-\x7f{others}]");
                // Go's versions disagree on whether the category C has the characters that are not assigned.
                return if name == "C" { None } else { class(&members) };
            }
            'x' => {
                let digits = match self.skip("{") {
                    true => self.until("}")?.to_owned(),
                    false => String::from_iter([self.next()?, self.next()?]),
                };
                char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
            }
            '0'..='7' => {
                let more = self.rest.chars().take(2).take_while(|digit| digit.is_digit(8)).count();
                let (digits, rest) = self.rest.split_at(more);
                self.rest = rest;
                char::from_u32(u32::from_str_radix(&format!("{letter}{digits}"), 8).ok()?)?
            }
            'a' => '\x07',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            _ if letter.is_ascii() && !letter.is_ascii_alphanumeric() => letter,
            _ => return None,
        };
        Some(Atom::Character(character))
    }
}
