//! The names of repositories, tags and digests. They go into addresses, so each is checked first.

use std::fmt;

use ureq::http::uri::Authority;
use windlass_manifest::Diagnostic;

const DOCKER_HUB: [&str; 3] = ["docker.io", "index.docker.io", "registry-1.docker.io"];
const LONGEST_TAG: usize = 128;

/// A repository in a registry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Repository {
    /// The host as it was written, with any port.
    pub(super) host: String,
    path: String,
    /// The registry is reached without TLS.
    pub(super) plain_http: bool,
}

impl Repository {
    /// Reads `oci://HOST/REPOSITORY`.
    pub fn parse(url: &str, plain_http: bool) -> Result<Self, Diagnostic> {
        // The address is not repeated, since a wrong one may hold a password anywhere.
        let refuse = |hint: &str| Diagnostic::error("the address is not of the form oci://HOST/REPOSITORY").hint(hint);
        let parts = url.strip_prefix("oci://").and_then(|rest| rest.trim_end_matches('/').split_once('/'));
        let (host, path) = parts.ok_or_else(|| refuse("write it as in oci://registry.example.com/shop"))?;
        if host.contains('@') {
            return Err(refuse("take the credentials out of it, and log in with `docker login`"));
        }
        if path.contains([':', '@']) {
            return Err(refuse("give the tag or the digest apart from it"));
        }
        let has_valid_port = |it: Authority| it.port_u16().is_some() || it.host() == host;
        if !host.parse().is_ok_and(has_valid_port) || !path.split('/').all(is_segment) {
            return Err(refuse("a repository's name has small letters, digits, and any of . _ - / between them"));
        }
        Ok(Self { host: host.to_lowercase(), path: path.into(), plain_http })
    }

    /// Reads `oci://HOST/REPOSITORY:TAG`, and returns the tag too.
    pub fn parse_with_tag(url: &str, plain_http: bool) -> Result<(Self, String), Diagnostic> {
        match url.rsplit_once(':') {
            Some((repository, tag)) if !tag.contains('/') && !repository.ends_with("@sha256") => {
                Ok((Self::parse(repository, plain_http)?, checked_tag(tag)?))
            }
            _ => Err(Diagnostic::error("the address has no tag").hint("write it as oci://HOST/REPOSITORY:TAG")),
        }
    }

    pub(super) fn is_on_docker_hub(&self) -> bool {
        DOCKER_HUB.contains(&self.host.as_str())
    }

    /// The scheme and the host that requests go to.
    pub(super) fn origin(&self) -> String {
        let scheme = if self.plain_http { "http" } else { "https" };
        let host = if self.is_on_docker_hub() { "registry-1.docker.io" } else { &self.host };
        format!("{scheme}://{host}")
    }

    /// The name by which the registry knows the repository.
    pub(super) fn name(&self) -> String {
        let is_official = self.is_on_docker_hub() && !self.path.contains('/');
        if is_official { format!("library/{}", self.path) } else { self.path.clone() }
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "oci://{}/{}", self.host, self.path)
    }
}

fn is_segment(segment: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    segment.starts_with(is_plain) && segment.chars().all(|c| is_plain(c) || "._-".contains(c))
}

/// Returns the tag as a registry has it. A tag cannot hold the `+` of a version, for which Helm writes `_`.
pub(super) fn checked_tag(written: &str) -> Result<String, Diagnostic> {
    let tag = written.replace('+', "_");
    let has_valid_characters = tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if has_valid_characters && (1..=LONGEST_TAG).contains(&tag.len()) && !tag.starts_with(['.', '-']) {
        return Ok(tag);
    }
    let hint = format!("a tag has up to {LONGEST_TAG} letters, digits and any of . _ -");
    Err(Diagnostic::error(format!("`{}` cannot be a tag", written.escape_debug())).hint(hint))
}

pub(super) fn check_digest(digest: &str) -> Result<(), Diagnostic> {
    let is_hash = |hex: &str| hex.len() == 64 && hex.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
    if digest.strip_prefix("sha256:").is_some_and(is_hash) {
        return Ok(());
    }
    let hint = "a digest is sha256: and 64 hexadecimal digits";
    Err(Diagnostic::error(format!("`{}` is no digest", digest.escape_debug())).hint(hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gives_the_server_and_the_name() {
        for (url, want) in [
            ("oci://Example.test:5000/team/shop/", "https://example.test:5000 team/shop"),
            ("oci://[::1]:5000/shop", "https://[::1]:5000 shop"),
            ("oci://docker.io/shop", "https://registry-1.docker.io library/shop"),
            ("oci://index.docker.io/team/shop", "https://registry-1.docker.io team/shop"),
        ] {
            let repository = Repository::parse(url, false).unwrap();
            assert_eq!(format!("{} {}", repository.origin(), repository.name()), want);
        }
    }

    #[test]
    fn what_would_change_a_request_is_refused_and_not_repeated() {
        for rest in
            ["a", "/a", "a/b:1", "a/../b", "a/b?c", "a?b/c", "a/B", "a:x/b", "me:hunter2@a/b", "me:hunter2/@a/b"]
        {
            let problem = Repository::parse(&format!("oci://{rest}"), false).unwrap_err();
            assert!(!format!("{problem:?}").contains("hunter2"), "{rest}");
        }
        for tag in ["", "..", "a/b", "a?b", "a\n", &"a".repeat(129)] {
            assert!(checked_tag(tag).is_err(), "{tag}");
        }
    }
}
