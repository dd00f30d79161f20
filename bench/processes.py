"""Runs programs, waits for them, and reads from Linux's /proc what they have used."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path


def run(*command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None, stdin: str = "") -> str:
    """Returns the command's standard output. A failure ends the benchmark."""
    done = subprocess.run(command, cwd=cwd, env=env, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"failed: {' '.join(map(str, command))}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    return done.stdout


def seconds_until(condition: Callable[[], bool], pause: float = 0.25) -> float:
    began = time.monotonic()
    while not condition():
        if time.monotonic() - began > 1200:
            sys.exit("gave up after 20 minutes")
        time.sleep(pause)
    return time.monotonic() - began


def cpu_seconds(pids: Iterable[int]) -> float:
    """Returns the CPU time of the processes, and of their children that have ended, such as git."""
    stats = (Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split() for pid in pids)
    return sum(sum(map(int, fields[11:15])) for fields in stats) / os.sysconf("SC_CLK_TCK")


def mebibytes(pids: Iterable[int], field: str = "VmHWM") -> float:
    """Returns the sum of a field of the processes' status. The default field is the peak of resident memory."""
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(status.split(f"{field}:")[1].split()[0]) for status in statuses) / 1024
