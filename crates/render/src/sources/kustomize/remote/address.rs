//! The addresses of remote bases, such as `https://host/org/repo//directory?ref=v1`.

use windlass_fetch::git;
use windlass_formats::parse_duration;

const SCHEMES: [&str; 4] = ["ssh://", "https://", "http://", "file://"];

pub fn is_web(name: &str) -> bool {
    name.starts_with("https://") || name.starts_with("http://")
}

/// Whether a web address has a mark of a repository, such as `.git`, that the address of a file would not have.
pub fn is_surely_git(url: &str) -> bool {
    let path = url.split('?').next().and_then(|url| url.split_once("://")).map_or("", |(_, rest)| rest);
    path.contains("//") || path.contains("/_git/") || path.contains(".git/") || path.ends_with(".git")
}

/// Splits `name` into a repository and a directory in it, if it is the address of a remote base.
pub fn parse(name: &str) -> Option<(git::Source, String)> {
    let (address, query) = name.split_once('?').unwrap_or((name, ""));
    let (host, rest) = split_host(without_prefix(address, "git::").unwrap_or(address))?;
    let (repository, directory) = split_path(rest, host == "file://")?;
    let option = |key: &str| query.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('=')).map(unescape);
    let reference = option("ref").filter(|it| !it.is_empty()).or_else(|| option("version")).unwrap_or_default();
    let mut source = git::Source::new(host + repository, reference);
    if let Some(submodules) = option("submodules") {
        source.submodules = !matches!(submodules.to_lowercase().as_str(), "false" | "f" | "0");
    }
    if let Some(text) = option("timeout")
        && let Ok(timeout) = parse_duration(&text)
        && !timeout.is_zero()
    {
        source.timeout = timeout;
    }
    Some((source, directory.trim_start_matches('/').to_owned()))
}

/// Strips a prefix in any letter case.
fn without_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

/// Splits an address before the repository's path. The first part is written as git should get it.
fn split_host(address: &str) -> Option<(String, &str)> {
    let (scheme, rest) =
        SCHEMES.iter().find_map(|it| Some((*it, without_prefix(address, it)?))).unwrap_or(("", address));
    if scheme == "file://" {
        return Some((scheme.to_owned(), rest));
    }
    let is_user = |user: &&str| {
        user.starts_with(|c: char| c.is_ascii_alphabetic())
            && user.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let user = rest.split_once('@').map(|(user, _)| user).filter(is_user).map_or(0, |user| user.len() + 1);
    let (user, rest) = rest.split_at(user);
    if let Some(path) = ["github.com/", "github.com:"].iter().find_map(|host| without_prefix(rest, host)) {
        let over_ssh = scheme == "ssh://" || !user.is_empty();
        return Some((if over_ssh { format!("{user}github.com:") } else { "https://github.com/".to_owned() }, path));
    }
    let end = match (scheme, user) {
        ("", "") => return None,
        ("", _) => rest.find([':', '/'])?,
        _ => rest.find('/')?,
    };
    let (host, path) = rest.split_at(end + 1);
    Some((format!("{scheme}{user}{host}"), path))
}

/// Splits a path into the repository and the directory in it. Without a mark such as `//`, the repository is the first
/// two segments, or the whole path if it is local.
fn split_path(path: &str, is_local: bool) -> Option<(&str, &str)> {
    let slash_after = |start: usize| path[start..].find('/').map_or(path.len(), |slash| start + slash);
    let end = if let Some(start) = path.find("_git/") {
        slash_after(start + "_git/".len())
    } else if let Some(end) = path.find("//").or_else(|| Some(path.find(".git")? + ".git".len())) {
        end
    } else if is_local {
        path.len()
    } else {
        slash_after(path.find('/')? + 1)
    };
    Some(path.split_at(end)).filter(|(repository, _)| !repository.is_empty())
}

fn unescape(text: &str) -> String {
    percent_encoding::percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_split_into_repository_directory_and_ref() {
        for (address, want) in [
            ("https://example.test/org/repo//a/b?ref=v1", "https://example.test/org/repo a/b v1"),
            ("https://example.test/org/repo/a/b?version=v%2F1", "https://example.test/org/repo a/b v/1"),
            ("git::https://example.test/group/sub/repo.git/a", "https://example.test/group/sub/repo.git a "),
            ("https://example.test/org/project/_git/repo/a", "https://example.test/org/project/_git/repo a "),
            ("git@example.test:org/repo.git//a?ref=main", "git@example.test:org/repo.git a main"),
            ("ssh://git@example.test:2222/org/repo/a", "ssh://git@example.test:2222/org/repo a "),
            ("ssh://git@github.com/org/repo", "git@github.com:org/repo  "),
            ("github.com/org/repo/a?ref=v1&timeout=90", "https://github.com/org/repo a v1"),
            ("file:///srv/repo//a", "file:///srv/repo a "),
            ("file:///srv/deep/repo", "file:///srv/deep/repo  "),
        ] {
            let (repository, directory) = parse(address).unwrap();
            assert_eq!(format!("{} {directory} {}", repository.url, repository.reference), want);
        }
        for local in ["../base", "base/app.yaml", "/srv/repo", "example.test/org/repo", "https://example.test/a.yaml"] {
            assert_eq!(parse(local), None, "{local}");
        }
    }

    #[test]
    fn options_are_read() {
        let (repository, _) = parse("file:///repo?submodules=false&timeout=1m30s").unwrap();
        assert_eq!((repository.submodules, repository.timeout.as_secs()), (false, 90));
    }
}
