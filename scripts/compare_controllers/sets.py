"""Seeded ApplicationSets, and their Applications according to `argocd appset generate`.

Windlass prints no Applications. So a set's template passes the parameters to a chart that shows its values, and what
is compared is each app's name, cluster, namespace and values.
"""

import json
import re
from pathlib import Path

from .case import OWN_SERVER, Case, Object, Refusal, require, run, stream
from .generators import CLUSTERS, Generator, Generators

DOCUMENT = "control/set.yaml"
CHART = {
    "chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}\n",
    "chart/templates/seen.yaml": "apiVersion: example.test/v1\nkind: Seen\n"
    "metadata: {name: {{ .Release.Name | quote }}}\nspec: {{ toJson .Values }}\n",
}
SECRETS = stream(
    *(
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "name": f"cluster-{it['name']}",
                "namespace": "argocd",
                "labels": {"argocd.argoproj.io/secret-type": "cluster"} | it["labels"],
                "annotations": it["annotations"],
            },
            "stringData": {"name": it["name"], "server": it["server"], "config": "{}"},
        }
        for it in CLUSTERS
    )
)
# Each of these takes a string and gives one.
FILTERS = """
upper; lower; title; trim; nospace; quote; squote; normalize; slugify; slugify 6; slugify 6 false; b64enc; sha256sum
adler32sum; urlquery; base; dir; ext; clean; toJson; toRawJson; toYaml; trunc 3; trunc -2; repeat 2; indent 2; nindent 1
default `none`; replace `a` `_`; trimPrefix `p`; trimSuffix `1`; trimAll `a/`; printf `%s!`; printf `%q`; printf `%8s`
cat `and`; len | toString; b64enc | b64dec; splitList `/` | last; splitList `-` | reverse | join `+`; split `-` | toJson
splitList `` | uniq | sortAlpha | join ``; regexFind `[a-z]+`; contains `e` | ternary `with` `without`; empty | print
hasPrefix `e` | not | toString; list 1 | toJson; dict `k` | toYaml; atoi | add1 | mul 3 | toString; coalesce `` | print
"""
ACTIONS = [
    "{{ if eq TEXT `prod` `eu-1` `oak` }}first{{ else if gt (len TEXT) 4 }}long{{ else }}short{{ end }}",
    "{{ range $i, $part := splitList `-` TEXT }}{{ $i }}={{ $part }};{{ end }}",
    "{{ range $key, $_ := . }}{{ $key }} {{ end }}",
    "{{ with TEXT }}[{{ . }}]{{ else }}none{{ end }}",
    "a {{- /* nothing */ -}} b {{- $x := TEXT }} {{ $x = print $x 1 2 }}{{ $x }}",
    "{{ regexReplaceAll `([a-z])([a-z])` TEXT `${2}${1}` }}",
    "{{ dig `values` `absent` TEXT . }} {{ hasKey . `extra` }} {{ get . `extra` }}",
    "{{ index . `data` }} {{ index . `data` | kindOf }} {{ index . `data` | toYaml }}",
    "{{ pick . `name` `env` `tenant` | toPrettyJson }}",
    "{{ mergeOverwrite (dict `a` 1 `b` 2) (dict `a` TEXT) | toJson }}",
    "{{ (fromYaml `{a: [1, 2000000]}`).a }} {{ until 3 }} {{ or `` TEXT }} {{ and TEXT 0 }}",
]


def register_clusters() -> None:
    require("kubectl", "create", "-f", "-", text=SECRETS)


def go_values(case: Case, generator: Generator) -> Object:
    def text() -> str:
        return "." + case.choice(list(generator.texts))

    filters = re.split("; |\n", FILTERS.strip())
    values = {"all": "{{ toJson . }}"}
    for number in range(4):
        values[f"filtered{number}"] = "{{ " + " | ".join([text(), *case.some(filters)]) + " }}"
    for number, action in enumerate(case.some(ACTIONS)):
        values[f"action{number}"] = action.replace("TEXT", text())
    return values | case.maybe(0.1, absent="{{ .absent }}")


def template_patch(case: Case, generators: Generators, generator: Generator) -> str:
    identity = generators.use(generator.identity[0])
    values = f"spec:\n  source:\n    helm:\n      valuesObject:\n        patched: 'for {identity}'\n"
    patches = [values, values + "        nested: null\n", '{"spec": {"destination": {"namespace": "patched"}}}']
    patches += [f"metadata:\n  annotations: {{a: b}}\n{values}  project: other\n"]
    if generators.is_go:
        lengths = f"{{{{- range until (len .{generator.identity[0]}) }}}}\n        - {{{{ . }}}}\n{{{{- end }}}}\n"
        patches += [f"{values}        typed:\n{lengths}"]
        patches += [
            f"{values}{{{{- if contains `e` .{generator.identity[0]} }}}}\n        flag: true\n{{{{- end }}}}\n"
        ]
    return case.choice(patches)


def make(case: Case) -> None:
    is_go = case.chance(0.55)
    generators = Generators(case, is_go)
    generator = generators.any()
    use = generators.use
    if is_go:
        values = go_values(case, generator)
    else:
        values = {key.replace(".", "_"): use(key) for key in [*generator.texts, *generator.others, "absent"]}
    values["nested"] = {"key-" + use(generator.identity[0]): [use(case.choice(list(generator.texts))), 1, True]}
    place = case.choice(["name", "server"])
    destination = {place: use(place)} if place in generator.texts else {"server": OWN_SERVER}
    destination["namespace"] = case.choice(["fixed", "for-" + use("env" if "env" in generator.texts else "name")])
    if "env" not in generator.texts and "name" not in generator.texts:
        destination["namespace"] = "fixed"
    name = "-".join(map(use, generator.identity))
    source = {"repoURL": case.url, "targetRevision": "HEAD", "path": "chart", "helm": {"valuesObject": values}}
    spec = {
        "goTemplate": is_go,
        "generators": [generator.spec],
        "template": {
            "metadata": {"name": f"app-{name}"},
            "spec": {"project": "default", "source": source, "destination": destination},
        },
    }
    if case.chance(0.2):
        # The same generator again, with a template of its own.
        ((kind, settings),) = (it for it in generator.spec.items() if it[0] != "selector")
        own = {"metadata": {"name": f"own-{name}"}, "spec": {"project": "", "destination": {"namespace": "own"}}}
        spec["generators"].append({kind: settings | {"template": own}})
    if is_go:
        spec |= case.maybe(0.4, goTemplateOptions=[f"missingkey={case.choice(['error', 'zero', 'default'])}"])
    spec |= case.maybe(0.3, templatePatch=template_patch(case, generators, generator))
    header = {"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet"}
    case.files |= CHART | {
        DOCUMENT: stream(header | {"metadata": {"name": case.name, "namespace": "argocd"}, "spec": spec})
    }
    case.project["include"] = [{"argocd": "control"}]
    if case.chance(0.5):
        case.project["clusters"] = [{key: value for key, value in it.items() if value} for it in CLUSTERS]
    else:
        case.files["control/clusters.yaml"] = SECRETS


def expected(case: Case) -> Object:
    generated = json.loads(run("argocd", "appset", "generate", case.tree / DOCUMENT, "-o", "json")) or []
    names = {it["server"]: it["name"] for it in CLUSTERS} | {OWN_SERVER: "in-cluster"}
    apps = {}
    for application in generated if isinstance(generated, list) else [generated]:
        name, spec = application["metadata"]["name"], application["spec"]
        # The command leaves this check to the controller.
        if name in apps:
            raise Refusal(f"two Applications are named {name}")
        destination = spec["destination"]
        apps[name] = {
            "cluster": destination.get("name") or names[destination["server"]],
            "namespace": destination["namespace"],
            "values": spec["source"]["helm"]["valuesObject"],
        }
    return apps


def got(case: Case, windlass: Path) -> Object:
    listed = [it for it in case.ask(windlass, "apps") if it["from"]["kind"] == "Application"]
    values = {}
    for target in {it["target"] for it in listed}:
        rendered = case.ask(windlass, "render", *(["--target", target] if target else []))
        values |= {it["metadata"]["name"]: it["spec"] for it in rendered["items"] if it["kind"] == "Seen"}
    apps = {}
    for app in listed:
        name = app["from"]["name"]
        seen = {"cluster": app["target"] or "in-cluster", "namespace": app["namespace"], "values": values.get(name)}
        apps[f"{name} (again)" if name in apps else name] = seen
    return apps
