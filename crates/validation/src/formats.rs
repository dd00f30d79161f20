//! The formats of strings that the server checks. It ignores any other.
//!
//! Its parsers have quirks, which differ between versions. So most formats have a test for what every server takes and
//! one for what none does, and leave the rest undecided.

use std::net::{IpAddr, Ipv4Addr};

use crate::metadata::is_subdomain;
use crate::{is_match, time, verdict};

pub(crate) fn has_format(text: &str, format: &str) -> Option<bool> {
    let digits = || text.chars().filter(char::is_ascii_digit).count();
    match format.replace('-', "").as_str() {
        "date" => Some(time::is_date(text)),
        "datetime" => time::is_date_time(text),
        "duration" => time::is_duration(text),
        "uri" => is_uri(text),
        "email" => verdict(is_match!(r"^[a-zA-Z0-9_+-]+(\.[a-zA-Z0-9_+-]+)*@[a-z0-9-]+(\.[a-z0-9-]+)*$", text), {
            !text.contains('@') || text.starts_with('@') || text.ends_with('@')
        }),
        "hostname" => is_host_name(text),
        "ipv4" => despite_zeros(text, |text| text.contains('.') && text.parse::<IpAddr>().is_ok()),
        "ipv6" => despite_zeros(text, |text| text.contains(':') && text.parse::<IpAddr>().is_ok()),
        "cidr" => despite_zeros(text, is_cidr),
        "mac" => is_mac(text),
        "uuid" => Some(uuid_digits(text).is_some()),
        "uuid3" => Some(uuid_digits(text).is_some_and(|digits| digits[12] == b'3')),
        "uuid4" => Some(uuid_digits(text).is_some_and(|digits| digits[12] == b'4' && b"89ab".contains(&digits[16]))),
        "uuid5" => Some(uuid_digits(text).is_some_and(|digits| digits[12] == b'5' && b"89ab".contains(&digits[16]))),
        "bsonobjectid" => Some(text.len() == 24 && text.chars().all(|c| c.is_ascii_hexdigit())),
        "byte" => is_base64(text),
        "hexcolor" => Some(is_match!(r"^#?([0-9a-fA-F]{3}){1,2}$", text)),
        "rgbcolor" => verdict(false, !text.starts_with("rgb(")),
        "ssn" => verdict(is_match!(r"^[0-9]{3}-[0-9]{2}-[0-9]{4}$", text), digits() != 9),
        "isbn" | "isbn10" | "isbn13" => verdict(false, !(9..=13).contains(&digits())),
        "creditcard" => verdict(false, !(13..=19).contains(&digits())),
        // Servers before 1.34 ignore these two.
        "k8sshortname" => verdict(is_subdomain(text) && text.len() <= 63 && !text.contains('.'), false),
        "k8slongname" => verdict(is_subdomain(text), false),
        _ => Some(true),
    }
}

/// Whether the text is a URL with a scheme, or an absolute path.
pub(crate) fn is_uri(text: &str) -> Option<bool> {
    let is_plain = is_match!(r"^([a-z][a-z0-9+.-]*://[a-zA-Z0-9.-]+(:[0-9]+)?)?(/[a-zA-Z0-9._~/:@=&?+,-]*)?$", text);
    let has_start = text == "*" || is_match!(r"^(/|[a-zA-Z][a-zA-Z0-9+.-]*:)", text);
    verdict(is_plain && has_start, !has_start || text.contains(|c: char| c.is_ascii_control()))
}

fn is_host_name(text: &str) -> Option<bool> {
    let is_too_long = text.len() > 255 || text.split('.').any(|label| label.len() > 63);
    let is_plain = is_match!(r"^[a-zA-Z0-9]+$|^([a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?\.)+[a-zA-Z]{2,}$", text);
    // The server takes symbols, such as `+`, for letters.
    let has_stray = text.contains(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && !"-.$+<=>^`|~".contains(c));
    let has_bad_label = text.split('.').any(|label| label.is_empty() || label.starts_with('-'));
    verdict(is_plain && !is_too_long, is_too_long || has_stray || has_bad_label)
}

/// Applies a strict test of an address. Some of the server's parsers allow leading zeros in its numbers.
fn despite_zeros(text: &str, test: fn(&str) -> bool) -> Option<bool> {
    let mut trimmed = String::new();
    for part in text.split_inclusive(['.', ':', '/']) {
        let rest = part.trim_start_matches('0');
        if rest.len() < part.len() && !rest.starts_with(|c: char| c.is_ascii_hexdigit()) {
            trimmed.push('0');
        }
        trimmed += rest;
    }
    verdict(test(text), !test(&trimmed))
}

pub(crate) fn is_cidr(text: &str) -> bool {
    let Some((address, bits)) = text.split_once('/') else { return false };
    let most = if address.parse::<Ipv4Addr>().is_ok() { 32 } else { 128 };
    address.parse::<IpAddr>().is_ok()
        && bits.parse::<u8>().is_ok_and(|count| count <= most && count.to_string() == bits)
}

fn is_mac(text: &str) -> Option<bool> {
    let is_plain = is_match!(r"^[0-9a-fA-F]{2}((:[0-9a-fA-F]{2}){5}|(-[0-9a-fA-F]{2}){5})$", text);
    let digits = text.replace([':', '-', '.'], "");
    verdict(is_plain, ![12, 16, 40].contains(&digits.len()) || !digits.chars().all(|c| c.is_ascii_hexdigit()))
}

/// The 32 digits of a UUID, in lower case. None if the text is no UUID.
fn uuid_digits(text: &str) -> Option<[u8; 32]> {
    let is_uuid = is_match!(r"^[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}$", text);
    text.replace('-', "").to_ascii_lowercase().as_bytes().try_into().ok().filter(|_| is_uuid)
}

fn is_base64(text: &str) -> Option<bool> {
    let test = |text: &str| text.len().is_multiple_of(4) && is_match!(r"^[A-Za-z0-9+/]*={0,2}$", text);
    verdict(!text.is_empty() && test(text), !test(&text.replace(['\r', '\n'], "")))
}
