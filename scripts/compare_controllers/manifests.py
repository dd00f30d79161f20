"""Files that the cases of both controllers are made of."""

import json

from .case import Case, Object

DIGEST = "sha256:" + "a" * 64
WEB = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {own: x}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      initContainers: [{name: first, image: busybox}]
      containers:
      - {name: web, image: "reg.test/web:1", envFrom: [{configMapRef: {name: settings}}]}
      - {name: side, image: "reg.test:5000/side:1"}
---
apiVersion: v1
kind: Service
metadata: {name: web, annotations: {note: own}}
spec: {selector: {app: web}, ports: [{port: 80}]}
"""
COMPONENT = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n"
IMAGES = [
    {"name": "reg.test/web", "newTag": "2"},
    {"name": "reg.test/web", "newName": "mirror.test/web"},
    {"name": "reg.test/web", "newName": "mirror.test/web", "newTag": "2.10"},
    {"name": "reg.test/web", "digest": DIGEST},
    {"name": "reg.test:5000/side", "newTag": "7"},
    {"name": "mirror.test/web", "newTag": "9"},
    {"name": "busybox", "newName": "reg.test/box", "newTag": "stable"},
]
PATCHES = [
    {"target": {"kind": "Deployment"}, "patch": '[{"op": "add", "path": "/spec/replicas", "value": 3}]'},
    {"target": {"labelSelector": "own=x"}, "patch": "- {op: add, path: /metadata/labels/patched, value: 'yes'}"},
    {"target": {"labelSelector": "team=a"}, "patch": "- {op: add, path: /metadata/labels/seen, value: team}"},
    {"target": {"kind": "Service", "name": "w.*"}, "patch": "- {op: replace, path: /spec/ports/0/port, value: 81}"},
    {"target": {"kind": "Service"}, "patch": "$patch: delete\napiVersion: v1\nkind: Service\nmetadata: {name: any}"},
    {"target": {"kind": "Ingress"}, "patch": "- {op: remove, path: /spec}"},
    {"patch": "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {minReadySeconds: 5}"},
    {
        "target": {"group": "apps", "version": "v1"},
        "patch": "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: any}\n"
        "spec: {template: {spec: {containers: [{name: side, args: [--quiet]}, {name: more, image: reg.test/web}]}}}",
    },
]


def config_map(name: str, **data: str) -> str:
    return json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data or {"k": "v"}})


def images(case: Case) -> list[Object]:
    return list({it["name"]: it for it in case.some(IMAGES)}.values())


def add_components(case: Case) -> None:
    case.files["parts/note/kustomization.yaml"] = COMPONENT + "commonAnnotations: {part: note}\n"
    case.files["parts/more/kustomization.yaml"] = COMPONENT + "resources: [more.yaml]\n"
    case.files["parts/more/more.yaml"] = config_map("more")


def components(case: Case) -> Object:
    """The fields that add components, which both controllers name alike."""
    paths = case.some(["../parts/note", "../parts/more"])
    if case.chance(0.3):
        return {"components": [*paths, "../parts/absent"], "ignoreMissingComponents": case.chance(0.9)}
    return {"components": paths}


def add_kustomization(case: Case, resources: list[str]) -> None:
    """Makes `app` a kustomization with settings of its own, for a document's settings to meet."""
    case.files["app/web.yaml"] = WEB
    case.files["app/unlisted.yaml"] = config_map("unlisted")
    own = case.maybe(
        0.25,
        namePrefix="own-",
        nameSuffix="-own",
        namespace="own",
        images=images(case),
        replicas=[{"name": "web", "count": 1}],
        labels=[{"pairs": {"layer": "own"}, "includeSelectors": case.chance(0.5)}],
        commonAnnotations={"origin": "own"},
        patches=case.some(PATCHES, most=1),
        configMapGenerator=[{"name": "settings", "literals": ["A=${WORD}", "B=1"]}],
    )
    own |= case.maybe(0.1, components=["../parts/note"])
    name = case.choice(["kustomization.yaml", "kustomization.yaml", "kustomization.yml", "Kustomization"])
    header = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
    case.files[f"app/{name}"] = json.dumps(header | {"resources": ["web.yaml", *resources]} | own, indent=2)


def add_loose_files(case: Case) -> None:
    """Fills `app` with manifests that a controller may or may not pick up. Each object is named after its file."""
    paths = ["b.yml", "c.json", ".e.yaml", "G.YAML", "notes.txt", "d/b.yaml", "d/c.yml", "d/e/c.yaml", "d/e/f.json"]
    paths += [".f/f.yaml", "test/t.yaml", "x-test.yaml"]
    for path in ["a.yaml", *case.some(paths, 4, 10)]:
        case.files[f"app/{path}"] = config_map("file-" + path.lower().replace("/", "-").replace(".", ""))
    if case.chance(0.3):
        case.files["app/several.yaml"] = f"# None.\n---\n{config_map('one')}\n---\n---\n{config_map('two')}\n"
    if case.chance(0.2):
        case.files["app/list.yaml"] = f"apiVersion: v1\nkind: List\nitems:\n- {config_map('listed')}\n"
    if case.chance(0.3):
        spec = "spec: {a: yes, b: 010, c: 1.0, d: 2024-01-01, e: 1e3, f: '1', g: 0x1F}\n"
        case.files["app/thing.yaml"] = "apiVersion: example.test/v1\nkind: Thing\nmetadata: {name: a}\n" + spec
