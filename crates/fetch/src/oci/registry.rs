//! The requests that read a repository.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::http::Method;
use windlass_manifest::Diagnostic;

use super::connection::{Answer, Call, Connection};
use super::manifest::{Descriptor, Manifest, digest_of};
use super::name::check_digest;

const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";
const LONGEST_MANIFEST: u64 = 4 << 20;
/// The most that all pages of a list may come to.
const LONGEST_LIST: u64 = 32 << 20;
const MOST_PAGES: usize = 1000;

#[derive(Deserialize)]
struct TagList {
    tags: Option<Vec<String>>,
}

impl Connection {
    /// The address of something in the repository.
    pub fn url(&self, path: &str) -> String {
        format!("{}/v2/{}/{path}", self.repository.origin(), self.repository.name())
    }

    /// Asks for something that the registry may lack.
    fn find(&self, method: Method, url: String) -> Result<Option<Answer>, Diagnostic> {
        let answer = self.send(&Call { headers: vec![("accept", ACCEPTED)], ..Call::new(method, url) })?;
        if answer.status() == 404 { Ok(None) } else { answer.successful().map(Some) }
    }

    /// The digest that a tag stands for. It is asked by `HEAD`, which Docker Hub does not count as a pull.
    pub fn digest_of_tag(&self, tag: &str) -> Result<Option<String>, Diagnostic> {
        let url = self.url(&format!("manifests/{tag}"));
        let answer = self.send(&Call { headers: vec![("accept", ACCEPTED)], ..Call::new(Method::HEAD, url) })?;
        match (answer.status(), answer.header("docker-content-digest")) {
            (404, _) => Ok(None),
            (200, Some(digest)) if check_digest(digest).is_ok() => Ok(Some(digest.into())),
            (200 | 405, _) => Ok(self.manifest_bytes(tag)?.map(|bytes| digest_of(&bytes))),
            _ => Err(answer.refusal()),
        }
    }

    /// The manifest of a tag, which must be a valid one.
    pub fn tagged_manifest(&self, tag: &str) -> Result<Option<Manifest>, Diagnostic> {
        self.manifest_bytes(tag)?.map(|bytes| parse(&bytes)).transpose()
    }

    pub fn manifest(&self, digest: &str) -> Result<Option<Manifest>, Diagnostic> {
        check_digest(digest)?;
        self.manifest_bytes(digest)?.map(|bytes| parse(&checked(bytes, digest)?)).transpose()
    }

    fn manifest_bytes(&self, reference: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
        let answer = self.find(Method::GET, self.url(&format!("manifests/{reference}")))?;
        answer.map(|answer| answer.bytes(LONGEST_MANIFEST)).transpose()
    }

    /// Fetches a blob, whose size the caller has found acceptable.
    pub fn blob(&self, Descriptor { digest, size, .. }: &Descriptor) -> Result<Vec<u8>, Diagnostic> {
        check_digest(digest)?;
        let answer = self.send(&Call::new(Method::GET, self.url(&format!("blobs/{digest}"))))?;
        checked(answer.successful()?.bytes(*size)?, digest)
    }

    pub fn tags(&self) -> Result<Vec<String>, Diagnostic> {
        let first = self.send(&Call::new(Method::GET, self.url("tags/list")))?;
        Ok(self.pages::<TagList>(first)?.into_iter().flat_map(|page| page.tags.unwrap_or_default()).collect())
    }

    /// The manifests that refer to `digest`, if the registry has an API for that.
    pub fn referrers(&self, digest: &str) -> Result<Vec<Descriptor>, Diagnostic> {
        let first = self.send(&Call::new(Method::GET, self.url(&format!("referrers/{digest}"))))?;
        if matches!(first.status(), 400 | 404..=406) {
            return Ok(Vec::new());
        }
        Ok(self.pages::<Manifest>(first)?.iter().flat_map(Manifest::manifests).cloned().collect())
    }

    fn pages<T: DeserializeOwned>(&self, first: Answer) -> Result<Vec<T>, Diagnostic> {
        let mut pages = Vec::new();
        let mut room = LONGEST_LIST;
        let mut answer = first;
        while pages.len() < MOST_PAGES {
            let next = next_page(&answer);
            let bytes = answer.successful()?.bytes(room)?;
            room -= bytes.len() as u64;
            pages.push(parse(&bytes)?);
            let Some(next) = next else { return Ok(pages) };
            answer = self.send(&Call::new(Method::GET, next))?;
        }
        Err(Diagnostic::error(format!("the registry's list has more than {MOST_PAGES} pages")))
    }
}

/// Reads `Link: <address>; rel="next"`.
fn next_page(answer: &Answer) -> Option<String> {
    let mut links = answer.headers("link").flat_map(|header| header.split('<')).filter_map(|link| link.split_once('>'));
    links.find(|(_, attributes)| attributes.contains("next")).map(|(address, _)| answer.resolve(address))
}

fn checked(bytes: Vec<u8>, digest: &str) -> Result<Vec<u8>, Diagnostic> {
    if digest_of(&bytes) != digest {
        return Err(Diagnostic::error(format!("what the registry has sent does not have the digest {digest}")));
    }
    Ok(bytes)
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Diagnostic> {
    let unexpected = |_| Diagnostic::error("the answer is not that of an OCI registry");
    serde_json::from_slice(bytes).map_err(unexpected)
}
