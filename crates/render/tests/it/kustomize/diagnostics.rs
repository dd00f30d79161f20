//! What goes beyond kustomize: errors that lead to their cause, warnings, and positions.

use std::fs;

use windlass_manifest::{Diagnostic, FieldPath};
use windlass_render::Rendered;
use windlass_render::kustomize::{self, Options};

use super::tree;

const POD: &str = "\
>>> base/kustomization.yaml
resources: [pod.yaml]
>>> base/pod.yaml
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
  - name: app
    image: app
    ports: [{containerPort: 80}]
";

fn build(text: &str) -> Result<Rendered, Diagnostic> {
    kustomize::build(&tree(text).path().join("top"), &Options::default())
}

/// All of a diagnostic on one line, with paths from the top kustomization.
fn told(diagnostic: &Diagnostic) -> String {
    let parts = [diagnostic.to_string()].into_iter().chain(diagnostic.notes.clone()).chain(diagnostic.hint.clone());
    let line = parts.collect::<Vec<_>>().join(" | ");
    line.split(' ').map(|word| word.split_once("/top/").map_or(word, |(_, path)| path)).collect::<Vec<_>>().join(" ")
}

#[test]
fn errors_name_the_place_and_the_way_out() {
    for (files, expected) in [
        (
            "\nresources: [a]\n>>> a/kustomization.yaml\nresources:\n- ../b\n>>> b/kustomization.yaml\nnamePrefx: p\n",
            "b/kustomization.yaml:1: unknown field `namePrefx` | included from a/kustomization.yaml:2 \
             | included from kustomization.yaml:2 | did you mean `namePrefix`?",
        ),
        (
            "resources: [a]\n>>> a/kustomization.yaml\nresources: [../b]\n>>> b/kustomization.yaml\nresources: [../a]\n",
            "b/kustomization.yaml:1: kustomizations include each other: a -> b -> a",
        ),
        ("resources: [base/pods.yaml]\n", "did you mean `pod.yaml`?"),
        (
            "resources: [base, base/pod.yaml]\n",
            "base/pod.yaml:1: Pod/web is there twice | included from kustomization.yaml:1",
        ),
        (
            "resources: [base]\npatches:\n- patch: |\n    apiVersion: v1\n    kind: Pod\n    metadata: {name: wed}\n",
            "kustomization.yaml:4: there is no Pod/wed to patch | did you mean `web`?",
        ),
        (
            "resources: [base]\npatches:\n- target: {kind: Pod}\n  patch: |\n    - {op: add, path: /a}\n    - {op: remove, path: /b}\n",
            "kustomization.yaml:6: cannot patch Pod/web: there is nothing at \"/b\"",
        ),
        (
            "resources: [../a.yaml]\n>>> ../a.yaml\n",
            "outside the kustomization's directory | move it inside, or pass --load-restrictor",
        ),
        (
            "generators: [g.yaml]\n>>> g.yaml\n{apiVersion: x/v1, kind: ksops, metadata: {name: g, annotations: \
             {config.kubernetes.io/function: 'exec: {path: ksops}'}}}\n",
            "g.yaml:1: ksops/g is an exec function, and only built-in plugins are run",
        ),
        (
            "helmCharts: [{name: app}]\n",
            "kustomization.yaml:1: this chart needs Helm, which is off | pass --enable-helm",
        ),
        (
            "secretGenerator: [{name: s, literals: [hunter2]}]\n",
            "kustomization.yaml:1: a literal must have the form `key=value`",
        ),
    ] {
        let told = told(&build(&format!("{files}{POD}")).unwrap_err());
        assert!(told.contains(expected) && !told.contains("hunter2"), "{told}");
    }
}

#[test]
fn what_kustomize_passes_over_gets_a_warning() {
    let rendered = build(&format!(
        "resources: [base]
images:
- {{name: app, newTag: used}}
- {{name: ap, newTag: unused}}
patches:
- {{target: {{kind: Job}}, patch: '{{kind: Job, metadata: {{name: any}}}}'}}
- target: {{kind: Pod}}
  patch: |
    kind: Pod
    metadata: {{name: any}}
    spec:
      containers:
      - name: app
        ports: [{{containerPort: 80, protocol: TCP, name: lost}}]
secretGenerator: [{{name: s, envs: [a.env]}}]
>>> a.env
A=1
B='2'
{POD}"
    ));
    let warnings: Vec<String> = rendered.unwrap().warnings.iter().map(told).collect();
    let starts: Vec<&str> = warnings.iter().map(|warning| warning.split(" | ").next().unwrap()).collect();
    let expected = [
        "a.env:2: this value includes its quotes, as in kustomize",
        "kustomization.yaml:4: no container has the image `ap`",
        "kustomization.yaml:6: no object matches the target of this patch",
        "kustomization.yaml:14: this item of the patch is lost, as in kustomize",
    ];
    assert_eq!(starts, expected);
}

#[test]
fn each_field_points_at_what_set_it() {
    let rendered = build(&format!(
        "resources: [base]
namespace: shop
commonLabels:
  team: a
patches:
- path: patch.yaml
- target: {{kind: Pod}}
  patch: |
    - op: add
      path: /spec/hostname
      value: h
>>> patch.yaml
apiVersion: v1
kind: Pod
metadata: {{name: web}}
spec:
  priority: 1
{POD}"
    ));
    let pod = &rendered.unwrap().objects[0];
    for (path, expected) in [
        (&["metadata", "name"][..], "/base/pod.yaml:4"),
        (&["spec", "containers"], "/base/pod.yaml:6"),
        (&["metadata", "namespace"], "top/kustomization.yaml:2"),
        (&["metadata", "labels", "team"], "top/kustomization.yaml:4"),
        (&["spec", "priority"], "top/patch.yaml:5"),
        (&["spec", "hostname"], "top/kustomization.yaml:11"),
    ] {
        let position = FieldPath::of(path).position_in(pod).unwrap().to_string();
        assert!(position.ends_with(expected), "{path:?} is at {position}");
    }
}

#[test]
fn a_link_does_not_lead_out_of_the_directory() {
    let directory = tree("resources: [link.yaml]\n>>> ../outside.yaml\n{kind: X, metadata: {name: x}}\n");
    let top = directory.path().join("top");
    std::os::unix::fs::symlink("../outside.yaml", top.join("link.yaml")).unwrap();
    assert!(kustomize::build(&top, &Options::default()).unwrap_err().message.contains("outside"));
    let unrestricted = Options { unrestricted: true, ..Options::default() };
    assert_eq!(kustomize::build(&top, &unrestricted).unwrap().objects.len(), 1);
}

#[test]
fn files_as_windows_saves_them_give_the_same_objects() {
    let files = format!(
        "resources: [base]\nconfigMapGenerator: [{{name: c, envs: [a.env]}}]\npatches: [{{path: p.json, target: {{kind: Pod}}}}]\n\
         >>> a.env\nA=1\nB=2\n>>> p.json\n[{{\"op\": \"add\", \"path\": \"/a\", \"value\": 1}}]\n{POD}"
    );
    let with_mark = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let as_utf16 = |text: &str| with_mark(text).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for encode in [&as_utf16 as &dyn Fn(&str) -> Vec<u8>, &|text| with_mark(text).into_bytes()] {
        let directory = tree(&files);
        let top = directory.path().join("top");
        for file in ["kustomization.yaml", "a.env", "p.json", "base/pod.yaml"].map(|name| top.join(name)) {
            fs::write(&file, encode(&fs::read_to_string(&file).unwrap())).unwrap();
        }
        assert_eq!(kustomize::build(&top, &Options::default()).unwrap().objects, build(&files).unwrap().objects);
    }
}

#[test]
fn an_object_cannot_grow_without_end() {
    let copies: String = (0..40).map(|n| format!("- {{op: copy, from: /spec, path: /spec/copy{n}}}\n")).collect();
    let replacement = |parts| {
        let target = format!("{{select: {{}}, fieldPaths: [spec{}], options: {{create: true}}}}", ".a".repeat(parts));
        format!("- {{source: {{fieldPath: spec}}, targets: [{target}]}}\n")
    };
    for (fields, message) in [
        (format!("patches: [{{path: p.yaml, target: {{kind: Pod}}}}]\n>>> p.yaml\n{copies}"), "too large"),
        (format!("replacements:\n{}", replacement(100).repeat(100)), "too deeply nested"),
        (format!("replacements:\n{}", replacement(100_000)), "more than 200 parts"),
    ] {
        let problem = build(&format!("resources: [base]\n{fields}{POD}")).unwrap_err();
        assert!(problem.message.contains(message), "{problem}");
    }
}
