"""Formats a benchmark's figures as Markdown, prints them, and writes them into the manual."""

import os
import platform
import re
import statistics
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/reference/performance.md"
LOAD_AT_START = os.getloadavg()[0]


@dataclass
class Target:
    name: str
    measured: str
    is_met: bool


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    """Returns a table whose first columns hold text. The other columns hold figures, and are aligned right."""
    head, *body = (f"| {' | '.join(cells)} |" for cells in (header, *rows))
    rule = "|" + "---|" * text_columns + "--:|" * (len(header) - text_columns)
    return "\n".join([head, rule, *body])


def time_cells(seconds: Sequence[float]) -> list[str]:
    """Returns the cells for the columns "runs", "median" and "range"."""
    spread = f"{min(seconds):.2f} to {max(seconds):.2f} s" if len(seconds) > 1 else "-"
    return [str(len(seconds)), f"{statistics.median(seconds):.2f} s", spread]


def machine() -> str:
    processors = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", processors.read_text()) if processors.exists() else None
    cores = f"{os.cpu_count()} cores ({model[1] if model else platform.machine()})"
    return f"Measured on {cores}, at a load average of {LOAD_AT_START:.1f} at the start."


def publish(marker: str, figures: str, targets: Sequence[Target], update: bool, note: str = "") -> bool:
    """Prints the figures and the targets, and returns whether all targets are met.

    With `update`, the same text replaces what stands between `<!-- MARKER -->` and `<!-- end of MARKER -->` in the manual.
    """
    blocks = [figures]
    if targets:
        rows = ([target.name, target.measured, "met" if target.is_met else "**not met**"] for target in targets)
        blocks.append(table(["target", "measured", "result"], rows))
    blocks.append(f"{machine()} {note}".strip())
    text = "\n\n".join(blocks) + "\n"
    print(text, flush=True)
    if update:
        start, end = f"<!-- {marker} -->\n", f"<!-- end of {marker} -->"
        before, has_start, rest = PAGE.read_text().partition(start)
        _, has_end, after = rest.partition(end)
        if not (has_start and has_end):
            sys.exit(f"{PAGE} needs the lines {start.strip()} and {end} around these figures")
        PAGE.write_text(before + start + text + end + after)
    return all(target.is_met for target in targets)
