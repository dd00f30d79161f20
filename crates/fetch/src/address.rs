//! Reads addresses: URLs, and the two other forms that git takes, `user@host:path` and a path on this machine.

use std::path::Path;

/// The length below which a credential is not searched for in a message, since it would match ordinary words.
const SHORTEST_SECRET: usize = 4;

/// The parts of an address. A part that the address lacks is empty.
#[derive(Default)]
struct Parts<'a> {
    scheme: &'a str,
    /// The user's name, with any password.
    user: &'a str,
    /// The host, with any port.
    host: &'a str,
    path: &'a str,
    query: &'a str,
}

impl<'a> Parts<'a> {
    fn of(address: &'a str) -> Self {
        if let Some((scheme, rest)) = address.split_once("://") {
            let (authority, rest) = rest.split_at(end_of_authority(rest));
            return Self::on_server(scheme, authority, rest);
        }
        match address.split_once(':') {
            Some((authority, rest)) if !authority.contains('/') => Self::on_server("", authority, rest),
            _ => Self { path: address, ..Self::default() },
        }
    }

    fn on_server(scheme: &'a str, authority: &'a str, rest: &'a str) -> Self {
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        Self { scheme, user, host, path, query }
    }

    /// Returns the secret part before the host.
    /// Over SSH, a user's name alone is no secret; elsewhere it may be a token.
    fn credentials(&self) -> &'a str {
        if matches!(self.scheme, "" | "ssh") && !self.user.contains(':') { "" } else { self.user }
    }
}

/// Finds where the user, the host and the port end, in what follows a URL's scheme.
fn end_of_authority(text: &str) -> usize {
    let end_from = |start: usize| text[start..].find(['/', '?']).map_or(text.len(), |end| start + end);
    let authority = &text[..end_from(0)];
    // A password that was pasted in without escaping may hold `/` or `?`. Then no port follows the colon.
    let has_odd_port = authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let is_cut_short = has_odd_port && !authority.contains(['@', '[']);
    if is_cut_short && let Some(at) = text.find('@') {
        return end_from(at);
    }
    authority.len()
}

/// Returns the host and the port of an address.
pub(crate) fn host(address: &str) -> &str {
    Parts::of(address).host
}

/// Whether git takes the address for a repository on this machine.
pub fn is_local(address: &str) -> bool {
    match address.split_once(':') {
        Some((start, _)) => address.starts_with("file://") || start.contains('/'),
        None => true,
    }
}

/// Returns the address without its credentials.
pub fn without_password(address: &str) -> String {
    match Parts::of(address).credentials() {
        "" => address.into(),
        credentials => address.replacen(&format!("{credentials}@"), "", 1),
    }
}

/// Returns the address for messages: without its credentials, and without its query, which may hold a token.
pub fn shown(address: &str) -> String {
    let query = format!("?{}", Parts::of(address).query);
    without_password(address.strip_suffix(&query).unwrap_or(address))
}

/// Returns the parts of `address` that no message may repeat: its credentials and its query. Either may be empty.
pub fn secrets(address: &str) -> [&str; 2] {
    let parts = Parts::of(address);
    [parts.credentials(), parts.query]
}

/// Takes the secrets of `address` out of what a program has said about it.
pub fn scrub(message: &str, address: &str) -> String {
    let [credentials, query] = secrets(address);
    let mut message = message.replace(address, &shown(address));
    for secret in credentials.split(':').chain([query]) {
        if secret.len() >= SHORTEST_SECRET {
            message = message.replace(secret, "***");
        }
    }
    message
}

/// The web address of a repository, without credentials and without `.git`. It is None for one on this machine.
///
/// One that is reached by SSH is taken to be served over HTTPS by the same host.
pub fn on_the_web(repository: &str) -> Option<String> {
    let Parts { scheme, host, path, .. } = Parts::of(repository.trim());
    let path = path.trim_matches('/').trim_end_matches(".git");
    match scheme {
        _ if host.is_empty() || path.is_empty() => None,
        "http" | "https" => Some(format!("{scheme}://{host}/{path}")),
        _ => Some(format!("https://{}/{path}", host.split(':').next()?)),
    }
}

/// Names a directory of a repository without credentials, and in the same way however the repository is reached.
pub fn place(repository: &str, directory: &Path) -> String {
    let Parts { host, path, .. } = Parts::of(repository.trim());
    let host = host.split(':').next().unwrap_or_default().to_lowercase();
    let path = path.trim_matches('/').trim_end_matches(".git").trim_end_matches('/');
    let mut place = format!("{host}/{path}");
    for segment in directory {
        if segment != "." && segment != "/" {
            place.push('/');
            place.push_str(&segment.to_string_lossy());
        }
    }
    place
}

/// Resolves a submodule's address, which may be relative to that of its `parent`. It is None if it leads off the host.
pub(crate) fn of_submodule(parent: &str, address: &str) -> Option<String> {
    if !address.starts_with("./") && !address.starts_with("../") {
        return Some(address.into());
    }
    let Parts { path, query, .. } = Parts::of(parent);
    let query = if query.is_empty() { String::new() } else { format!("?{query}") };
    let server = parent.strip_suffix(&query)?.strip_suffix(path)?;
    let mut segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    for segment in address.split('/') {
        match segment {
            "" | "." => {}
            ".." => {
                segments.pop()?;
            }
            _ => segments.push(segment),
        }
    }
    let root = if path.starts_with('/') { "/" } else { "" };
    Some(format!("{server}{root}{}{query}", segments.join("/")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_a_repository_gives_one_place() {
        for url in [
            "https://git.example.com/team/deploy",
            "https://user:t0ken@Git.example.com/team/deploy.git/",
            "https://git.example.com/team/deploy?token=t0ken",
            "git@git.example.com:team/deploy.git",
            "ssh://git@git.example.com:2222/team/deploy.git",
        ] {
            assert_eq!(place(url, Path::new("./prod/")), "git.example.com/team/deploy/prod", "{url}");
        }
        for url in ["/srv/deploy.git", "file:///srv/deploy.git", "/srv/deploy/.git"] {
            assert_eq!(place(url, Path::new("")), "/srv/deploy", "{url}");
        }
    }

    #[test]
    fn no_credential_is_shown() {
        for (address, want) in [
            ("https://t0ken@example.com/a@b?key=s3cret", "https://example.com/a@b"),
            ("https://user:p@ss@example.com", "https://example.com"),
            ("https://user:p/a?ss@example.com/a", "https://example.com/a"),
            ("https://example.com:8443/a@b", "https://example.com:8443/a@b"),
            ("ssh://git:pass@example.com/a", "ssh://example.com/a"),
            ("ssh://git@example.com/a", "ssh://git@example.com/a"),
            ("git@example.com:a", "git@example.com:a"),
            ("../a@b?.yaml", "../a@b?.yaml"),
        ] {
            assert_eq!(shown(address), want);
        }
        assert_eq!(host("https://user:p/a?ss@example.com:8443/a?key=s3cret"), "example.com:8443");
        let said = "could not read Password for 'https://t0ken@example.com': ?key=s3cret";
        let hidden = scrub(said, "https://t0ken@example.com/a@b?key=s3cret");
        assert_eq!(hidden, "could not read Password for 'https://***@example.com': ?***");
    }

    #[test]
    fn a_submodule_is_found_beside_its_parent() {
        for (parent, address, want) in [
            ("https://t0ken@example.com/team/a.git/", "../b.git", Some("https://t0ken@example.com/team/b.git")),
            ("https://example.com/team/a?key=1", "./b", Some("https://example.com/team/a/b?key=1")),
            ("git@example.com:team/a.git", "../../other/b", Some("git@example.com:other/b")),
            ("/srv/a", "../b", Some("/srv/b")),
            ("/srv/a", "https://example.com/b", Some("https://example.com/b")),
            ("https://t0ken@example.com/a", "../../example.org/b", None),
        ] {
            assert_eq!(of_submodule(parent, address).as_deref(), want, "{parent} {address}");
        }
    }
}
