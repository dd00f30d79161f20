//! Tables of sets and what they give. `scripts/compare-controllers` checks the same rules against Argo CD.

use std::sync::Arc;

use windlass_manifest::{Diagnostic, Object};

use crate::value::parse_yaml;
use crate::{Cluster, Generated, Sync, World, generate};

const FILES: [(&str, &str); 6] = [
    ("apps/.draft/a.yaml", ""),
    ("apps/Mail_Room/config.yaml", "{size: 1000000, zones: [a, b]}"),
    ("apps/cart/config.yaml", "[{size: 1.10}, {size: 2}]"),
    ("apps/cart/sub/config.yaml", "size: 3"),
    ("apps/old/a.yaml", ""),
    ("broken.yaml", "a: b\nc: ["),
];

struct Lab;

impl World for Lab {
    fn clusters(&self) -> Result<Vec<Cluster>, Diagnostic> {
        let cluster = |name: &str, tier: Option<&str>| Cluster {
            name: name.into(),
            labels: tier.map(|tier| ("tier".into(), tier.into())).into_iter().collect(),
            has_secret: tier.is_some(),
            ..Cluster::default()
        };
        Ok(vec![cluster("in-cluster", None), cluster("south", Some("dev")), cluster("North_1", Some("prod"))])
    }

    fn files(&self, url: &str, _: &str) -> Result<Arc<[String]>, Diagnostic> {
        if url == "down" { Err(Diagnostic::error("no answer")) } else { Ok(FILES.map(|(path, _)| path.into()).into()) }
    }

    fn read(&self, _: &str, _: &str, path: &str) -> Result<String, Diagnostic> {
        Ok(FILES.iter().find(|(name, _)| *name == path).unwrap().1.into())
    }
}

/// The first line of `spec` is line 3.
fn run(spec: &str) -> Result<Vec<Generated>, Diagnostic> {
    let text = format!("metadata: {{name: set, namespace: argocd}}\nspec:\n  {}\n", spec.replace('\n', "\n  "));
    generate(&Object(parse_yaml(&text, "set.yaml").unwrap()), &Lab)
}

/// Each Application as `name=note`, or the error.
fn notes(is_go: bool, generator: &str, name: &str, note: &str) -> String {
    let template = format!("{{metadata: {{name: '{name}', annotations: {{note: '{note}'}}}}}}");
    let line = |it: &Generated| format!("{}={}", it.application.name(), it.application.annotation("note").unwrap());
    match run(&format!("generators: [{generator}]\ntemplate: {template}\ngoTemplate: {is_go}")) {
        Ok(all) => all.iter().map(line).collect::<Vec<_>>().join(" "),
        Err(error) => error.to_string(),
    }
}

#[test]
fn generators_give_their_parameters() {
    let directories = "{git: {repoURL: r, directories: [{path: apps/old, exclude: true}, {path: 'apps/*'}]}}";
    let files = "{git: {repoURL: r, files: [{path: 'apps/*/config.yaml'}]}}";
    let matrix = "{matrix: {generators: [{list: {elements: [{t: dev, name: mine}]}}, \
        {clusters: {selector: {matchLabels: {tier: '{{.t}}'}}, values: {a: '{{.t}}', b: '{{.nameNormalized}}'}}}]}}";
    let merge = "{merge: {mergeKeys: [nameNormalized], generators: [{clusters: {values: {d: base}}}, \
        {list: {elements: [{nameNormalized: south, values.d: own}, {nameNormalized: gone}]}}]}}";
    let not_dev = "{matchExpressions: [{key: tier, operator: NotIn, values: [dev]}]}";
    #[rustfmt::skip]
    let cases = [
        (false, "{list: {elements: [{k: a, values: {v: b}}]}}", "{{ k }}", "{{values.v}} {{ x }}", "a=b {{ x }}"),
        (true, "{list: {elementsYaml: '[{k: a}]'}}", "{{.k}}", "{{.x.y}}", "a=<no value>"),
        (false, directories, "{{path.basenameNormalized}}", "{{path[1]}}", "cart=cart mail-room=Mail_Room"),
        (false, files, "{{path.basenameNormalized}}", "", "set.yaml:4: two Applications are named \"cart\""),
        (true, files, "a{{.size | int}}", "{{.size}}@{{last .path.segments}}", "a1=1.1@cart a1000000=1e+06@Mail_Room a2=2@cart a3=3@sub"),
        (false, "{git: {repoURL: r, pathParamPrefix: p, files: [{path: ./apps/Mail_Room}]}}", "{{zones.1}}", "{{p.path.filename}}", "b=config.yaml"),
        (false, "{clusters: {}}", "{{nameNormalized}}", "{{metadata.labels.tier}}", "in-cluster={{metadata.labels.tier}} north-1=prod south=dev"),
        (true, &format!("{{clusters: {{selector: {not_dev}}}}}"), "{{.nameNormalized}}", "[{{index .metadata.labels \"x\"}}]", "north-1=[]"),
        (true, "{clusters: {flatList: true}}", "all", "{{range .clusters}}{{.name}},{{end}}", "all=North_1,south,in-cluster,"),
        (true, "{clusters: {}, selector: {matchLabels: {metadata.labels.tier: dev}}}", "{{.name}}", "", "south="),
        (true, matrix, "{{.name}}", "{{.values}}", "mine=map[a:dev b:south]"),
        (false, merge, "{{nameNormalized}}", "{{values.d}}", "in-cluster=base north-1=base south=own"),
        (false, "{list: {elements: [{k: a}], template: {metadata: {name: '', annotations: {note: own}}}}}", "{{k}}", "shared", "a=own"),
    ];
    for (is_go, generator, name, note, want) in cases {
        assert_eq!(notes(is_go, generator, name, note), want, "{generator}");
    }
}

#[test]
fn a_generator_that_cannot_run_is_never_taken_for_empty() {
    let many = format!("{{list: {{elements: [{}]}}}}", "{},".repeat(101));
    #[rustfmt::skip]
    let cases = [
        ("{pullRequest: {}}", "set.yaml:3: the generator `pullRequest` is not supported"),
        ("{matrix: {generators: [{list: {}}, {plugin: {}}]}}", "the generator `plugin` is not supported"),
        ("{}", "names no generator"),
        ("{clusters: }", "must be a map"),
        ("{list: {element: []}}", "has no field `element`"),
        ("{list: {elements: {a: b}}}", "must be a list"),
        ("{list: {elements: [{a: 1}]}}", "must be a string"),
        ("{clusters: {selector: {tier: prod}}}", "has no field `tier`"),
        ("{git: {repoURL: down, directories: [{path: '*'}]}}", "set.yaml:3: no answer"),
        ("{git: {repoURL: r, directories: [{path: '[a'}]}}", "not a valid pattern"),
        ("{git: {repoURL: r, files: [{path: broken.yaml}]}}", "broken.yaml:"),
        ("{matrix: {generators: [{list: {elements: [{name: a}]}}, {clusters: {}}]}}", "different values for \"name\""),
        ("{merge: {mergeKeys: [x], generators: [{clusters: {}}, {list: {}}]}}", "gives {\"x\":null} twice"),
        ("{list: {elements: [{a: b}]}}", "set.yaml:4: \"{{name}}\" is not a valid name"),
        (&format!("{{matrix: {{generators: [{many}, {many}]}}}}"), "at most 10000 Applications"),
    ];
    for (generator, want) in cases {
        let got = notes(false, generator, "{{name}}", "");
        assert!(got.contains(want), "{generator}: {got}");
    }
}

#[test]
fn go_templates_give_what_go_gives_or_fail() {
    let generator = "{list: {elements: [{s: Feat/My_Branch.x, f: 3, l: [b, a, b], m: {k: {j: 1}}, z: null}]}}";
    #[rustfmt::skip]
    let cases = [
        (r#"{{normalize .s}} {{slugify 9 .s}} {{slugify 9 false .s}}"#, "a=feat-my-branch.x feat-my feat-my-b"),
        (r#"{{.l | uniq | sortAlpha | join "+" | upper | quote}}"#, "a=\"A+B\""),
        (r#"{{dig "k" "j" 0 .m}} {{dig "x" "none" .m}} {{.x | default .f}} {{toJson .m}}"#, r#"a=1 none 3 {"k":{"j":1}}"#),
        (r#"{{printf "%03d-%v-%s" (int .f) 0.00001 (trunc -1 .s)}}"#, "a=003-1e-05-x"),
        (r#"{{regexReplaceAll "(\\w+)/.*" .s "${1}!"}} {{(split "/" .s)._0}} {{dir .s}}"#, "a=Feat! Feat Feat"),
        (r#"{{range $i, $v := .l}}{{if eq $i 2}}{{break}}{{end}}{{$i}}{{$v}}{{end}}"#, "a=0b1a"),
        (r#"{{$d := dict "a" 1}}{{$_ := merge $d .m}}{{toYaml $d.k}}"#, "a=j: 1"),
        (r#"{{or .x (and .f "last")}}"#, "a=last"),
        ("{{if false}}{{now}}{{end}}", "set.yaml:4: the template function `now` is not supported"),
        ("{{eq .f 3}}", "set.yaml:4: `eq`: a float cannot be compared with an integer"),
        ("{{upper .x}}", "set.yaml:4: `upper`: argument 1 must be a string, but is a missing value"),
        ("{{.z.a}}", "set.yaml:4: `.z.a` is a field of a missing value"),
        (r#"{{repeat 9999999999 "a"}}"#, "set.yaml:4: `repeat`: a template may make at most 1 MiB of text"),
        ("{{$a := .l}}{{range 99}}{{$a = list $a $a}}{{end}}", "set.yaml:4: a template may make at most 1 MiB of text"),
        (r#"{{define "t"}}{{template "t"}}{{end}}{{template "t"}}"#, "set.yaml:4: templates are nested more than 100 deep"),
        ("{{range 9999999999}}{{end}}", "set.yaml:4: an ApplicationSet may take at most 4 million steps, or handle 256 MiB of text"),
    ];
    for (template, want) in cases {
        assert_eq!(notes(true, generator, "a", template), want, "{template}");
    }
}

const PATCHED: &str = "\
goTemplate: true
goTemplateOptions: [missingkey=error]
generators: [{list: {elements: [{auto: true}]}}]
template:
  metadata: {name: a, labels: {gone: x}}
  spec:
    project: mine
    sources: [{path: one}, {path: two}]
templatePatch: |
  metadata: {labels: {gone: null}}
  spec:
    project: other
    sources: [{path: three}]
    syncPolicy: {automated: {prune: {{ .auto }} }}";

#[test]
fn a_patch_changes_all_but_the_project_and_nodes_keep_their_lines() {
    let application = run(PATCHED).unwrap().remove(0).application;
    let want = r#"{"project":"mine","sources":[{"path":"three"}],"syncPolicy":{"automated":{"prune":true}}}"#;
    assert_eq!(application.get("spec").unwrap().to_json(), want);
    assert_eq!((application.namespace(), application.label("gone")), ("argocd", None));
    let line = |keys| application.at(keys).unwrap().position.unwrap().line;
    assert_eq!([line(&[]), line(&["spec", "project"]), line(&["spec", "sources"])], [1, 9, 11]);

    let error = run(&PATCHED.replace(".auto", ".typo")).unwrap_err();
    assert_eq!(error.to_string(), "set.yaml:16: `.typo` is not among the parameters");
}

#[test]
fn an_application_is_in_the_first_step_that_selects_it() {
    let spec = "\
generators: [{list: {elements: [{e: a}, {e: b}, {e: c}]}}]
template: {metadata: {name: '{{e}}', labels: {e: '{{e}}'}}}
strategy:
  type: RollingSync
  rollingSync:
    steps:
    - {matchExpressions: [{key: e, operator: In, values: [b]}], maxUpdate: 10%}
    - {matchExpressions: [{key: e, operator: NotIn, values: [c]}], maxUpdate: 0}";
    let syncs = |spec: &str| run(spec).unwrap().iter().map(|it| it.sync).collect::<Vec<_>>();
    let step = |step, is_by_hand| Sync::InStep { step, is_by_hand };
    assert_eq!(syncs(spec), [step(2, true), step(1, false), Sync::InNoStep]);
    assert_eq!(syncs(&spec.replace("RollingSync", "AllAtOnce")), [Sync::ByItsPolicy; 3]);
}
