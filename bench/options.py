"""The command line that all benchmarks share."""

import argparse
import os
from pathlib import Path

from report import PAGE, ROOT


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    release = ROOT / "target/release/windlass"
    parser.add_argument("--windlass", type=Path, default=release, metavar="PROGRAM", help="default: the release build")
    parser.add_argument("--update", action="store_true", help=f"write the tables into {PAGE.relative_to(ROOT)}")
    return parser


def parse(parser: argparse.ArgumentParser, *fixed_for_update: str) -> argparse.Namespace:
    """Reads the command line. The manual describes a full run, so --update needs the named options at their defaults."""
    options = parser.parse_args()
    options.windlass = options.windlass.resolve()
    if not options.windlass.is_file() or not os.access(options.windlass, os.X_OK):
        parser.error(f"there is no program {options.windlass}; run `cargo build --release`, or pass --windlass")
    for name in fixed_for_update:
        if options.update and getattr(options, name) != parser.get_default(name):
            parser.error(f"the manual describes a run without --{name.replace('_', '-')}; leave out that or --update")
    return options
