//! Commit statuses: which to post, given what was posted last, and the request that each forge takes.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use windlass_fetch::git;
use windlass_formats::project::notify::Service;

use crate::credentials::Credentials;
use crate::http::Request;
use crate::{short_hash, shortened};

/// GitHub refuses a longer description.
const LONGEST_DESCRIPTION: usize = 140;

#[derive(Clone, Debug, PartialEq)]
pub struct CommitStatus {
    pub commit: String,
    pub state: CommitState,
    pub description: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitState {
    /// The apps are being compared with the commit or applied, as they also are after a restart.
    AtWork,
    /// Some app waits for a person, for a soak or for another app.
    Waiting,
    Success,
    Failure,
    /// A later commit has come before this one was through.
    Superseded,
}

impl CommitState {
    fn is_pending(self) -> bool {
        matches!(self, Self::AtWork | Self::Waiting)
    }
}

impl CommitStatus {
    /// The status as the ledger has it.
    pub(crate) fn entry(&self) -> String {
        let sort = if self.state.is_pending() { "pending" } else { "final" };
        format!("{} {sort} {}", self.commit, short_hash(&format!("{:?} {}", self.state, self.description)))
    }

    /// The next status to post, so that the forge comes to show this one. `last` is the entry of the last post.
    pub(crate) fn post_after(&self, last: Option<&str>) -> Option<Self> {
        let mut words = last.unwrap_or_default().split(' ');
        let (commit, was_pending) = (words.next().unwrap_or_default(), words.next() == Some("pending"));
        if commit == self.commit {
            let is_news = last != Some(&self.entry()) && self.state != CommitState::AtWork;
            return is_news.then(|| self.clone());
        }
        let description = format!("superseded by {}", git::abbreviate(&self.commit));
        let closing = was_pending.then(|| Self { commit: commit.into(), state: CommitState::Superseded, description });
        closing.or_else(|| Some(self.clone()))
    }

    pub(crate) fn request(
        &self,
        service: Service,
        credentials: &Credentials,
        name: &str,
        link: Option<&str>,
    ) -> Request {
        let (scheme, rest) = credentials.address.split_once("://").unwrap_or_default();
        let (host, path) = rest.split_once('/').unwrap_or_default();
        // These hosts serve only SSH, on the port of HTTPS.
        let host = match host {
            "ssh.github.com" => "github.com",
            "altssh.gitlab.com" => "gitlab.com",
            host => host,
        };
        // Gitea may be served below a path of its own.
        let split = path.rmatch_indices('/').nth(1).map_or(0, |(index, _)| index + 1);
        let (base, repository) = path.split_at(split);
        let (commit, token) = (&self.commit, credentials.token.clone().unwrap_or_default());
        let (url, header) = match service {
            Service::Gitlab => {
                let project =
                    utf8_percent_encode(path, const { &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.') });
                (format!("{scheme}://{host}/api/v4/projects/{project}/statuses/{commit}"), ("PRIVATE-TOKEN", token))
            }
            Service::Gitea => {
                let url = format!("{scheme}://{host}/{base}api/v1/repos/{repository}/statuses/{commit}");
                (url, ("Authorization", format!("token {token}")))
            }
            _ => {
                let is_cloud = host.eq_ignore_ascii_case("github.com") || host.ends_with(".ghe.com");
                let api = if is_cloud { format!("api.{host}") } else { format!("{host}/api/v3") };
                (
                    format!("{scheme}://{api}/repos/{repository}/statuses/{commit}"),
                    ("Authorization", format!("Bearer {token}")),
                )
            }
        };
        let is_gitlab = service == Service::Gitlab;
        let state = match self.state {
            CommitState::AtWork | CommitState::Waiting => "pending",
            CommitState::Success => "success",
            CommitState::Failure if is_gitlab => "failed",
            CommitState::Failure => "failure",
            CommitState::Superseded if is_gitlab => "canceled",
            CommitState::Superseded => "error",
        };
        let mut body = json!({"state": state, "description": shortened(&self.description, LONGEST_DESCRIPTION)});
        body[if is_gitlab { "name" } else { "context" }] = name.into();
        if let Some(link) = link {
            body["target_url"] = link.into();
        }
        Request { url, body: body.to_string(), ..Request::default() }.with_header(header.0, header.1)
    }

    /// Whether a refusal of this status leaves nothing to be done.
    pub(crate) fn is_done_with(&self, service: Service, status: u16) -> bool {
        match self.state {
            // GitLab refuses a pending status that follows another.
            CommitState::AtWork | CommitState::Waiting => service == Service::Gitlab && status == 400,
            // The commit may have been pushed away, for which some versions of Gitea answer 500.
            CommitState::Superseded => matches!(status, 400 | 404 | 422 | 500),
            CommitState::Success | CommitState::Failure => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(commit: &str, state: CommitState) -> CommitStatus {
        CommitStatus { commit: commit.into(), state, description: "é".repeat(200) }
    }

    #[test]
    fn a_status_is_posted_once_and_a_pending_one_is_closed() {
        use CommitState::*;
        for (wanted, want) in [
            (&[("a", AtWork), ("a", AtWork), ("a", Success), ("a", Success)][..], &[("a", AtWork), ("a", Success)][..]),
            (&[("a", Success), ("a", AtWork), ("a", Success)], &[("a", Success)]),
            (
                &[("a", Waiting), ("a", AtWork), ("a", Waiting), ("b", Success)],
                &[("a", Waiting), ("a", Superseded), ("b", Success)],
            ),
            (&[("a", Failure), ("a", Success), ("b", AtWork)], &[("a", Failure), ("a", Success), ("b", AtWork)]),
        ] {
            let mut posted: Vec<CommitStatus> = Vec::new();
            for (commit, state) in wanted {
                let wanted = status(commit, *state);
                while let Some(post) = wanted.post_after(posted.last().map(CommitStatus::entry).as_deref()) {
                    posted.push(post);
                }
            }
            assert_eq!(Vec::from_iter(posted.iter().map(|it| (it.commit.as_str(), it.state))), want);
        }
    }

    #[test]
    fn each_forge_has_its_address() {
        for (service, repository, want) in [
            (Service::Github, "git@github.com:org/shop.git", "https://api.github.com/repos/org/shop"),
            (Service::Github, "ssh://git@ssh.github.com:443/org/shop", "https://api.github.com/repos/org/shop"),
            (Service::Gitlab, "https://example.com/1234", "https://example.com/api/v4/projects/1234"),
            (
                Service::Github,
                "https://me:t0ken@git.example.com/org/shop",
                "https://git.example.com/api/v3/repos/org/shop",
            ),
            (
                Service::Gitlab,
                "ssh://git@example.com:2222/org/team/shop-1.git",
                "https://example.com/api/v4/projects/org%2Fteam%2Fshop-1",
            ),
            (
                Service::Gitea,
                "http://example.com:3000/git/org/shop.git/",
                "http://example.com:3000/git/api/v1/repos/org/shop",
            ),
        ] {
            let address = windlass_fetch::address::on_the_web(repository).unwrap();
            let credentials = Credentials { address, ..Credentials::default() };
            let request = status("abc", CommitState::Success).request(service, &credentials, "windlass", None);
            assert_eq!(request.url, format!("{want}/statuses/abc"));
            assert_eq!(request.body.matches('é').count(), 137);
        }
    }
}
