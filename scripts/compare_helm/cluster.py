"""A sandbox, its objects, and every write to them."""

import http.client
import json
import os
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

Object = dict[str, Any]
T = TypeVar("T")
U = TypeVar("U")

# These change all the time, and no chart makes them.
NOISE = {"events", "endpointslices", "ipaddresses", "nodes", "replicasets", "controllerrevisions", "componentstatuses"}
QUIET_SECONDS = 0.2


class Failure(Exception):
    """The comparison cannot go on."""


def side_by_side(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(function, items))


class Cluster:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.kubeconfig = home / "absent"
        self.watched: set[str] = set()
        self.events: list[tuple[str, Object]] = []
        self.broken_watches: list[str] = []

    def attempt(self, *command: str | Path, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
        """Runs a program that knows of no other cluster, and of none of the user's settings."""
        env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "KUBECONFIG": str(self.kubeconfig)}
        env |= {"WINDLASS_SETTLE": "0", "GOGC": "400", "TZ": "UTC"}
        return subprocess.run(
            command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )

    def run(self, *command: str | Path, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
        done = self.attempt(*command, cwd=cwd)
        if done.returncode != 0:
            raise Failure(f"{Path(command[0]).name} {command[1]} has failed:\n{done.stderr[-2000:]}")
        return done

    def start(self, windlass: Path) -> None:
        self.kubeconfig = Path(self.run(windlass, "sandbox", "up", "--dir", self.home / "sandbox").stdout.strip())
        config = json.loads(self.kubeconfig.read_text())
        self.address = urlsplit(config["clusters"][0]["cluster"]["server"]).netloc
        self.headers = {"Authorization": f"Bearer {config['users'][0]['user']['token']}"}
        self.tls = ssl.create_default_context(cafile=self.home / "sandbox/pki/ca.crt")

    def connect(self) -> closing[http.client.HTTPSConnection]:
        return closing(http.client.HTTPSConnection(self.address, context=self.tls))

    def get(self, connection: http.client.HTTPSConnection, path: str, accept: str = "application/json") -> Object:
        connection.request("GET", path, headers={**self.headers, "Accept": accept})
        answer = connection.getresponse()
        body = answer.read()
        if answer.status not in (200, 404):
            raise Failure(f"GET {path}: {answer.status} {body[:200]!r}")
        return json.loads(body) if answer.status == 200 else {}

    def collections(self, connection: http.client.HTTPSConnection) -> Iterator[str]:
        """The path of each kind, at its preferred version."""
        aggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
        for root in ("/api", "/apis"):
            for group in self.get(connection, root, aggregated)["items"]:
                paths: dict[str, str] = {}
                for version in group["versions"]:
                    for it in version.get("resources", []):
                        if "watch" in it["verbs"] and it["resource"] not in NOISE:
                            parts = [root, group["metadata"].get("name"), version["version"], it["resource"]]
                            paths.setdefault(it["resource"], "/".join(filter(None, parts)))
                yield from paths.values()

    def objects(self) -> list[Object]:
        """Lists everything, and from then on notes each write to those kinds."""
        found = []
        with self.connect() as connection:
            for path in list(self.collections(connection)):
                # A kind whose CRD has just been deleted has no list.
                if not (listing := self.get(connection, path)):
                    continue
                of_kind = {"apiVersion": listing["apiVersion"], "kind": listing["kind"].removesuffix("List")}
                found += [of_kind | item for item in listing["items"]]
                if path not in self.watched:
                    self.watched.add(path)
                    # Objects of a new kind were made while nobody watched.
                    self.events += [("ADDED", of_kind | item) for item in listing["items"]]
                    start = listing["metadata"]["resourceVersion"]
                    threading.Thread(target=self.watch, args=(path, start), daemon=True).start()
        return found

    def watch(self, path: str, version: str) -> None:
        try:
            while True:
                with self.connect() as connection:
                    query = f"watch=1&allowWatchBookmarks=1&resourceVersion={version}"
                    connection.request("GET", f"{path}?{query}", headers=self.headers)
                    answer = connection.getresponse()
                    if answer.status == 404:
                        self.watched.discard(path)
                        return
                    if answer.status != 200:
                        time.sleep(QUIET_SECONDS)
                        continue
                    for event in map(json.loads, answer):
                        if event["type"] == "ERROR":
                            raise ValueError(event["object"]["message"])
                        version = event["object"]["metadata"]["resourceVersion"]
                        if event["type"] != "BOOKMARK" and event["object"]["kind"] != "Lease":
                            self.events.append((event["type"], event["object"]))
        except (OSError, ValueError, http.client.HTTPException) as why:
            self.broken_watches.append(f"{path}: {why}")

    def take_events(self) -> list[tuple[str, Object]]:
        """The writes since the last call. One etcd numbers those of all kinds, which gives their order."""
        for _ in range(25):
            count = len(self.events)
            time.sleep(QUIET_SECONDS)
            if count == len(self.events):
                break
        if self.broken_watches:
            raise Failure(f"writes may have been missed: {self.broken_watches[0]}")
        taken = self.events[:count]
        del self.events[:count]
        return sorted(taken, key=lambda event: int(event[1]["metadata"]["resourceVersion"]))


@contextmanager
def sandboxes(windlass: Path, scratch: Path, count: int) -> Iterator[list[Cluster]]:
    clusters = [Cluster(scratch / str(number)) for number in range(count)]
    with ExitStack() as stack:
        for cluster in clusters:
            cluster.home.mkdir()
            stack.callback(cluster.attempt, windlass, "sandbox", "down", "--dir", cluster.home / "sandbox")
        side_by_side(lambda cluster: cluster.start(windlass), clusters)
        yield clusters
