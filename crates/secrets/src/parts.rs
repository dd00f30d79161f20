//! The secrets within a value: the password of a URL, and the credentials in a file of settings.
//!
//! A program that reads such a value prints these by themselves. A Secret does not say which format it holds, so one
//! reading serves for env files, YAML, JSON, INI, XML, connection strings and command lines.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::bytes::Regex;
use windlass_manifest::{Node, decode_data, from_json};

use crate::short::{is_ordinary, is_quantity};
use crate::{DISTINCT, SHORTEST};

/// The most that is read as the value of one setting. A longer one is found by its line and its words.
const LONGEST_SETTING: usize = 512;
/// How often a part is taken apart in turn. Docker's file has JSON, with base64 in that, with a password in that.
const DEEPEST: usize = 3;
const QUOTES: [char; 3] = ['"', '\'', '`'];

/// A name, and what stands between it and its value.
static SETTING: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?-u)([A-Za-z_][\w.-]*)(["']?[ \t]*(?:=>|[:=>])[ \t]*|["'], *|" value=|[ \t]+)"#).ok()
});

/// Whether a setting's name says that its value is a credential, and not where to find one.
pub fn is_named_like_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let has = ["pass", "pwd", "secret", "token", "credential"];
    let ends = ["pw", "key", "auth", "pin", "salt", "sig", "signature", "cookie", "bearer", "basic", "community"];
    let points_elsewhere = ["name", "file", "path", "ref", "url", "uri", "dir", "type", "_pass", "topologykey"];
    let is_a_password = name.ends_with("_pass") && !name.ends_with("proxy_pass") && !name.ends_with("cgi_pass");
    is_a_password
        || (name != "key"
            && (has.iter().any(|word| name.contains(word)) || ends.iter().any(|word| name.ends_with(word)))
            && !points_elsewhere.iter().any(|word| name.ends_with(word)))
}

/// Whether a name says that its value is an address or a choice, which a plan shows elsewhere too.
fn is_named_like_a_setting(name: &str) -> bool {
    let ends = "host port user name db database env level mode region size count workers timeout";
    let name = name.to_ascii_lowercase();
    ends.split(' ').any(|end| name.ends_with(end))
}

/// The parts of `value` that are secrets by themselves.
pub fn parts(value: &str) -> BTreeSet<String> {
    let mut parts = BTreeSet::new();
    let mut unread = vec![value.trim().to_owned()];
    for _ in 0..DEEPEST {
        let mut found = Vec::from_iter(unread.iter().flat_map(|text| direct_parts(text)));
        found.extend(Vec::from_iter(found.iter().filter_map(|part| last_field(part)).map(String::from)));
        // Only what a decoding brings to light has not been read yet.
        unread = unread.iter().chain(&found).filter_map(|text| decoded(text)).collect();
        parts.extend(found.into_iter().chain(unread.clone()));
    }
    parts.retain(|part| part.len() >= SHORTEST && part != value.trim());
    parts
}

/// The lines of a value that would not stand in a text by chance. A log may have one without the others.
pub(crate) fn lines(value: &str) -> impl Iterator<Item = &str> {
    let is_one_word = |line: &str| !line.contains([' ', ':', '=']) && line.contains(|c: char| c.is_ascii_digit());
    // Every block of PEM has the same frame.
    let is_frame = |line: &str| line.starts_with("-----") && line.ends_with("-----");
    value.lines().map(str::trim).filter(move |line| (line.len() >= DISTINCT || is_one_word(line)) && !is_frame(line))
}

fn direct_parts(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    if text.bytes().all(|byte| byte.is_ascii_alphanumeric()) || text.starts_with("-----BEGIN ") {
        return found;
    }
    for line in text.lines().map(str::trim) {
        found.extend(passwords_of_addresses(line).chain(last_field(line)).map(String::from));
        found.extend(settings(line));
        found.extend(line.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| is_random(word)).map(String::from));
    }
    found
}

/// What a text means if it is in base64, or escaped for a URL or for JSON.
fn decoded(text: &str) -> Option<String> {
    let is_text = |text: &String| !text.contains(|c: char| c.is_control() && !c.is_whitespace());
    if text.contains('\n') {
        None
    } else if text.contains("''") {
        Some(text.replace("''", "'"))
    } else if text.contains('%') && !text.contains(' ') {
        percent_decode_str(text).decode_utf8().ok().map(String::from)
    } else if text.contains('\\') {
        from_json::<Node>(format!("\"{text}\"").as_bytes()).ok()?.as_str().map(String::from)
    } else {
        String::from_utf8(decode_data(text).filter(|_| text.len() >= DISTINCT)?).ok().filter(is_text)
    }
}

/// The passwords of `scheme://user:password@host` and `user:password@host`, and a token in the place of a user.
fn passwords_of_addresses(line: &str) -> impl Iterator<Item = &str> {
    let addresses = line.split([' ', '\t', '"']).flat_map(|word| word.split("://"));
    addresses.filter_map(|address| {
        let (credentials, _) = address.rsplit_once('@')?;
        // Oracle parts the user from the password with a slash.
        match credentials.split_once(':').or(credentials.split_once('/').filter(|(user, _)| !user.contains('.'))) {
            Some((_, password)) => Some(password),
            None => Some(credentials).filter(|token| is_unusual(token)),
        }
    })
}

/// The password that ends a line of `user:password`, or of PostgreSQL's `host:port:database:user:password`.
fn last_field(line: &str) -> Option<&str> {
    let (before, last) = line.rsplit_once(':')?;
    let is_port = !before.contains(':') && last.len() <= 5 && is_quantity(last.as_bytes());
    let is_other_format = line.contains([' ', '"']) || line.contains("://") || before.contains(['@', '=']);
    (!is_port && !is_other_format).then_some(last)
}

fn settings(line: &str) -> Vec<String> {
    let mut found = Vec::new();
    let line = line.trim_start_matches("export ").trim_start_matches("- ");
    for setting in SETTING.iter().flat_map(|pattern| pattern.captures_iter(line.as_bytes())) {
        let (Some(name), Some(sign)) = (setting.get(1), setting.get(2)) else { continue };
        let opens_line = name.start() == 0;
        let rest = &line[sign.end()..line.floor_char_boundary(sign.end() + LONGEST_SETTING)];
        let (name, sign) = (&line[name.range()], line[sign.range()].trim());
        let is_credential = is_named_like_a_secret(name);
        // Each line of an env file is what a key of a Secret would be.
        let is_variable = opens_line && sign == "=" && !line.contains(" =") && !is_named_like_a_setting(name);
        for value in readings(rest, opens_line && !sign.is_empty()) {
            let counts = if sign.is_empty() {
                // A comment may speak of a password too.
                let is_word = value.bytes().all(|byte| byte.is_ascii_lowercase() || b".,".contains(&byte));
                is_credential && (!is_word || (value.len() == rest.len() && !line.starts_with(['#', ';'])))
            } else {
                is_credential || is_variable || is_unusual(value)
            };
            if counts && (is_credential || !is_ordinary(value.as_bytes())) && !is_switch(value) {
                found.push(value.to_owned());
            }
        }
    }
    found
}

/// What may be the value at the start of `rest`. Formats differ in what ends one.
fn readings(rest: &str, may_fill_line: bool) -> Vec<&str> {
    if let Some(quote) = rest.chars().next().filter(|first| QUOTES.contains(first)) {
        let within = &rest[1..];
        let is_escaped = |at: usize| within[..at].ends_with(['\\', quote]) || within[at + 1..].starts_with(quote);
        let end = within.match_indices(quote).find(|(at, _)| *at == 0 || !is_escaped(*at));
        return vec![end.map_or(within, |(at, _)| &within[..at])];
    }
    // A connection string has a password with a semicolon in braces.
    if let Some((braced, _)) =
        rest.strip_prefix('{').and_then(|it| it.split_once('}')).filter(|(it, _)| !it.contains(['"', ':']))
    {
        return vec![braced];
    }
    if rest.starts_with(['{', '[']) || rest.starts_with("//") {
        return Vec::from_iter(may_fill_line.then_some(rest).filter(|rest| !rest.starts_with("//")));
    }
    let up_to = |ends: &[char]| rest.split(ends).next().unwrap_or_default().trim_end();
    let mut readings = vec![up_to(&[' ', '\t']), up_to(&[' ', '\t', ';', ',', '&', '<', '"', '}']), up_to(&[';', '<'])];
    readings.truncate(if rest.contains([';', '<']) { 3 } else { 2 });
    // What goes on with other settings is no value.
    let shortest = readings[1];
    readings.retain(|reading| *reading == shortest || reading.matches('=').count() < 3);
    readings.extend(may_fill_line.then_some(rest));
    readings
}

fn is_switch(value: &str) -> bool {
    ["true", "false", "null", "none"].iter().any(|word| word.eq_ignore_ascii_case(value))
}

/// Whether a value looks like a credential, whatever its name: it has letters and digits, and is no address or path.
fn is_unusual(value: &str) -> bool {
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    value.len() >= DISTINCT
        && has(u8::is_ascii_digit)
        && has(u8::is_ascii_alphabetic)
        && !value.contains(['.', '/', ' ', ':'])
}

/// Whether a word changes between letters and digits more often than a name such as `oauth2proxy` does.
fn is_random(word: &str) -> bool {
    let changes = word.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
    let capitals = word.bytes().filter(u8::is_ascii_uppercase).count();
    let has_mixed_case = word.len() >= 2 * DISTINCT && (word.len() / 3..word.len()).contains(&capitals);
    has_mixed_case || word.len() >= DISTINCT && changes.count() >= if word.len() >= 2 * DISTINCT { 1 } else { 3 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_credential_within_a_value_is_a_part() {
        for (value, want) in [
            ("postgres://shop:lemon@db:5432/shop", "lemon"),
            ("postgres://shop:p%40ss%2Fw@db/shop", "p@ss/w"),
            ("postgres://shop:p@ss:w@db/shop", "p@ss:w"),
            ("redis://:lemon@a,redis://:melon@b", "melon"),
            ("shop:lemon@tcp(db:3306)/shop", "lemon"),
            ("https://ghp_lemon123@git.test/a.git", "ghp_lemon123"),
            ("jdbc:postgresql://db/shop?user=a&password=lemon&ssl=true", "lemon"),
            ("https://hooks.test/services/T01/B02/x7Kq2mW9zR", "x7Kq2mW9zR"),
            ("host=db user=shop password=lemon sslmode=require", "lemon"),
            ("Server=db;Password=lemon tree;Encrypt=true", "lemon tree"),
            ("A=1\r\nCODE=739\r\n", "739"),
            ("export DB_PASS='le mon'", "le mon"),
            ("smtp:\n  password: lemon tree & co", "lemon tree & co"),
            ("smtp:\n  password: lemon # rotate", "lemon"),
            ("license: walnut-harbour-5520", "walnut-harbour-5520"),
            (r#"{"db":{"password":"le\"mon","port":1}}"#, "le\"mon"),
            (r#"{"auths":{"r.test":{"auth":"c2hvcDpsZW1vbg=="}}}"#, "lemon"),
            ("[default]\naws_secret_access_key = le/mon+x", "le/mon+x"),
            ("<server><password>lemon</password></server>", "lemon"),
            (r#"<add name="password" value="lemon"/>"#, "lemon"),
            ("define('DB_PASSWORD', 'lemon');", "lemon"),
            ("requirepass lemon", "lemon"),
            ("A=1\nlicense=papayafruit", "papayafruit"),
            ("password: 'it''s mine'", "it's mine"),
            (r#"password: "quo\"ted pw""#, "quo\"ted pw"),
            ("scott/lemon@db:1521/orcl", "lemon"),
            ("user=a;password={semi;colon}", "semi;colon"),
            ("https://hooks.test/TAAAA/xKqmWzRabcdefGHIJKLmnop", "xKqmWzRabcdefGHIJKLmnop"),
            ("LOGIN_AUTH=shop:lemon", "lemon"),
            ("machine git.test login shop password lemon", "lemon"),
            ("Bearer lemon.tree", "lemon.tree"),
            ("db:5432:shop:shop:lemon", "lemon"),
        ] {
            assert!(parts(value).contains(want), "{value}: {:?}", parts(value));
        }
    }

    #[test]
    fn other_settings_are_no_parts() {
        for value in [
            "postgres://shop@shop-db-1.prod.svc:5432/shop?sslmode=require",
            "redis-0:6379",
            "WORKERS=100\nDB_HOST=postgres",
            "level: debug\ninterval: 30s\nsecretName: shop-tls\ntoken_file: /run/token\nuse_token: true",
            "# The password must be long.\nproxy_pass http://oauth2proxy;",
        ] {
            assert_eq!(parts(value), BTreeSet::new(), "{value}");
        }
    }
}
