//! Where a `sourceRef` leads.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use windlass_formats::Written;
use windlass_formats::project::{Git, Oci, Place, Verify};
use windlass_manifest::{Diagnostic, Node, Object, ObjectId};

use super::{BOOTSTRAP, Flux, GENERATOR, Lockdown, OPERATOR, SOURCE, is_suspended};
use crate::nodes::{self, given};
use crate::pool::{Given, Pool};
use crate::reader::within;
use crate::walk::Around;
use crate::{App, Document, Hold, Problems};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Reference {
    pub kind: String,
    pub name: String,
    pub namespace: String,
}

/// A path among the files of a source.
pub struct Artifact {
    pub place: Place,
    pub path: PathBuf,
    /// The source's rules for the files that it leaves out.
    pub ignore: String,
}

/// The fields of a GitRepository, an OCIRepository or a HelmRepository.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Repository {
    pub url: String,
    #[serde(rename = "ref")]
    pub revision: Revision,
    pub insecure: bool,
    pub verify: Option<Written<Verification>>,
    ignore: String,
    layer_selector: LayerSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Revision {
    branch: String,
    tag: String,
    semver: String,
    semver_filter: String,
    name: String,
    commit: String,
    digest: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LayerSelector {
    media_type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Verification {
    provider: String,
    secret_ref: Reference,
}

impl Reference {
    pub fn id(&self, group: &str, owner: &Object) -> ObjectId {
        let namespace = if self.namespace.is_empty() { owner.namespace() } else { &self.namespace };
        ObjectId::new(group, &self.kind, namespace, &self.name)
    }
}

impl Flux<'_> {
    /// The source that `owner` refers to, as the project renders it, or else as the cluster has it.
    pub(super) fn source(
        &self,
        owner: &Object,
        reference: &Written<Reference>,
        around: &Around<Lockdown>,
        app: &mut App,
    ) -> Result<Object, Problems> {
        if reference.kind.is_empty() || reference.name.is_empty() {
            return Err(reference.error("a source must be named by its `kind` and its `name`").into());
        }
        let id = reference.id(SOURCE, owner);
        around.setup.check_reference(owner, &id.namespace).map_err(|problem| problem.at(reference.position()))?;
        let source = match around.pool.get(&id) {
            Some(given) => given.lend_to(app)?,
            None => match of_operator(&id, around.pool) {
                Some(source) => source.lend_to(app)?,
                None => self.live_source(&id).map_err(|problem| problem.at(reference.position()))?,
            },
        };
        if is_suspended(&source) {
            app.hold
                .get_or_insert(Hold::Suspended(format!("its source, {}, is held or suspended", Document::of(&source))));
        }
        Ok(source)
    }

    fn live_source(&self, id: &ObjectId) -> Result<Object, Diagnostic> {
        let missing = || Diagnostic::error(format!("{id:#} is neither among the rendered objects nor in the cluster"));
        let found = self.reader.read_live(id).and_then(|found| found.ok_or_else(missing));
        found.map_err(|problem| problem.hint("add its document to a directory that Flux syncs"))
    }

    /// Finds `path` in a source that holds files.
    pub(super) fn artifact(
        &self,
        owner: &Object,
        reference: &Written<Reference>,
        path: &str,
        around: &Around<Lockdown>,
        app: &mut App,
    ) -> Result<Artifact, Problems> {
        let id = reference.id(SOURCE, owner);
        let path = within(path);
        let is_undefined = || around.pool.get(&id).is_none() && of_operator(&id, around.pool).is_none();
        match reference.kind.as_str() {
            "GitRepository" | "OCIRepository" if id.name == BOOTSTRAP && is_undefined() => {
                around.setup.check_reference(owner, &id.namespace).map_err(|it| it.at(reference.position()))?;
                return Ok(Artifact { place: Place::Base, path, ignore: String::new() });
            }
            "ExternalArtifact" => return self.generated(owner, reference, &path, around, app),
            "Bucket" => {
                let problem = reference.error("buckets are not read");
                return Err(problem.hint("publish the manifests with `windlass push`, or keep them in git").into());
            }
            _ => {}
        }
        let source = self.source(owner, reference, around, app)?;
        let spec: Written<Repository> = nodes::spec(&source)?;
        let place = match source.kind() {
            "GitRepository" => {
                nodes::refuse(&spec.node, "verify", "the signatures of commits are not checked")?;
                nodes::refuse(&spec.node, "include", "name the other repository in a Kustomization of its own")?;
                self.reader.place_of(spec.git())
            }
            "OCIRepository" => self.in_registry(&source, &spec, around.pool, app)?,
            kind => return Err(reference.error(format!("a {kind} holds no directory of files")).into()),
        };
        Ok(Artifact { place, path, ignore: spec.value.ignore })
    }

    pub(super) fn in_registry(
        &self,
        source: &Object,
        spec: &Repository,
        pool: &Pool,
        app: &mut App,
    ) -> Result<Place, Problems> {
        let Revision { tag, semver, semver_filter, digest, .. } = &spec.revision;
        let verify = spec.verify.as_ref().map(|verify| self.keys(source, verify, pool, app)).transpose()?;
        let oci = Oci {
            url: spec.url.clone(),
            tag: given(tag),
            digest: given(digest),
            semver: given(semver),
            semver_filter: given(semver_filter),
            layer: given(&spec.layer_selector.media_type),
            verify,
            tag_may_be_range: false,
        };
        Ok(Place::Oci { oci, plain_http: spec.insecure })
    }

    /// The public keys that an artifact must be signed with. Any other sort of verification is refused.
    pub(super) fn keys(
        &self,
        source: &Object,
        verify: &Written<Verification>,
        pool: &Pool,
        app: &mut App,
    ) -> Result<Verify, Problems> {
        if !matches!(verify.provider.as_str(), "" | "cosign") || verify.secret_ref.name.is_empty() {
            let problem = verify.error("`verify` is supported only with the provider cosign and a key");
            return Err(problem.hint("sign with a key, and name the Secret of its public half in `secretRef`").into());
        }
        let id = ObjectId::new("", "Secret", source.namespace(), &verify.secret_ref.name);
        let secret = self.setting(&id, pool, app)?.unwrap_or_default();
        let names = nodes::keys_of(&secret).filter(|name| name.ends_with(".pub"));
        let given_keys: Vec<_> = names.filter_map(|name| nodes::text_under(&secret, name)).collect();
        if given_keys.is_empty() {
            return Err(verify.error(format!("there is no {id:#} with a key whose name ends in .pub")).into());
        }
        Ok(Verify { key: String::new(), given_keys })
    }

    /// An ArtifactGenerator copies directories of other sources, so the path is traced back through its rules.
    fn generated(
        &self,
        owner: &Object,
        reference: &Written<Reference>,
        path: &Path,
        around: &Around<Lockdown>,
        app: &mut App,
    ) -> Result<Artifact, Problems> {
        let id = reference.id(SOURCE, owner);
        around.setup.check_reference(owner, &id.namespace).map_err(|problem| problem.at(reference.position()))?;
        let generators = around.pool.of_kind(GENERATOR, "ArtifactGenerator").filter(|it| it.problems.is_empty());
        for given in generators.filter(|it| it.object.namespace() == id.namespace) {
            let generator = &given.object;
            let Some((alias, origin)) = copied_from(generator, &id.name, path) else { continue };
            let mut sources = generator.items_at(&["spec", "sources"]).iter();
            let Some(source) = sources.find(|it| it.str_at(&["alias"]) == Some(alias)) else { continue };
            let source: Written<Reference> = windlass_formats::read_known(source, Default::default())?;
            if source.kind != "ExternalArtifact" {
                given.lend_to(app)?;
                return self.artifact(generator, &source, &origin.to_string_lossy(), around, app);
            }
        }
        let problem = reference.error("no ArtifactGenerator makes this path as the plain copy of one directory");
        Err(problem.hint("refer to the GitRepository or OCIRepository itself").into())
    }
}

/// The alias of the source, and the path in it, of which `path` in a generated artifact is a copy.
fn copied_from<'a>(generator: &'a Object, artifact: &str, path: &Path) -> Option<(&'a str, PathBuf)> {
    let mut artifacts = generator.items_at(&["spec", "artifacts"]).iter();
    let rules = artifacts.find(|it| it.str_at(&["name"]) == Some(artifact))?.items_at(&["copy"]);
    let rooted = |path: &Path| Path::new("/").join(within(path)).components().collect::<PathBuf>();
    let target =
        |rule: &Node| rooted(rule.str_at(&["to"]).unwrap_or_default().trim_start_matches("@artifact").as_ref());
    let wanted = rooted(path);
    let mut touching =
        rules.iter().filter(|rule| target(rule).starts_with(&wanted) || wanted.starts_with(target(rule)));
    let rule = touching.next().filter(|rule| rule.items_at(&["exclude"]).is_empty() && touching.next().is_none())?;
    let (alias, from) = rule.str_at(&["from"])?.strip_prefix('@')?.strip_suffix("**")?.split_once('/')?;
    Some((alias, Path::new(from).join(wanted.strip_prefix(target(rule)).ok()?)))
}

/// The source that the Flux Operator makes from the `sync` of a FluxInstance.
fn of_operator(id: &ObjectId, pool: &Pool) -> Option<Given> {
    let mut instances = pool.of_kind(OPERATOR, "FluxInstance").filter(|it| it.object.namespace() == id.namespace);
    let (instance, sync) = instances.find_map(|it| Some((it, it.object.at(&["spec", "sync"])?)))?;
    if sync.str_at(&["kind"])? != id.kind || sync.str_at(&["name"]).unwrap_or(&id.namespace) != id.name {
        return None;
    }
    let revision = nodes::map([(if id.kind == "GitRepository" { "name" } else { "tag" }, nodes::field(sync, "ref"))]);
    let metadata = nodes::map([("name", id.name.clone().into()), ("namespace", id.namespace.clone().into())]);
    let spec = nodes::map([("url", nodes::field(sync, "url")), ("ref", revision)]);
    let object = Object(nodes::map([("kind", id.kind.clone().into()), ("metadata", metadata), ("spec", spec)]));
    Some(Given { object, problems: Vec::new(), ..instance.clone() })
}

impl Repository {
    /// Of several revisions, it takes the one that Flux prefers.
    fn git(&self) -> Git {
        let Revision { branch, tag, semver, name, commit, .. } = &self.revision;
        let url = self.url.clone();
        let reference = match given(commit).or(given(name)) {
            Some(exact) => exact,
            None if !semver.is_empty() => return Git { url, reference: None, semver: given(semver) },
            None if !tag.is_empty() => format!("refs/tags/{tag}"),
            None => format!("refs/heads/{}", if branch.is_empty() { "master" } else { branch }),
        };
        Git { url, reference: Some(reference), semver: None }
    }
}
