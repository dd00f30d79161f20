"""Seeded Kustomizations, and their objects according to `flux build`.

What only the source controller leaves out is not tried, since that command knows nothing of it: files such as
`.sops.yaml`, and those that a `.sourceignore` above the Kustomization's path names.
"""

import json
from pathlib import Path

from . import manifests
from .case import Case, Object, by_identity, require, run, stream

DOCUMENT = "control/kustomization-of-app.yaml"
VARIABLES = {"WORD": "abcbc", "COUNT": "3", "EMPTY": "", "FLAG": "yes", "OCTAL": "012", "DATE": "2024-01-01"}
VARIABLES |= {
    "FLOAT": "1.10",
    "QUOTED": '"3"',
    "LINES": "one\ntwo\n",
    "ACCENTS": "ééé",
    "HASH": "#fff",
    "TIME": "12:30",
}
USES = [f"{quote}${{{name}}}{quote}" for name in VARIABLES for quote in ("", '"')] + [
    "x${WORD:1:2}",
    "x${WORD^^}",
    "x${WORD/b/-}",
    "x${WORD//b/}",
    "x${WORD%%c*}",
    "x${WORD#a}",
    "x${#WORD}",
    "x${WORD:9}",
    "x$${WORD} $$ $WORD",
    "x${UNSET}y",
    "${UNSET:=fallback}",
    "x${EMPTY:-fallback}",
    "x${UNSET:=${WORD}}",
    "word " * 14 + "${UNSET:=several words in a default that is folded} end",
    "|\n    echo $(date) $@ \\\\ \\/ ${WORD}\n    sed 's/a\\/b/c/'",
]


def with_variables(case: Case) -> str:
    lines = ["apiVersion: example.test/v1", "kind: Thing", "metadata:", "  name: variables"]
    if case.chance(0.15):
        part, value = case.choice(["labels", "annotations"]), case.choice(["disabled", "Disabled", "enabled"])
        lines.append(f"  {part}: {{kustomize.toolkit.fluxcd.io/substitute: {value}}}")
    lines += ["spec:", *(f"  use{number}: {use}" for number, use in enumerate(case.some(USES, 3, 8)))]
    return "\n".join(lines) + "\n"


def add_directory(case: Case) -> None:
    """Makes `app` a directory with no kustomization, for which Flux writes one."""
    manifests.add_loose_files(case)
    case.files["app/web.yaml"] = manifests.WEB
    if case.chance(0.3):
        case.files["app/nested/kustomization.yaml"] = "resources: [in.yaml]\nnamePrefix: nested-\n"
        case.files["app/nested/in.yaml"] = manifests.config_map("in")
        case.files["app/nested/out.yaml"] = manifests.config_map("out")
    if case.chance(0.5):
        patterns = [
            "b.yml",
            "test/",
            "*-test.yaml",
            "/d/e",
            "d/*.yaml",
            "**/c.*",
            "*.yml\n!b.yml",
            "# a.yaml",
            "/a.yaml",
        ]
        case.files["app/.sourceignore"] = "\n".join(case.some(patterns)) + "\n"
    if case.chance(0.2):
        case.files["app/d/.sourceignore"] = case.choice(["b.yaml\n", "e/\n", "/c.*\n"])
    if case.chance(0.04):
        case.files["app/values.yaml"] = "size: 3\n"


def make(case: Case) -> None:
    manifests.add_components(case)
    case.files["app/variables.yaml"] = with_variables(case)
    if case.chance(0.5):
        manifests.add_kustomization(case, ["variables.yaml"])
    else:
        add_directory(case)
    spec = {"interval": "1m", "prune": True, "path": case.choice(["./app", "app", "./app/"])}
    spec |= {"sourceRef": {"kind": "GitRepository", "name": "repository"}}
    common = case.maybe(0.7, labels={"team": "a", "own": "y"}, annotations={"origin": "flux", "word": "${WORD}"})
    spec |= case.maybe(0.15, namePrefix="flux-", nameSuffix="-flux")
    spec |= case.maybe(
        0.4,
        targetNamespace="target",
        commonMetadata=common,
        images=manifests.images(case),
        patches=case.some(manifests.PATCHES),
    )
    if case.chance(0.3):
        spec |= manifests.components(case)
    if case.chance(0.7):
        spec["postBuild"] = {"substitute": case.maybe(0.9, **VARIABLES) if case.chance(0.9) else {}}
    case.files[DOCUMENT] = stream(
        {
            "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
            "kind": "Kustomization",
            "metadata": {"name": case.name, "namespace": "flux-system"},
            "spec": spec,
        }
    )
    case.files["control/repository.yaml"] = stream(
        {
            "apiVersion": "source.toolkit.fluxcd.io/v1",
            "kind": "GitRepository",
            "metadata": {"name": "repository", "namespace": "flux-system"},
            "spec": {"interval": "1m", "url": case.url, "ref": {"branch": "main"}},
        }
    )
    case.project["include"] = [{"flux": "control"}]


def expected(case: Case) -> Object:
    flags = ["--path", "app", "--kustomization-file", DOCUMENT, "--dry-run"]
    built = run("flux", "build", "kustomization", case.name, *flags, cwd=case.tree)
    # kubectl turns the YAML into a series of JSON objects.
    rest = require("kubectl", "patch", "--local", "-f", "-", "--type", "merge", "-p", "{}", "-o", "json", text=built)
    objects = []
    while rest := rest.lstrip():
        found, end = json.JSONDecoder().raw_decode(rest)
        objects.append(found)
        rest = rest[end:]
    return by_identity(objects)


def got(case: Case, windlass: Path) -> Object:
    return case.rendered(windlass)
