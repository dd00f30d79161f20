//! URLs, and the two other forms that git takes: `user@host:path`, and a path on this machine.

use std::path::Path;

/// Shorter credentials would match ordinary words.
const SHORTEST_SECRET: usize = 4;

#[derive(Default)]
struct Parts<'a> {
    scheme: &'a str,
    user: &'a str,
    /// With its port.
    host: &'a str,
    path: &'a str,
    query: &'a str,
}

impl<'a> Parts<'a> {
    fn of(address: &'a str) -> Self {
        let (scheme, (authority, rest)) = match (address.split_once("://"), address.split_once(':')) {
            (Some((scheme, rest)), _) => (scheme, rest.split_at(end_of_authority(rest))),
            (None, Some((authority, path))) if !authority.contains('/') => ("", (authority, path)),
            (None, _) => return Self { path: address, ..Self::default() },
        };
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        Self { scheme, user, host, path, query }
    }

    /// Over SSH, the user's name is part of the address and no secret. Elsewhere it may be a token.
    fn credentials(&self) -> &'a str {
        if matches!(self.scheme, "" | "ssh") && !self.user.contains(':') { "" } else { self.user }
    }
}

/// A password that was pasted in without escaping may hold `/` or `?`. Then no port follows the colon.
fn end_of_authority(text: &str) -> usize {
    let end_from = |start: usize| text[start..].find(['/', '?']).map_or(text.len(), |end| start + end);
    let authority = &text[..end_from(0)];
    let has_odd_port = authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let is_cut_short = has_odd_port && !authority.contains(['@', '[']);
    end_from(text.find('@').filter(|_| is_cut_short).unwrap_or(0))
}

pub fn without_password(address: &str) -> String {
    match Parts::of(address).credentials() {
        "" => address.into(),
        credentials => address.replacen(&format!("{credentials}@"), "", 1),
    }
}

/// For messages: without the query either, which may hold a token.
pub fn shown(address: &str) -> String {
    let query = format!("?{}", Parts::of(address).query);
    without_password(address.strip_suffix(&query).unwrap_or(address))
}

/// The parts of `address` that no message may repeat: its credentials and its query. Either may be empty.
pub fn secrets(address: &str) -> [&str; 2] {
    let parts = Parts::of(address);
    [parts.credentials(), parts.query]
}

/// What a program has said about `address`, without its secrets.
pub fn scrub(message: &str, address: &str) -> String {
    let [credentials, query] = secrets(address);
    let secrets = credentials.split(':').chain([query]).filter(|it| it.len() >= SHORTEST_SECRET);
    secrets.fold(message.replace(address, &shown(address)), |message, secret| message.replace(secret, "***"))
}

/// A directory of a repository, named without credentials, and the same however the repository is reached.
pub fn place(repository: &str, directory: &Path) -> String {
    let Parts { host, path, .. } = Parts::of(repository.trim());
    let host = host.split(':').next().unwrap_or_default().to_lowercase();
    let path = path.trim_matches('/').trim_end_matches(".git").trim_end_matches('/');
    let steps = directory.iter().filter(|step| *step != "." && *step != "/").map(|step| step.to_string_lossy());
    steps.fold(format!("{host}/{path}"), |place, step| format!("{place}/{step}"))
}

/// Where a submodule is, whose address may be relative to that of its `parent`. None if it leads off the host.
pub fn of_submodule(parent: &str, address: &str) -> Option<String> {
    if !address.starts_with("./") && !address.starts_with("../") {
        return Some(address.into());
    }
    let Parts { path, query, .. } = Parts::of(parent);
    let query = if query.is_empty() { String::new() } else { format!("?{query}") };
    let start = parent.strip_suffix(&query)?.strip_suffix(path)?;
    let mut steps: Vec<_> = path.split('/').filter(|step| !step.is_empty()).collect();
    for step in address.split('/') {
        match step {
            "" | "." => {}
            ".." => _ = steps.pop()?,
            _ => steps.push(step),
        }
    }
    Some(format!("{start}{}{}{query}", if path.starts_with('/') { "/" } else { "" }, steps.join("/")))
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
