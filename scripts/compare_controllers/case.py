"""A seeded repository, and what Windlass makes of it."""

import json
import os
import random
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

Object = dict[str, Any]
T = TypeVar("T")

OWN_SERVER = "https://kubernetes.default.svc"
# The controllers add these when they apply. They are no part of what a document renders.
MARKS = {"kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace", "argocd.argoproj.io/tracking-id"}


class Failure(Exception):
    """The comparison cannot go on."""


class Refusal(Exception):
    """A program has found fault with the case."""


def run(*command: str | Path, cwd: Path | None = None, text: str = "") -> str:
    """Gives the standard output. Exit code 1 is a refusal, and any other but 0 is a crash."""
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(command, cwd=cwd, env=env, input=text, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return done.stdout
    message = " ".join((done.stderr or done.stdout).split())[:1000]
    # `argocd` exits with 20 at every error.
    if done.returncode == (20 if command[0] == "argocd" else 1):
        raise Refusal(message)
    raise Failure(f"{Path(command[0]).name} {command[1]} has ended with {done.returncode}: {message}")


def require(*command: str | Path, cwd: Path | None = None, text: str = "") -> str:
    """Runs a program that has no say in the case."""
    try:
        return run(*command, cwd=cwd, text=text)
    except Refusal as why:
        raise Failure(f"{Path(command[0]).name} {command[1]} has failed: {why}") from why


def stream(*documents: Object) -> str:
    return "".join(f"---\n{json.dumps(it, indent=2, ensure_ascii=False)}\n" for it in documents)


def by_identity(objects: list[Object], namespace: str = "") -> Object:
    """Of two objects with one identity the last counts, as in Argo CD."""
    found = {}
    for it in objects:
        metadata = it["metadata"]
        for part in ("labels", "annotations"):
            metadata[part] = {key: value for key, value in (metadata.get(part) or {}).items() if key not in MARKS}
        metadata.setdefault("namespace", namespace)
        found[f"{it['kind']}/{metadata['namespace']}/{metadata['name']}"] = it
    return found


class Case(random.Random):
    """The dice of one seed, and the repository that is made with them."""

    def __init__(self, name: str, directory: Path) -> None:
        super().__init__(name)
        self.name = name
        self.tree = directory / name / "tree"
        self.url = (directory / name / "remote.git").as_uri()
        self.files: dict[str, str] = {}
        self.project: Object = {"apiVersion": "windlass.dev/v1", "kind": "Project"}

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def some(self, items: Sequence[T], least: int = 1, most: int = 3) -> list[T]:
        return self.sample(items, self.randint(least, min(most, len(items))))

    def maybe(self, probability: float, **fields: object) -> Object:
        """Each of the fields, with that probability."""
        return {key: value for key, value in fields.items() if self.chance(probability)}

    def publish(self) -> None:
        for path, text in (self.files | {"windlass.yaml": stream(self.project)}).items():
            (self.tree / path).parent.mkdir(parents=True, exist_ok=True)
            (self.tree / path).write_text(text)
        for arguments in (
            ["init", "--initial-branch", "main"],
            ["add", "--all", "--force"],
            ["-c", "user.name=case", "-c", "user.email=case@example.com", "commit", "--message", self.name],
            ["clone", "--bare", ".", "../remote.git"],
            ["remote", "add", "origin", self.url],
        ):
            require("git", *arguments, cwd=self.tree)

    def ask(self, windlass: Path, *arguments: str) -> Any:  # noqa: ANN401
        return json.loads(run(windlass, *arguments, "-o", "json", cwd=self.tree))

    def rendered(self, windlass: Path, namespace: str = "") -> Object:
        return by_identity(self.ask(windlass, "render", "--app", self.name)["items"], namespace)
