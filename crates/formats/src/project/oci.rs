//! An artifact in an OCI registry, as the place of a source.

use schemars::JsonSchema;
use serde::Deserialize;
use windlass_manifest::Diagnostic;

/// At most one of `tag`, `digest` and `semver`. Default: the tag `latest`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Oci {
    /// Such as oci://registry.example.com/shop, without a tag.
    pub url: String,
    pub tag: Option<String>,
    /// Such as sha256:...
    pub digest: Option<String>,
    /// A range of versions. The highest tag in it is taken.
    pub semver: Option<String>,
    /// A regular expression that the tags under `semver` must match.
    pub semver_filter: Option<String>,
    /// The media type of the layer to read. Default: the first layer.
    pub layer: Option<String>,
    pub verify: Option<Verify>,
    /// The tag is Argo CD's `targetRevision`, which is a range if the registry has no such tag.
    #[serde(skip)]
    pub tag_may_be_range: bool,
}

/// The artifact must have a signature of cosign.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Verify {
    /// The file of the public key, relative to the project's file.
    pub key: String,
    /// The public keys of an included document, in PEM. They take the place of `key`, and any one of them will do.
    #[serde(skip)]
    pub given_keys: Vec<String>,
}

impl Oci {
    /// What is wrong with the fields together. Each one by itself is checked when the artifact is fetched.
    pub(super) fn problems(&self) -> Vec<Diagnostic> {
        let mut problems = Vec::new();
        if [&self.tag, &self.digest, &self.semver].into_iter().flatten().count() > 1 {
            problems.push(Diagnostic::error("`oci` takes at most one of `tag`, `digest` and `semver`"));
        }
        if self.semver_filter.is_some() && self.semver.is_none() {
            problems.push(Diagnostic::error("`semverFilter` narrows the tags under `semver`, which is not given"));
        }
        if self.verify.as_ref().is_some_and(|verify| verify.key.is_empty()) {
            problems.push(Diagnostic::error("`verify` needs the file of a public key as its `key`"));
        }
        problems
    }
}
