"""What the benchmarks of many small apps share: their git repository, a sandbox, and a running agent."""

import json
import os
import re
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from processes import cpu_seconds, run, seconds_until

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


class Repository:
    """A project in git, with a directory of four objects for each app."""

    def __init__(self, directory: Path, apps: int, namespaces: int, pods: int = 1) -> None:
        self.directory, self.pods = directory, pods
        # The keys are the apps' names.
        self.namespaces = {f"app-{n:04}": f"team-{n % namespaces:03}" for n in range(apps)}
        for name in self.namespaces:
            (directory / "apps" / name).mkdir(parents=True)
            self.write(name, "first")
        entries = "".join(f"- {{name: {a}, namespace: {n}, source: apps/{a}}}\n" for a, n in self.namespaces.items())
        (directory / "windlass.yaml").write_text(f"apiVersion: windlass.dev/v1\nkind: Project\napps:\n{entries}")
        run("git", "init", "-q", "-b", "main", cwd=directory)
        # Otherwise a large commit starts git's housekeeping, which would run beside the measurements.
        run("git", "config", "gc.auto", "0", cwd=directory)
        run("git", "config", "maintenance.auto", "false", cwd=directory)
        self.commit()

    def write(self, name: str, mode: str) -> None:
        """Writes an app's manifests, with `mode` as the value in its ConfigMap."""
        text = APP.format(name=name, namespace=self.namespaces[name], mode=mode, pods=self.pods)
        (self.directory / "apps" / name / "app.yaml").write_text(text)

    def commit(self) -> str:
        run("git", "add", "-A", cwd=self.directory)
        run("git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "commit", "-qm.", cwd=self.directory)
        return run("git", "rev-parse", "HEAD", cwd=self.directory).strip()


class Sandbox:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def cpu(self, *programs: str) -> float:
        """Returns the CPU time so far of the named programs of the sandbox, or of all if none is named."""
        files = [self.directory / "pid" / name for name in programs] or (self.directory / "pid").iterdir()
        return cpu_seconds(int(file.read_text()) for file in files)

    def wait_for_rest(self) -> None:
        """Waits until the sandbox uses under a quarter of a core for one second, but for at most 20 seconds."""
        for _ in range(20):
            before = self.cpu()
            time.sleep(1)
            if self.cpu() - before < 0.25:
                return


@contextmanager
def sandbox(windlass: Path, directory: Path, repository: Repository) -> Iterator[Sandbox]:
    """Starts a new cluster that has the apps' namespaces, and points KUBECONFIG at it."""
    try:
        os.environ["KUBECONFIG"] = run(windlass, "sandbox", "up", "--dir", directory).strip()
        names = sorted(set(repository.namespaces.values()))
        items = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in names]
        manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        run("kubectl", "create", "--validate=false", "-f", "-", stdin=manifest)
        yield Sandbox(directory)
    finally:
        run(windlass, "sandbox", "down", "--dir", directory)


class Agent:
    """A running `windlass agent`, seen through its log and its metrics."""

    def __init__(self, process: subprocess.Popen[bytes], directory: Path, apps: int) -> None:
        self.process, self.pids, self.apps = process, [process.pid], apps
        self.log, self.errors = directory / "agent.out", directory / "agent.err"
        self.direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        seconds_until(self.is_listening, 0.01)
        self.address = json.loads(self.log.read_text().splitlines()[0])["address"]

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            sys.exit(f"the agent has exited:\n{self.log.read_text()[-2000:]}\n{self.errors.read_text()[-2000:]}")

    def is_listening(self) -> bool:
        self.check_alive()
        return '"address"' in self.log.read_text().rpartition("\n")[0]

    def metrics(self) -> str:
        self.check_alive()
        with self.direct.open(f"http://{self.address}/metrics") as answer:
            return answer.read().decode()

    def has_outage(self) -> bool:
        return 'windlass_apps{state="unhealthy"} 0\n' not in self.metrics()

    def has_synced(self, commit: str = "") -> bool:
        metrics = self.metrics()
        return f'windlass_apps{{state="synced"}} {self.apps}\n' in metrics and commit in metrics

    def notices(self, *reasons: str) -> int:
        """Counts the lines of the log that have one of these reasons."""
        log = self.log.read_text()
        return sum(log.count(f'"reason":"{reason}"') for reason in reasons)


@contextmanager
def agent(windlass: Path, repository: Repository, directory: Path, *flags: str | Path) -> Iterator[Agent]:
    """Runs an agent that keeps its logs and its cache in `directory`."""
    command = [windlass, "agent", "--repo", f"file://{repository.directory}", "--settle=0", "--listen=127.0.0.1:0"]
    environment = os.environ | {"XDG_CACHE_HOME": str(directory / "cache")}
    directory.mkdir(exist_ok=True)
    with (
        (directory / "agent.out").open("w") as log,
        (directory / "agent.err").open("w") as errors,
        subprocess.Popen([*command, "-o", "json", *flags], stdout=log, stderr=errors, env=environment) as process,
    ):
        try:
            yield Agent(process, directory, len(repository.namespaces))
        finally:
            process.terminate()


def requests() -> Counter[tuple[bool, str]]:
    """Returns the server's count of the requests of all its clients, by whether they write and by resource."""
    counts: Counter[tuple[bool, str]] = Counter()
    pattern = r'^apiserver_request_total\{.*,resource="(\w+)".*verb="(\w+)".*} (\S+)$'
    for resource, verb, count in re.findall(pattern, run("kubectl", "get", "--raw", "/metrics"), re.MULTILINE):
        counts[verb not in ("GET", "LIST", "WATCH"), resource] += int(float(count))
    return counts
