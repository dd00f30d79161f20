"""Seeded Applications, and their objects according to Argo CD's repo server."""

import http.client
import json
import os
import time
from contextlib import closing
from pathlib import Path

from . import manifests
from .case import (
    OWN_SERVER,
    Case,
    Failure,
    Object,
    Refusal,
    by_identity,
    require,
    stream,
)

DOCUMENT = "control/application.yaml"
NAMESPACE = "demo"
TEMPLATE = """\
apiVersion: example.test/v1
kind: Seen
metadata: {name: {{ .Release.Name | quote }}}
spec:
  namespace: {{ .Release.Namespace | quote }}
  values: {{ toJson .Values }}
"""
CRD = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: seens.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Seen, plural: seens}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
"""
ENVIRONMENT = ["$ARGOCD_APP_NAME", "${ARGOCD_APP_NAMESPACE}-x", "$ARGOCD_APP_SOURCE_PATH", "$ARGOCD_APP_PROJECT_NAME"]
ENVIRONMENT += ["r$ARGOCD_APP_REVISION_SHORT", "$ARGOCD_APP_SOURCE_TARGET_REVISION", "${UNSET}x"]
TEXTS = ["plain", "x,y", "{p,q}", "007", "12", "1.10", "true", "null", "", "a\\,b", "a=b", "pa$$word", "^/api$", "/$2"]
TEXTS += ["two words", "é", "[1]", *ENVIRONMENT]
# Argo CD passes parameters to Helm in a random order, so none of these names is a part of another.
PARAMETERS = ["a", "b", "base", "nested.x", "nested.y", "dotted\\.key", "items[1]", "more[0].name"]
VALUES = ["a: yes", "b: 010", "c: 1.10", "d: 12345678901234", "e: ~", "base: null", "f: 2024-01-01", "g: '${HOME}'"]
VALUES += ["h: 1e3", "nested: {x: text, z: [1, 2]}", "items: [text]", "i: |\n  one\n  two"]


def parameters(case: Case) -> list[Object]:
    names = case.choices(PARAMETERS, k=case.randint(1, 5))
    return [{"name": name, "value": case.choice(TEXTS)} | case.maybe(0.25, forceString=True) for name in names]


def value_files(case: Case, with_ref: bool) -> Object:
    paths = ["app/prod.yaml", f"app/{NAMESPACE}.yaml", "app/env/10.yaml", "app/env/2.yaml", "app/env/deep/z.yaml"]
    for path in [*paths, "shared/a.yaml", "shared/b.yaml"]:
        case.files[path] = json.dumps({"last": path, "read": {path: True}} | case.maybe(0.3, a=path, base=path))
    names = [
        "prod.yaml",
        "values.yaml",
        "$ARGOCD_APP_NAMESPACE.yaml",
        "env/2.yaml",
        "../shared/a.yaml",
        "/shared/b.yaml",
    ]
    names += ["env/*.yaml", "env/**/*.yaml", "/shared/?.yaml"]
    chosen = case.some(names, most=4)
    if with_ref:
        for name in case.some(["$values/shared/a.yaml", "$values/shared/*.yaml", "$values/app/env/10.yaml"], most=2):
            chosen.insert(case.randint(0, len(chosen)), name)
    if case.chance(0.25):
        absent = case.choice(["absent.yaml", "absent/*.yaml"])
        return {"valueFiles": [*chosen, absent], "ignoreMissingValueFiles": case.chance(0.85)}
    return {"valueFiles": chosen}


def chart(case: Case, with_ref: bool) -> Object:
    case.files |= {
        "app/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}\n",
        "app/values.yaml": "{base: own, nested: {x: own, w: own}, items: [one, two, three]}\n",
        "app/templates/seen.yaml": TEMPLATE,
        "app/text.txt": "some, text\n",
        "shared/text.txt": "12\n",
    }
    if case.chance(0.3):
        case.files["app/crds/seen.yaml"] = CRD
    helm = case.maybe(0.5, parameters=parameters(case), values="\n".join(case.some(VALUES, most=6)))
    helm |= case.maybe(
        0.25,
        valuesObject=case.maybe(0.6, a="object", big=12345678901, ratio=0.5, nested={"y": [True]}, text="yes"),
        fileParameters=[{"name": "file", "path": case.choice(["text.txt", "../shared/text.txt", "/shared/text.txt"])}],
        releaseName="named",
        skipCrds=True,
    )
    helm |= case.maybe(0.1, namespace="other")
    if with_ref or case.chance(0.6):
        helm |= value_files(case, with_ref)
    return {"helm": helm} if helm else {}


def kustomize_images(case: Case) -> list[str]:
    web = [":3", "=mirror.test/web", "=mirror.test/web:4", "=*:5", "=other.test/web:*", f"@{manifests.DIGEST}"]
    web += [f":6@{manifests.DIGEST}", ":$ARGOCD_APP_NAME"]
    others = ["reg.test:5000/side:2", "mirror.test/web:8", "busybox=reg.test/box:1.0", "unused:1"]
    return case.some(["reg.test/web" + case.choice(web), "reg.test/web" + case.choice(web), *others])


def kustomization(case: Case) -> Object:
    manifests.add_components(case)
    manifests.add_kustomization(case, [])
    settings = case.maybe(0.2, namePrefix="argo-", nameSuffix="-argo", namespace="other")
    settings |= case.maybe(
        0.4,
        images=kustomize_images(case),
        replicas=[{"name": "web", "count": case.choice([0, 2, "4"])}],
        patches=case.some(manifests.PATCHES),
    )
    if case.chance(0.4):
        settings["commonLabels"] = {"team": case.choice(["a", "$ARGOCD_APP_NAME"])} | case.maybe(0.3, layer="argo")
        settings |= case.maybe(0.5, forceCommonLabels=True)
        if case.chance(0.5):
            settings |= {"labelWithoutSelector": True} | case.maybe(0.5, labelIncludeTemplates=True)
    if case.chance(0.4):
        note = case.choice(["two words", "https://example.com/a", "12", *ENVIRONMENT])
        settings["commonAnnotations"] = {"note": note} | case.maybe(0.3, origin="argo")
        settings |= case.maybe(0.6, commonAnnotationsEnvsubst=True, forceCommonAnnotations=True)
    if case.chance(0.3):
        settings |= manifests.components(case)
    return {"kustomize": settings} if settings else {}


def jsonnet(case: Case) -> Object:
    case.files["lib/word.libsonnet"] = "'from the library'\n"
    case.files["app/unused.libsonnet"] = "{}\n"
    seen = "{apiVersion: 'example.test/v1', kind: 'Seen', metadata: {name: 'jsonnet'}, "
    seen += "spec: {top: top, ext: std.extVar('ext'), word: import 'word.libsonnet'}}"
    case.files["app/main.jsonnet"] = "function(top='default') " + case.choice([seen, f"[{seen}]"])

    def variable(name: str) -> Object:
        if case.chance(0.4):
            return {"name": name, "value": case.choice(["1+1", "{a: [true]}", "'$ARGOCD_APP_NAME'"]), "code": True}
        return {"name": name, "value": case.choice(TEXTS)}

    return {"libs": ["lib"], "extVars": [variable("ext")]} | case.maybe(0.7, tlas=[variable("top")])


def directory(case: Case) -> Object:
    manifests.add_loose_files(case)
    case.files |= case.maybe(
        0.15,
        **{
            "app/values.yaml": "size: 3\n",
            "app/z.yaml": manifests.config_map("file-ayaml", k="the second of that name"),
            "app/skipped.yaml": "# +argocd:skip-file-rendering\n" + manifests.config_map("skipped"),
        },
    )
    globs = [
        "*.yaml",
        "{*.yml,*.json}",
        "d/*",
        "d/**/c.yaml",
        "{a.yaml,d/e/*}",
        "*test*",
        "?.y*ml",
        "[a-c].*",
        "**/*.yaml",
    ]
    settings = case.maybe(0.7, recurse=True) | case.maybe(0.35, include=case.choice(globs), exclude=case.choice(globs))
    if case.chance(0.35):
        settings["jsonnet"] = jsonnet(case)
    return {"directory": settings} if settings else {}


def add_overrides(case: Case, tool: str) -> None:
    for name in case.some([".argocd-source.yaml", f".argocd-source-{case.name}.yaml", ".argocd-source-other.yaml"]):
        if tool == "helm":
            settings = case.maybe(0.6, parameters=parameters(case), releaseName=f"file-{len(name)}")
        else:
            settings = case.maybe(0.6, images=kustomize_images(case), nameSuffix=f"-{len(name)}")
        case.files[f"app/{name}"] = json.dumps({tool: settings})


def make(case: Case) -> None:
    tool = case.choice(["helm", "kustomize", "directory"])
    with_ref = tool == "helm" and case.chance(0.3)
    repository = {"repoURL": case.url, "targetRevision": case.choice(["HEAD", "main"])}
    source = repository | {"path": "app"}
    if tool == "helm":
        source |= chart(case, with_ref)
    else:
        source |= kustomization(case) if tool == "kustomize" else directory(case)
    if tool != "directory" and case.chance(0.25):
        add_overrides(case, tool)
    sources = [source, repository | {"ref": "values"}] if with_ref else [source]
    if case.chance(0.15):
        case.files["second/a.yaml"] = manifests.config_map(case.choice(["second", "file-ayaml"]), k="second source")
        sources.append(repository | {"path": "second"})
    spec = {"project": "default", "destination": {"server": OWN_SERVER, "namespace": NAMESPACE}}
    case.files[DOCUMENT] = stream(
        {
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": case.name, "namespace": "argocd"},
            "spec": spec | ({"sources": sources} if len(sources) > 1 else {"source": source}),
        }
    )
    case.project["include"] = [{"argocd": "control"}]


def expected(case: Case) -> Object:
    """Asks what `argocd app manifests` asks, which has no JSON output."""
    require("kubectl", "create", "-f", case.tree / DOCUMENT)
    for _ in range(100):
        with closing(http.client.HTTPConnection(os.environ["ARGOCD_SERVER"], timeout=120)) as connection:
            connection.request("GET", f"/api/v1/applications/{case.name}/manifests")
            answer = connection.getresponse()
            body = json.load(answer)
        if answer.status == 200:
            return by_identity([json.loads(it) for it in body.get("manifests") or []], NAMESPACE)
        # 403 is the answer until the server has seen the Application.
        if answer.status != 403:
            raise Refusal(" ".join(body["message"].split())[:1000])
        time.sleep(0.1)
    raise Failure(f"Argo CD does not see the Application {case.name}")


def got(case: Case, windlass: Path) -> Object:
    return case.rendered(windlass, NAMESPACE)
