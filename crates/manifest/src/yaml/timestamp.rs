//! Dates and times, which kustomize respells and the writer must quote.

use std::ops::RangeInclusive;

use ecow::eco_format;

use crate::Text;

pub(super) struct Timestamp<'a> {
    date: [u32; 3],
    time: [u32; 3],
    fraction: &'a str,
    offset_minutes: i32,
}

#[inline]
pub(super) fn parse(text: &str) -> Option<Timestamp<'_>> {
    if text.as_bytes().get(4) == Some(&b'-') { Fields(text).timestamp() } else { None }
}

impl Timestamp<'_> {
    pub fn to_rfc3339(&self) -> Text {
        let [year, month, day] = self.date;
        let [hour, minute, second] = self.time;
        let fraction = self.fraction.get(..9).unwrap_or(self.fraction).trim_end_matches('0');
        let point = if fraction.is_empty() { "" } else { "." };
        let sign = if self.offset_minutes < 0 { '-' } else { '+' };
        let minutes = self.offset_minutes.abs();
        let zone = if minutes == 0 { "Z".into() } else { format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60) };
        eco_format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{point}{fraction}{zone}")
    }
}

/// The text that is still to be read.
struct Fields<'a>(&'a str);

impl<'a> Fields<'a> {
    /// A date alone, with `T`, a time and a zone, or with spaces and a time.
    fn timestamp(mut self) -> Option<Timestamp<'a>> {
        let year = self.number(4..=4, 0..=9999)?;
        let month = self.after(&['-'])?.number(1..=2, 1..=12)?;
        let day = self.after(&['-'])?.number(1..=2, 1..=days_in(year, month))?;
        let mut timestamp = Timestamp { date: [year, month, day], time: [0; 3], fraction: "", offset_minutes: 0 };
        if self.0.is_empty() {
            return Some(timestamp);
        }
        let has_zone = self.after(&['T', 't']).is_some();
        if !has_zone {
            self.0 = self.0.strip_prefix(' ')?.trim_start_matches(' ');
        }
        let hour = self.number(1..=2, 0..=23)?;
        let minute = self.after(&[':'])?.number(1..=2, 0..=59)?;
        timestamp.time = [hour, minute, self.after(&[':'])?.number(1..=2, 0..=59)?];
        if self.after(&['.', ',']).is_some() {
            timestamp.fraction = Some(self.digits()).filter(|digits| !digits.is_empty())?;
        }
        if has_zone && self.after(&['Z']).is_none() {
            let sign = if self.0.starts_with('-') { -1 } else { 1 };
            let hours = self.after(&['+', '-'])?.number(2..=2, 0..=24)?;
            timestamp.offset_minutes = sign * (hours * 60 + self.after(&[':'])?.number(2..=2, 0..=60)?) as i32;
        }
        self.0.is_empty().then_some(timestamp)
    }

    fn after(&mut self, any_of: &[char]) -> Option<&mut Self> {
        self.0 = self.0.strip_prefix(any_of)?;
        Some(self)
    }

    fn digits(&mut self) -> &'a str {
        let (digits, rest) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        self.0 = rest;
        digits
    }

    fn number(&mut self, length: RangeInclusive<usize>, range: RangeInclusive<u32>) -> Option<u32> {
        let digits = self.digits();
        digits.parse().ok().filter(|number| length.contains(&digits.len()) && range.contains(number))
    }
}

fn days_in(year: u32, month: u32) -> u32 {
    match month {
        2 => 28 + u32::from(year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400))),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}
