"""The steps of a chart's life, and the commands of each tool for them."""

import json
import shlex
import time
from dataclasses import dataclass, replace
from pathlib import Path

from .cluster import Cluster, Failure, side_by_side
from .compare import Comparison
from .observe import Observation, Observer
from .verdict import Departure, Verdict

RELEASES = ["install", "upgrade-1", "upgrade-2"]
AGAIN, ROLLBACK, UNINSTALL = "again", "rollback", "uninstall"
STEPS = [RELEASES[0], AGAIN, *RELEASES[1:], ROLLBACK, UNINSTALL]
# The release whose values hold after a step that has none of its own.
VALUES_OF = {AGAIN: "install", ROLLBACK: "upgrade-1"}
ROLLBACK_TO = "2"
TIMEOUT = "--timeout=3m"
FAULTS_SHOWN = 25


@dataclass
class Tool:
    """Deploys one chart to one cluster. The release and its namespace are named after the chart's directory."""

    chart: Path
    cluster: Cluster

    def __post_init__(self) -> None:
        self.name = self.chart.name
        self.steps = self.chart / "steps" if (self.chart / "steps").is_dir() else self.chart
        self.cluster.run("kubectl", "create", "namespace", self.name)
        self.observer = Observer(self.cluster)
        self.ended = 0.0

    def flags(self, step: str) -> list[str]:
        release = VALUES_OF.get(step, step)
        files = [f"{it}.yaml" for it in RELEASES[: RELEASES.index(release) + 1]]
        further = self.steps / f"{release}.flags"
        values = [f"--values={file}" for file in files if (self.steps / file).is_file()]
        return values + (shlex.split(further.read_text()) if further.is_file() else [])

    def run(self, *command: str | Path) -> str:
        done = self.cluster.run(*command, f"--namespace={self.name}", cwd=self.steps)
        return done.stdout if command[0] == "helm" else done.stdout + done.stderr

    def take(self, step: str) -> Observation:
        self.observer.begin_step()
        if (others := self.steps / f"{step}.others.yaml").is_file():
            self.run("kubectl", "apply", "--server-side", "--validate=false", "--filename", others)
        output = self.observer.without_times(self.deploy(step))
        self.ended = time.time()
        return replace(self.observer.observe(), output=output)

    def deploy(self, step: str) -> str:
        raise NotImplementedError


class Helm(Tool):
    def deploy(self, step: str) -> str:
        """Returns the notes."""
        if step in RELEASES:
            flags = [*self.flags(step), "--wait", "--wait-for-jobs", "--disable-openapi-validation", TIMEOUT, "-o=json"]
            printed = self.run("helm", "upgrade", "--install", self.name, self.chart, *flags)
            return json.loads(printed)["info"].get("notes", "")
        if step == ROLLBACK:
            self.run("helm", "rollback", self.name, ROLLBACK_TO, "--wait", "--wait-for-jobs", TIMEOUT)
        if step == UNINSTALL:
            self.run("helm", "uninstall", self.name, "--wait", TIMEOUT)
        return ""


@dataclass
class Windlass(Tool):
    program: Path

    def deploy(self, step: str) -> str:
        """Returns all that was printed."""
        if step == ROLLBACK:
            return self.run(self.program, "rollback", self.name, ROLLBACK_TO, "--yes", TIMEOUT)
        if step == UNINSTALL:
            return self.run(self.program, "delete", self.name, "--yes", TIMEOUT)
        return self.run(self.program, "apply", self.chart, "--app", self.name, *self.flags(step), "--yes", TIMEOUT)

    def check_plan(self, step: str, verdict: Verdict) -> None:
        flags = ["--app", self.name, "--namespace", self.name, *self.flags(step), "--exit-code"]
        done = self.cluster.attempt(self.program, "plan", self.chart, *flags, cwd=self.steps)
        if done.returncode != 0:
            lines = list(filter(None, (done.stdout + done.stderr).splitlines()))[:20]
            verdict.fault("the plan afterwards", "\n      ".join(["it is not empty:", *lines]))


def live_through(chart: Path, program: Path, clusters: list[Cluster], is_verbose: bool) -> bool:
    """Prints what each step has shown, and returns whether all was as it should be."""
    makers = [lambda: Helm(chart, clusters[0]), lambda: Helm(chart, clusters[1])]
    *_, windlass = tools = side_by_side(lambda make: make(), [*makers, lambda: Windlass(chart, clusters[2], program)])
    comparison, has_passed = Comparison(), True
    for number, step in enumerate(STEPS, 1):
        # A time stamp tells its step only if no two steps share a second.
        time.sleep(max(int(max(tool.ended for tool in tools)) + 1 - time.time(), 0))
        started = time.monotonic()
        try:
            observations = side_by_side(lambda tool, step=step: tool.take(step), tools)
        except Failure as why:
            print(f"{chart.name}, {number}. {step}: FAILED\n    {why}", flush=True)
            return False
        verdict = comparison.compare(*observations, is_uninstall=step == UNINSTALL)
        if step == AGAIN:
            verdict.departs(Departure.NO_NEW_RELEASE, "the release")
            if written := observations[-1].written:
                verdict.fault("the same command again", f"Windlass has written {', '.join(sorted(set(written)))}")
        if step != UNINSTALL:
            windlass.check_plan(step, verdict)
        helm = observations[0]
        counts = [sum(key.is_run == is_run for key in helm.objects) for is_run in (False, True)]
        if step in RELEASES and not counts[0]:
            verdict.fault("Helm", "none of its objects was found, so nothing was compared")
        summary = "{} objects, {} hooks".format(*counts) + f", {time.monotonic() - started:.1f} s"
        print(f"{chart.name}, {number}. {step}: {'FAILED' if verdict.faults else 'ok'} ({summary})")
        report(verdict, is_verbose)
        has_passed &= not verdict.faults
    return has_passed


def report(verdict: Verdict, is_verbose: bool) -> None:
    shown = verdict.faults if is_verbose else verdict.faults[:FAULTS_SHOWN]
    lines = [*shown, *([f"and {more} more"] if (more := len(verdict.faults) - len(shown)) else [])]
    for departure, places in verdict.departures.items():
        lines.append(f"by design, {len(set(places))}x: {departure.value}")
        lines += [f"  {place}" for place in sorted(set(places)) if is_verbose]
    print("".join(f"    {line}\n" for line in lines), end="", flush=True)
