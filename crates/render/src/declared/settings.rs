//! The fields of a source that stand for the flags of kustomize, Helm and jsonnet.

use std::collections::BTreeMap;
use std::path::Path;

use windlass_formats::Written;
use windlass_formats::project::{LoadRestrictor, Source};
use windlass_manifest::Diagnostic;

use crate::options::{HelmOptions, JsonnetArgument, JsonnetOptions, Options};
use crate::pipeline::Input;
use crate::sources::kustomize;

const FOR_A_CHART: [&str; 6] = ["releaseName", "valuesFiles", "valuesFrom", "values", "set", "setString"];
const FOR_JSONNET: [&str; 5] = ["extStr", "extCode", "tlaStr", "tlaCode", "tankaEnv"];

/// `root` is what the source's paths are relative to.
pub(super) fn options(source: &Source, root: &Path, shared: &Options) -> Options {
    let is_read_as_flux = source.directory.as_ref().is_some_and(|directory| directory.flux);
    Options {
        helm: HelmOptions {
            values: Vec::new(),
            set: source.set.clone(),
            set_string: source.set_string.clone(),
            set_json: Vec::new(),
            set_file: Vec::new(),
            set_literal: Vec::new(),
            repo: source.repo.clone(),
            version: source.version.clone(),
            release_name: source.release_name.clone(),
            release_namespace: source.imported.release_namespace.clone(),
            skips_schema: source.imported.skips_schema,
            kube_version: source.kube_version.clone(),
            api_versions: source.api_versions.clone(),
            plain_http: source.plain_http,
            skip_crds: source.skip_crds,
        },
        jsonnet: JsonnetOptions {
            library_paths: source.jpath.iter().rev().map(|it| root.join(it)).collect(),
            external: arguments(&source.ext_str, &source.ext_code),
            top_level: arguments(&source.tla_str, &source.tla_code),
            environment: source.tanka_env.clone(),
            ..JsonnetOptions::default()
        },
        kustomize: kustomize::Options {
            unrestricted: source
                .load_restrictor
                .map_or(is_read_as_flux, |it| it == LoadRestrictor::LoadRestrictionsNone),
            enable_helm: source.enable_helm,
            forbids_remote: source.imported.forbids_remote_bases,
            ..Default::default()
        },
        ..shared.clone()
    }
}

fn arguments(texts: &BTreeMap<String, String>, codes: &BTreeMap<String, String>) -> BTreeMap<String, JsonnetArgument> {
    let texts = texts.iter().map(|(name, text)| (name.clone(), JsonnetArgument::Text(text.clone())));
    texts.chain(codes.iter().map(|(name, code)| (name.clone(), JsonnetArgument::Code(code.clone())))).collect()
}

/// Refuses fields that would be lost without a word.
pub(super) fn check(source: &Written<Source>, input: &Input) -> Result<(), Vec<Diagnostic>> {
    let lost = [
        (&FOR_A_CHART[..], "a Helm chart", matches!(input, Input::Chart(_) | Input::PassedOver)),
        (&FOR_JSONNET[..], "jsonnet", matches!(input, Input::Jsonnet(_) | Input::Directory(..))),
    ];
    let refusals = lost.into_iter().filter(|(.., is_used)| !is_used).flat_map(|(fields, user, _)| {
        source.given(fields).into_iter().map(move |field| {
            let problem = Diagnostic::error(format!("`{field}` is for {user}, and this source is {}", input.kind()));
            Err::<(), _>(problem.at(source.node.get(field).and_then(|node| node.position)).into())
        })
    });
    crate::all(refusals).map(drop)
}
