"""Where Windlass is meant to differ from the controllers. Each departure is counted and printed, and fails nothing."""

import json
import re
from typing import NamedTuple

from . import applications, kustomizations, sets
from .case import Case, Object, Refusal

# What Argo CD says when it refuses a document that Windlass reads.
LENIENCIES = {
    r"error calling dig: .* is map\[string\]string, not": "`dig` takes a generator's values, which Argo CD refuses",
    r'label selector: key: Invalid value: \\"[\w.]*path\[0\]': "a selector may name `path[0]`, which Argo CD refuses",
    r'source referenced "\$ARGOCD_': "a values file may start with a variable beside `sources`, which Argo CD refuses",
    r"(label|annotation) \w+ already in kustomization file": "a common label or annotation needs no force to replace",
}


class Difference(NamedTuple):
    at: str
    theirs: object
    ours: object


def leniency_in(refusal: Refusal) -> str | None:
    return next((name for pattern, name in LENIENCIES.items() if re.search(pattern, str(refusal))), None)


def spec_of(case: Case, document: str) -> Object:
    return json.loads(case.files[document].removeprefix("---"))["spec"] if document in case.files else {}


def source_of(case: Case) -> Object:
    spec = spec_of(case, applications.DOCUMENT)
    return spec.get("source") or spec.get("sources", [{}])[0]


def is_kept_selector(case: Case, difference: Difference) -> bool:
    is_selector = re.search(r"\.spec\.selector(\.matchLabels)?\.layer$", difference.at)
    wants_none = source_of(case).get("kustomize", {}).get("labelWithoutSelector")
    return bool(is_selector and wants_none) and (difference.theirs, difference.ours) == ("argo", "own")


def is_inherited_string(case: Case, difference: Difference) -> bool:
    """Argo CD reads the parameters of an override file into the list that it has, and keeps what they do not set."""
    overrides = [case.files.get(f"app/.argocd-source{suffix}.yaml", "{}") for suffix in ("", f"-{case.name}")]
    forced: set[int] = set()
    for source in [source_of(case), *map(json.loads, overrides)]:
        for index, parameter in enumerate(source.get("helm", {}).get("parameters", [])):
            place = ".spec.values." + parameter["name"].replace("\\", "")
            if parameter.get("forceString"):
                forced.add(index)
            elif index in forced and re.search(re.escape(place) + r"(\[\d+\])?$", difference.at):
                return True
    return False


def is_leaked_overlay(case: Case, difference: Difference) -> bool:
    """The results of Argo CD's matrix share an element's maps, so a merge into one of them changes the others."""
    merge = spec_of(case, sets.DOCUMENT).get("generators", [{}])[0].get("merge")
    if not (merge and "matrix" in merge["generators"][0] and difference.at.endswith(".values.all")):
        return False
    return str(difference.theirs).replace('"layered":"list",', "") == difference.ours


def is_kept_image_field(case: Case, difference: Difference) -> bool:
    """Flux 2.8 replaces the kustomization's own entry whole, which its makers have mended since."""
    names = [f"app/{name}" for name in ("kustomization.yaml", "kustomization.yml", "Kustomization")]
    if kustomizations.DOCUMENT not in case.files or not difference.at.endswith(".image"):
        return False
    own = [entry for name in names for entry in json.loads(case.files.get(name, "{}")).get("images", [])]
    for entry in spec_of(case, kustomizations.DOCUMENT).get("images", []):
        for replaced in (it for it in own if it["name"] == entry["name"]):
            left_out = [fields for fields in (["newName"], ["newTag", "digest"]) if not set(fields) & set(entry)]
            if any(field in replaced for fields in left_out for field in fields):
                return True
    return False


def departure_in(case: Case, difference: Difference) -> str | None:
    if (difference.theirs, difference.ours) == (None, "#fff"):
        return "a variable that starts with # stays text, where Flux reads a comment"
    if (difference.theirs, difference.ours) == (None, "") and re.match(r"ConfigMap/.*\.data\.A$", difference.at):
        return "an empty variable in a generated ConfigMap is an empty string, where Flux gives null"
    if is_kept_image_field(case, difference):
        return "an entry of `images` keeps what it leaves out of the kustomization's own, which Flux 2.8 loses"
    if is_kept_selector(case, difference):
        return "`labelWithoutSelector` never changes a selector, where Argo CD changes the kustomization's own"
    if is_inherited_string(case, difference):
        return "a parameter of an override file inherits no `forceString` from the parameter in its place"
    if is_leaked_overlay(case, difference):
        return "a merge into one result of a matrix leaves the other results alone"
    return None
