"""What the benchmarks of many small apps share: their repository, a sandbox, and the server's count of requests."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

APP = """\
{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}, namespace: {namespace}}}}}
---
{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, namespace: {namespace}}}, data: {{MODE: {mode}}}}}
---
apiVersion: v1
kind: Service
metadata: {{name: {name}, namespace: {namespace}}}
spec: {{selector: {{app: {name}}}, ports: [{{port: 80}}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: {name}, namespace: {namespace}}}
spec:
  replicas: {pods}
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:
      serviceAccountName: {name}
      containers: [{{name: main, image: "example.com/app:1", envFrom: [{{configMapRef: {{name: {name}}}}}]}}]
"""


def run(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"failed: {' '.join(map(str, command))}\n{done.stderr[-2000:]}")
    return done.stdout


def seconds_until(is_so: Callable[[], bool], pause: float = 0.25) -> float:
    began = time.monotonic()
    while not is_so():
        if time.monotonic() - began > 1200:
            sys.exit("gave up after 20 minutes")
        time.sleep(pause)
    return time.monotonic() - began


class Repository:
    def __init__(self, directory: Path, options: argparse.Namespace) -> None:
        self.directory, self.pods = directory, options.pods
        self.namespaces = {f"app-{n:04}": f"team-{n % options.namespaces:03}" for n in range(options.apps)}
        (directory / "apps").mkdir(parents=True)
        for name in self.namespaces:
            self.write(name, "first")
        apps = "".join(f"- {{name: {a}, namespace: {n}, source: apps/{a}.yaml}}\n" for a, n in self.namespaces.items())
        (directory / "windlass.yaml").write_text(f"apiVersion: windlass.dev/v1\nkind: Project\napps:\n{apps}")
        run("git", "init", "-q", cwd=directory)
        self.commit()

    def write(self, name: str, mode: str) -> None:
        text = APP.format(name=name, namespace=self.namespaces[name], mode=mode, pods=self.pods)
        (self.directory / f"apps/{name}.yaml").write_text(text)

    def commit(self) -> str:
        run("git", "add", "-A", cwd=self.directory)
        run("git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "commit", "-qm.", cwd=self.directory)
        return run("git", "rev-parse", "HEAD", cwd=self.directory).strip()


@contextmanager
def sandbox(binary: Path, directory: Path, repository: Repository) -> Iterator[None]:
    """A fresh control plane that has the apps' namespaces."""
    try:
        os.environ["KUBECONFIG"] = run(binary, "sandbox", "up", "--dir", directory).strip()
        names = sorted(set(repository.namespaces.values()))
        listed = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in names]
        (directory / "namespaces.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": listed}))
        run("kubectl", "create", "-f", directory / "namespaces.json")
        yield
    finally:
        run(binary, "sandbox", "down", "--dir", directory)


def requests() -> Counter[tuple[bool, str]]:
    """What the server has counted of all its clients, by whether it is a write and by resource."""
    counts: Counter[tuple[bool, str]] = Counter()
    pattern = r'^apiserver_request_total\{.*,resource="(\w+)".*verb="(\w+)".*} (\S+)$'
    for resource, verb, count in re.findall(pattern, run("kubectl", "get", "--raw", "/metrics"), re.MULTILINE):
        counts[verb not in ("GET", "LIST", "WATCH"), resource] += int(float(count))
    return counts


def peak_mebibytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
