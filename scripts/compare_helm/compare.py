"""Compares what Helm, its twin and Windlass have done in one step."""

import os
import re
from collections import defaultdict
from dataclasses import replace

from .generated import Judge, Pair, Place, Values, generated_parts
from .observe import Key, Observation, Seen
from .verdict import Departure, Verdict

DATA = {"CustomResourceDefinition", "Namespace", "PersistentVolumeClaim", "PersistentVolume"}
CONFIGURATION = {"ConfigMap", "Secret"}
RESTART = ("spec", "template", "metadata", "annotations", "windlass.dev/configuration-checksum")
# From outside, a Secret that a chart gives only while lookup finds none looks like one that is to be pruned.
GIVEN_ONCE = ("metadata", "annotations", "compare.example/given-once")
ABSENT = object()
SHORTEST_SECRET = 4


def with_helms_names(helm: Observation, twin: Observation, other: Observation) -> Observation:
    """Files the objects with generated names under those of Helm's that were made in the same step and look alike."""

    def unmatched(own: Observation, fixed: Observation) -> dict[object, list[Key]]:
        groups = defaultdict(list)
        for key in sorted(own.objects.keys() - fixed.objects.keys()):
            groups[key._replace(name=""), len(key.name), own.objects[key].created_in].append(key)
        return groups

    wanted = unmatched(helm, twin)
    names = {key: name for group, keys in unmatched(other, helm).items() for key, name in zip(keys, wanted[group])}
    objects = {names.get(key, key): seen for key, seen in other.objects.items()}
    return replace(other, objects=objects, course=[(what, names.get(key, key)) for what, key in other.course])


def difference(helm: object, windlass: object) -> str:
    """Shows long values from shortly before they part."""
    texts = ["nothing" if value is ABSENT else repr(value) for value in (helm, windlass)]
    start = max(len(os.path.commonprefix(texts)) - 60, 0)
    return "Helm has {}, Windlass {}".format(*(("..." if start else "") + text[start : start + 140] for text in texts))


def hooks_of(observation: Observation) -> list[str]:
    if not any(key for _, key in observation.course):
        return []
    return [f"{what} {key._replace(is_run=False)}" if key else "(the objects)" for what, key in observation.course]


class Comparison:
    """Compares the steps of one chart, in their order."""

    def __init__(self) -> None:
        self.judge = Judge()
        self.configuration: dict[Key, object] = {}
        self.restarts: dict[Key, object] = {}
        self.given_once: dict[Key, Seen] = {}

    def compare(self, helm: Observation, twin: Observation, windlass: Observation, is_uninstall: bool) -> Verdict:
        twin, windlass = (with_helms_names(helm, twin, it) for it in (twin, windlass))
        verdict = Verdict()
        configuration = {
            key: seen.leaves for key, seen in windlass.objects.items() if key.kind in CONFIGURATION and not key.is_run
        }
        values = Values(has_new_configuration=configuration != self.configuration)
        self.configuration = configuration
        self.given_once = {key: it for key, it in windlass.objects.items() if GIVEN_ONCE in it.leaves} | self.given_once
        for key, first in self.given_once.items():
            if not is_uninstall and windlass.objects.get(key) != first:
                verdict.fault(key, "this Secret is to stay as it is, and Windlass has changed or deleted it")
        ran = {key._replace(is_run=False) for _, key in helm.course if key}
        for key in sorted(helm.objects.keys() | windlass.objects.keys()):
            ours, theirs = helm.objects.get(key), windlass.objects.get(key)
            if ours and theirs:
                self.compare_object(key, ours, twin.objects.get(key, ours), theirs, values, verdict)
            elif key.is_run:
                # The comparison of the hooks' order reports this.
                continue
            elif key in (windlass if ours else helm).expired:
                # One tool has been so much slower that its Job did not last to the end of the step.
                continue
            elif theirs and key in self.given_once and not is_uninstall:
                verdict.departs(Departure.SECRET_KEPT, key)
            elif theirs and key.kind in DATA and (is_uninstall or theirs.created_in <= self.judge.step):
                verdict.departs(Departure.DATA_KEPT, key)
            elif ours and ours.is_hook and key not in ran and (is_uninstall or has_left(key, twin)):
                verdict.departs(Departure.HOOK_REMOVED, key)
            else:
                verdict.fault(key, f"only {'Helm' if ours else 'Windlass'} has it")
        if hooks_of(helm) != hooks_of(windlass):
            courses = [", ".join(hooks_of(it)) or "none" for it in (helm, windlass)]
            verdict.fault("hooks", "\n      Helm:     {}\n      Windlass: {}".format(*courses))
        self.judge.judge(values, verdict)
        compare_notes(helm.output, twin.output, windlass.output, values, verdict)
        return verdict

    def compare_object(self, key: Key, helm: Seen, twin: Seen, windlass: Seen, values: Values, verdict: Verdict) -> None:
        if helm.created_in != windlass.created_in:
            if helm.is_hook and key.kind in DATA | CONFIGURATION and windlass.created_in < helm.created_in:
                verdict.departs(Departure.HOOK_UPDATED, key)
            elif key in self.given_once:
                verdict.departs(Departure.SECRET_KEPT, key)
            else:
                verdict.fault(key, f"Helm has created it in step {helm.created_in}, Windlass in {windlass.created_in}")
        for path in sorted(helm.leaves.keys() | windlass.leaves.keys(), key=str):
            place = Place(key, path)
            ours, other, theirs = texts = [it.leaves.get(path, ABSENT) for it in (helm, twin, windlass)]
            if path == RESTART:
                if self.restarts.get(key) != theirs and not values.has_new_configuration:
                    verdict.fault(key, "Windlass restarts its pods, although no configuration has changed")
                self.restarts[key] = theirs
                verdict.departs(Departure.RESTART, key)
            elif ours != other and all(isinstance(it, str) for it in texts) and (parts := generated_parts(*texts)):
                values.generated |= {place._replace(part=index): pair for index, pair in enumerate(parts)}
            elif ours != theirs:
                verdict.fault(place, difference(ours, theirs))
            elif key.kind == "Secret" and path[0] == "data" and isinstance(ours, str):
                values.given[place] = Pair(ours, ours)


def has_left(key: Key, twin: Observation) -> bool:
    """A Job or Pod whose name is generated, or holds a time, is no longer in the next rendering."""
    return key.kind in ("Job", "Pod") and (key.name.count("(time of step") > 0 or is_renamed(key, twin))


def is_renamed(key: Key, twin: Observation) -> bool:
    return key in twin.objects and twin.objects[key].leaves["metadata", "name"] != key.name


def compare_notes(helm: str, twin: str, output: str, values: Values, verdict: Verdict) -> None:
    """Windlass's output must have each line of Helm's notes, in their order, and no generated value of a Secret."""
    for place, pair in values.generated.items():
        is_named = any(pair == it for at, it in values.generated.items() if at.path == ("metadata", "name"))
        if place.key.kind == "Secret" and place.path[0] == "data" and not is_named and pair.windlass in output:
            verdict.fault(place, "Windlass has printed it")
    given = [pair.helm for pair in values.given.values() if len(pair.helm) >= SHORTEST_SECRET]
    keys = [str(place.path[-1]) for place in values.given | values.generated if place.key.kind == "Secret"]
    rest = output
    for line, again in zip(map(str.strip, helm.splitlines()), map(str.strip, twin.splitlines())):
        if line == again and line in rest:
            rest = rest[rest.index(line) + len(line) :]
        elif line != again or re.search(with_masks(line, given, keys), rest):
            verdict.departs(Departure.NOTES_MASKED, "the notes")
        else:
            verdict.fault("the notes", f"Windlass does not print {line!r}")
            return


def with_masks(line: str, secrets: list[str], keys: list[str]) -> str:
    """A pattern for the line in which each secret may be masked, but not within the key of a Secret."""
    words = sorted([*secrets, *keys], key=len, reverse=True)
    parts = re.split(f"({'|'.join(map(re.escape, words))})", line) if words else [line]
    return "".join(rf"({re.escape(part)}|\*\*\*)" if part in secrets else re.escape(part) for part in parts)
