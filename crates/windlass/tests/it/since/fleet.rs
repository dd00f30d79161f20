//! A repository with every kind of source, and edits to it.
//!
//! Its projects lie in `repo/fleet`. Each file has the word `v0` where a change of it changes what is rendered.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use crate::includes::{URL, application, application_spec, config_map, kustomization, release, set};
use crate::support::TestApp;

pub const OWN: &str = "windlass.yaml";
pub const INCLUDING: &str = "including.yaml";

const OWN_FILES: &str = "=== windlass.yaml
apiVersion: windlass.dev/v1
kind: Project
metadata: {name: fleet}
apps:
- {name: file, source: 'odd dir/a \"ü\".yaml'}
- {name: plain, source: plain, images: {shop: 'shop:v0'}}
- {name: linked, source: current}
- {name: one, source: overlays/one}
- {name: two, source: overlays/two, health: [{source: rules}]}
- {name: chart, source: {path: chart, valuesFiles: [values.yaml]}}
- {name: patched, source: {path: small, kustomize: {patches: [{path: ../patch.yaml}]}, loadRestrictor: LoadRestrictionsNone}}
- {name: nested, source: {path: nested, enableHelm: true}}
- {name: tanka, source: tanka/environment}
- {name: sealed, source: sealed.yaml}
- {name: giver, source: giver.yaml}
- {name: taker, source: taker.yaml, dependsOn: [giver], varsFrom: [{kind: ConfigMap, name: giver}]}
- {name: last, source: last.yaml, dependsOn: [taker], mirror: [{kind: ConfigMap, name: taker, namespace: other}]}
- {name: waiter, source: waiter.yaml, dependsOn: [giver], vars: {TIER: gold}}
=== README.md
v0
=== plain/README.md
v0
=== base/kustomization.yaml
{resources: [map.yaml], commonAnnotations: {base: v0}}
=== component/kustomization.yaml
{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, commonAnnotations: {part: v0}}
=== overlays/one/kustomization.yaml
{resources: [../../base], components: [../../component], namePrefix: one-, patches: [{path: patch.yaml}]}
=== overlays/one/patch.yaml
{apiVersion: v1, kind: ConfigMap, metadata: {name: base}, data: {patch: v0}}
=== overlays/two/kustomization.yaml
{resources: [../../base], namePrefix: two-, configMapGenerator: [{name: made, envs: [settings.env]}]}
=== overlays/two/settings.env
KEY=v0
=== rules/rules.yaml
[{apiVersion: v1, kind: ConfigMap, current: \"metadata.name != 'v0'\"}]
=== chart/Chart.yaml
{apiVersion: v2, name: chart, version: 1.0.0, dependencies: [{name: library, version: 1.0.0, repository: 'file://../library'}]}
=== chart/templates/map.yaml
{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}, data: {own: v0, word: '{{ .Values.word }}'}}
=== library/Chart.yaml
{apiVersion: v2, name: library, version: 1.0.0}
=== library/templates/map.yaml
{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}-library'}, data: {own: v0}}
=== values.yaml
word: v0
=== small/Chart.yaml
{apiVersion: v2, name: small, version: 1.0.0}
=== patch.yaml
{apiVersion: v1, kind: ConfigMap, metadata: {name: small}, data: {patch: v0}}
=== nested/kustomization.yaml
helmCharts: [{name: inner, releaseName: inner}]
=== nested/charts/inner/Chart.yaml
{apiVersion: v2, name: inner, version: 1.0.0}
=== nested/charts/inner/values.yaml
{}
=== tanka/jsonnetfile.json
{}
=== tanka/environment/main.jsonnet
{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'tanka'}, data: {a: import 'word.libsonnet', b: importstr 'text'}}
=== tanka/environment/spec.json
{\"kind\": \"Environment\", \"spec\": {\"namespace\": \"v0\"}}
=== tanka/environment/text
v0
=== tanka/vendor/word.libsonnet
'v0'
=== sealed.yaml
apiVersion: v1
kind: Secret
metadata: {name: sealed}
stringData:
  key: ENC[AES256_GCM,data:v0,iv:AA==,tag:AA==,type:str]
sops:
  mac: ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]
  version: 3.9.0
=== taker.yaml
{apiVersion: v1, kind: ConfigMap, metadata: {name: taker}, data: {own: v0, taken: '${key}'}}
";

/// The files that hold one ConfigMap, with its name.
const MAPS: [(&str, &str); 15] = [
    ("odd dir/a \"ü\".yaml", "file"),
    ("plain/a.yaml", "plain-a"),
    ("plain/deep/b.yaml", "plain-b"),
    ("releases/blue/a.yaml", "blue"),
    ("releases/green/a.yaml", "green"),
    ("base/map.yaml", "base"),
    ("small/templates/map.yaml", "small"),
    ("nested/charts/inner/templates/map.yaml", "inner"),
    ("giver.yaml", "giver"),
    ("last.yaml", "last"),
    ("waiter.yaml", "waiter"),
    ("shop/a.yaml", "shop"),
    ("by-argo/a.yaml", "by-argo"),
    ("services/a/a.yaml", "service-a"),
    ("services/b/b.yaml", "service-b"),
];

#[derive(Clone, Debug)]
pub enum Edit<'a> {
    /// Changes the file's `v0`.
    Bump(&'a str),
    Replace(&'a str, &'a str, &'a str),
    Write(&'a str, &'a str),
    /// Writes a ConfigMap.
    Add(&'a str),
    Remove(&'a str),
    Rename(&'a str, &'a str),
    /// Makes the first path a link with this target.
    Link(&'a str, &'a str),
    Git(&'a str),
}

pub struct Fleet(pub TestApp);

impl Fleet {
    pub fn new() -> Self {
        let app = TestApp::offline();
        app.files(&format!("{OWN_FILES}{}", included_files()).replace("=== ", "=== repo/fleet/"));
        for (file, name) in MAPS {
            app.write(&format!("repo/fleet/{file}"), &config_map(name, "v0"));
        }
        app.write("repo/.gitignore", "ignored*\n");
        let fleet = Self(app);
        for edit in [Edit::Link("current", "releases/blue"), Edit::Git("init -q -b main ..")] {
            fleet.edit(&edit);
        }
        fleet.commit();
        fleet
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.dir().join("repo/fleet").join(path)
    }

    pub fn commit(&self) {
        self.edit(&Edit::Git("add -A .."));
        self.edit(&Edit::Git("commit -q --allow-empty -m change"));
    }

    /// An edit that earlier ones have made impossible does nothing.
    pub fn edit(&self, edit: &Edit) {
        let write = |path: &str, text: &str| {
            fs::create_dir_all(self.path(path).parent().unwrap()).and_then(|()| fs::write(self.path(path), text))
        };
        let replace = |path, old, new| write(path, &fs::read_to_string(self.path(path))?.replace(old, new));
        let remove = |path| fs::remove_file(self.path(path)).or_else(|_| fs::remove_dir_all(self.path(path)));
        let _ = match *edit {
            Edit::Bump(path) => replace(path, "v0", "v0x"),
            Edit::Replace(path, old, new) => replace(path, old, new),
            Edit::Write(path, text) => write(path, text),
            Edit::Add(path) => write(path, &config_map(&path.replace(|c: char| !c.is_ascii_lowercase(), ""), "v0")),
            Edit::Remove(path) => remove(path),
            Edit::Rename(from, to) => fs::rename(self.path(from), self.path(to)),
            Edit::Link(path, target) => remove(path).or(Ok(())).and_then(|()| symlink(target, self.path(path))),
            Edit::Git(line) => return drop(self.0.git(&format!("-C repo/fleet {line}"))),
        };
    }

    #[track_caller]
    pub fn chosen(&self, project: &str, flags: &str) -> Vec<String> {
        self.0.chosen(&format!("--project repo/fleet/{project} {flags}"))
    }
}

/// A parent of Flux with a patch and a variable for its children, and Argo CD with a set over `services`.
fn included_files() -> String {
    let patch = "{target: {name: shop}, patch: '- {op: add, path: /spec/commonMetadata, value: {labels: {a: v0}}}'}";
    let parent = format!("patches: [{patch}], postBuild: {{substitute: {{WORD: first}}}}");
    let generator =
        format!("{{git: {{repoURL: '{URL}', revision: HEAD, directories: [{{path: 'fleet/services/*'}}]}}}}");
    format!(
        "=== {INCLUDING}\napiVersion: windlass.dev/v1\nkind: Project\nmetadata: {{name: including}}\n\
         workingTree: [{{url: '{URL}'}}]\ninclude: [{{flux: sync}}, {{argocd: argo}}]\n\
         === sync/a.yaml\n{}=== children/shop.yaml\n{}=== children/web.yaml\n{}=== argo/a.yaml\n{}{}",
        kustomization("parent", "fleet/children", &parent),
        kustomization("shop", "fleet/shop", ""),
        release("web", "values: {word: '${WORD}', own: v0}").replace("./chart", "./fleet/chart"),
        application("by-argo", "path: fleet/by-argo", ""),
        set(&generator, "{name: '{{path.basename}}'}", &application_spec("path: '{{path}}'", ""), ""),
    )
}
