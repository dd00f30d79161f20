"""What one tool has done to its cluster in one step, without the marks of ownership and what the server sets."""

import base64
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import NamedTuple

from .cluster import Cluster, Object

HOOK = "helm.sh/hook"
HOOK_RUN = "windlass.dev/hook-run"
Path = tuple[str | int, ...]

SET_BY_SERVER = re.compile(
    r"status( .*)?"
    r"|metadata (uid|resourceVersion|generation|creationTimestamp|managedFields)( .*)?"
    r"|metadata annotations (deployment\.kubernetes\.io/revision|deprecated\.daemonset\.template\.generation)"
    r"|metadata annotations (pv|volume|volume\.beta)\.kubernetes\.io/"
    r"(bind-completed|bound-by-controller|selected-node|storage-provisioner)"
    r"|.* (labels|matchLabels) (batch\.kubernetes\.io/)?controller-uid"
    r"|metadata labels (batch\.kubernetes\.io/)?job-name"
)
# The server sets these only where the manifest has not.
FILLED_IN = {
    "Service": re.compile(r"spec (clusterIP|clusterIPs \d+|healthCheckNodePort|ports \d+ nodePort)"),
    "Pod": re.compile(r"spec nodeName"),
}
TOKEN_VOLUME = re.compile(r"^kube-api-access-\w{5}$")
MARKS = re.compile(
    r"metadata annotations (meta\.helm\.sh/release-(name|namespace)"
    r"|windlass\.dev/(primary-resource|last-applied|adopted-in|hook-run))"
    r"|metadata labels (windlass\.dev/app|app\.kubernetes\.io/managed-by)"
)
TIME = re.compile(r"(?<!\d)(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?( \+0000 UTC m=\+[\d.]+)?|\d{14}|\d{10})(?!\d)")


class Key(NamedTuple):
    kind: str
    namespace: str
    name: str
    # A hook is also kept as it was when it ran, since it may be gone by the end of the step.
    is_run: bool = False

    def __str__(self) -> str:
        return f"{'the run of ' if self.is_run else ''}{self.kind}/{self.name}"


@dataclass
class Seen:
    """An object, as the value at each of its paths."""

    leaves: dict[Path, object]
    created_in: int
    is_hook: bool


@dataclass
class Observation:
    objects: dict[Key, Seen] = field(default_factory=dict)
    # When each hook has started and ended, and where among those the other objects were written.
    course: list[tuple[str, Key | None]] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    # The Jobs that the cluster has removed, since their time to live was over.
    expired: set[Key] = field(default_factory=set)
    output: str = ""


def annotation(it: Object, name: str) -> str | None:
    return it["metadata"].get("annotations", {}).get(name)


def is_record(it: Object) -> bool:
    return it.get("type") == "helm.sh/release.v1" or "windlass.dev/record" in it["metadata"].get("labels", {})


def tools_fields(it: Object) -> list[Object]:
    entries = it["metadata"].get("managedFields", [])
    return [entry["fieldsV1"] for entry in entries if entry["manager"].startswith(("helm", "windlass", "kubectl"))]


def is_compared(it: Object) -> bool:
    """What controllers derive from an object follows from it. The claims of a StatefulSet count, since they are data."""
    return not is_record(it) and (bool(tools_fields(it)) or it["kind"] == "PersistentVolumeClaim")


def has_ended(it: Object) -> bool:
    status = it.get("status", {})
    if it["kind"] == "Job":
        return any(c["type"] in ("Complete", "Failed") and c["status"] == "True" for c in status.get("conditions", []))
    return it["kind"] == "Pod" and status.get("phase") in ("Succeeded", "Failed")


def has_expired(it: Object) -> bool:
    seconds = it["spec"].get("ttlSecondsAfterFinished") if it["kind"] == "Job" else None
    times = [it.get("status", {}).get("completionTime"), it["metadata"].get("deletionTimestamp")]
    if seconds is None or not all(times):
        return False
    ended, deleted = (datetime.strptime(text, "%Y-%m-%dT%H:%M:%S%z") for text in times)
    return (deleted - ended).total_seconds() >= seconds


def leaves(value: object, path: Path = ()) -> Iterator[tuple[Path, object]]:
    if isinstance(value, dict | list) and value:
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, name))
    else:
        yield path, value


def is_filled_in(it: Object, path: Path) -> bool:
    if path == ("spec", "volumeName"):
        return it["spec"]["volumeName"] == f"pvc-{it['metadata']['uid']}"
    pattern = FILLED_IN.get(it["kind"])
    if not (pattern and pattern.fullmatch(" ".join(map(str, path)))):
        return False
    name = [part for part in path if isinstance(part, str)][-1].replace("clusterIPs", "clusterIP")
    return not any(f"f:{name}" in owned for fields in tools_fields(it) for owned, _ in leaves(fields))


class Observer:
    """Follows one cluster through the life of one chart. What was there before is left out."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.earlier = {it["metadata"]["uid"] for it in cluster.objects()}
        cluster.take_events()
        self.starts: list[int] = []
        self.created_in: dict[str, int] = {}
        self.latest: dict[str, Object] = {}

    def begin_step(self) -> None:
        self.starts.append(int(time.time()))

    def without_times(self, text: str) -> str:
        """Puts the step in which it was taken in the place of each time stamp."""

        def step_of(match: re.Match[str]) -> str:
            digits = re.sub(r"\D", "", match[0])[:14]
            try:
                when = datetime.strptime(digits + "+0000", "%Y%m%d%H%M%S%z") if len(digits) == 14 else None
            except ValueError:
                return match[0]
            seconds = (when or datetime.fromtimestamp(int(digits), timezone.utc)).timestamp()
            is_ours = self.starts[0] <= seconds <= time.time()
            return f"(time of step {sum(start <= seconds for start in self.starts)})" if is_ours else match[0]

        return TIME.sub(step_of, text)

    def key(self, it: Object, is_run: bool = False) -> Key:
        metadata = it["metadata"]
        return Key(it["kind"], metadata.get("namespace", ""), self.without_times(metadata["name"]), is_run)

    def seen(self, it: Object, created_in: int) -> Seen:
        found: dict[Path, object] = {}
        for path, value in leaves(it):
            text = " ".join(map(str, path))
            if SET_BY_SERVER.fullmatch(text) or MARKS.fullmatch(text):
                continue
            if is_filled_in(it, path):
                continue
            if isinstance(value, str):
                if (it["kind"], path[0]) == ("Secret", "data") or path[-1] == "caBundle":
                    value = base64.b64decode(value).decode(errors="surrogateescape")
                value = self.without_times(TOKEN_VOLUME.sub("kube-api-access", value))
            found[path] = value
        return Seen(found, created_in, annotation(it, HOOK) is not None)

    def is_ours(self, it: Object) -> bool:
        return it["metadata"]["uid"] not in self.earlier

    def observe(self) -> Observation:
        step, result = len(self.starts), Observation()
        present = self.cluster.objects()
        for change, it in self.cluster.take_events():
            if self.is_ours(it):
                self.note(change, it, result)
        newest = {self.key(it): it for it in self.latest.values() if it["kind"] == "Job"}
        result.expired = {key for key, it in newest.items() if has_expired(it)}
        for it in present:
            if self.is_ours(it) and is_compared(it) and "deletionTimestamp" not in it["metadata"]:
                result.objects[self.key(it)] = self.seen(it, self.created_in.setdefault(it["metadata"]["uid"], step))
        return result

    def note(self, change: str, it: Object, result: Observation) -> None:
        uid, step = it["metadata"]["uid"], len(self.starts)
        before, self.latest[uid] = self.latest.get(uid), it
        self.created_in.setdefault(uid, step)
        if not (is_compared(it) or is_record(it)):
            return
        if before is None or change == "DELETED" or self.seen(before, 0) != self.seen(it, 0):
            result.written.append(str(self.key(it)))
        if is_record(it) or change == "DELETED" or "deletionTimestamp" in it["metadata"]:
            return
        if annotation(it, HOOK) is not None:
            run = self.key(it, is_run=True)
            if before is None or annotation(it, HOOK_RUN) not in (None, annotation(before, HOOK_RUN)):
                result.course.append(("start", run))
                result.objects[run] = self.seen(it, step)
            if has_ended(it) and not (before and has_ended(before)):
                result.course.append(("end", run))
        elif it["kind"] not in ("CustomResourceDefinition", "PersistentVolumeClaim"):
            is_written = before is None or before["metadata"].get("generation") != it["metadata"].get("generation")
            if is_written and result.course[-1:] != [("objects", None)]:
                result.course.append(("objects", None))
