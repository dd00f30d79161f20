"""Compares the two answers to a case, and counts the outcomes."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum

from .case import Case, Object, Refusal
from .departures import Difference, departure_in, leniency_in

# Cases that give nothing to compare prove little, so most must give something.
LEAST_SHARE_WITH_OBJECTS = 0.7
# Among fewer cases, that share is left to chance.
LEAST_CASES_FOR_SHARE = 20
ABSENT = object()


class Outcome(Enum):
    SAME = "the same"
    EMPTY = "empty for both"
    REFUSED = "refused by both"
    DEPARTS = "with a named departure"
    DIFFERENT = "different"


@dataclass
class Verdict:
    outcome: Outcome
    compared: int = 0
    lines: list[str] = field(default_factory=list)
    departures: set[str] = field(default_factory=set)


def shown(value: object) -> str:
    return "nothing" if value is ABSENT else json.dumps(value, ensure_ascii=False)[:400]


def differences(theirs: object, ours: object, at: str) -> Iterator[Difference]:
    if isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for index, pair in enumerate(zip(theirs, ours)):
            yield from differences(*pair, f"{at}[{index}]")
    elif isinstance(theirs, dict) and isinstance(ours, dict):
        for key in sorted(theirs.keys() | ours.keys()):
            yield from differences(theirs.get(key, ABSENT), ours.get(key, ABSENT), f"{at}.{key}" if at else key)
    # In Python, True equals 1.
    elif theirs != ours or isinstance(theirs, bool) != isinstance(ours, bool):
        yield Difference(at, theirs, ours)


def answer(ask: Callable[[], Object]) -> Object | Refusal:
    try:
        return ask()
    except Refusal as refusal:
        return refusal


def judge(case: Case, theirs: Object | Refusal, ours: Object | Refusal) -> Verdict:
    if isinstance(theirs, Refusal) and isinstance(ours, Refusal):
        return Verdict(Outcome.REFUSED, lines=[f"the controller: {theirs}", f"Windlass: {ours}"])
    if isinstance(theirs, Refusal):
        if departure := leniency_in(theirs):
            return Verdict(Outcome.DEPARTS, lines=[departure], departures={departure})
        return Verdict(Outcome.DIFFERENT, lines=[f"only the controller refuses it: {theirs}"])
    if isinstance(ours, Refusal):
        return Verdict(Outcome.DIFFERENT, lines=[f"only Windlass refuses it: {ours}"])
    found = [(it, departure_in(case, it)) for it in differences(theirs, ours, "")]
    if lines := [f"{it.at}: expected {shown(it.theirs)}, got {shown(it.ours)}" for it, name in found if not name]:
        return Verdict(Outcome.DIFFERENT, lines=lines)
    if departures := {name for _, name in found if name}:
        return Verdict(Outcome.DEPARTS, len(theirs), sorted(departures), departures)
    return Verdict(Outcome.SAME if theirs else Outcome.EMPTY, compared=len(theirs))


def summarize(part: str, unit: str, verdicts: list[Verdict]) -> bool:
    """Prints the counts, and says whether the part has passed."""
    counts = Counter(it.outcome for it in verdicts)
    outcomes = ", ".join(f"{counts[it]} {it.value}" for it in Outcome)
    print(f"{part}: {len(verdicts)} cases: {outcomes}; {sum(it.compared for it in verdicts)} {unit} compared", flush=True)
    for departure, count in Counter(name for it in verdicts for name in it.departures).most_common():
        print(f"    {count} x {departure}")
    least = LEAST_SHARE_WITH_OBJECTS * len(verdicts) if len(verdicts) >= LEAST_CASES_FOR_SHARE else 0
    if sum(it.compared > 0 for it in verdicts) + counts[Outcome.DIFFERENT] < max(least, 1):
        print(f"{part}: too few cases gave anything to compare")
        return False
    return counts[Outcome.DIFFERENT] == 0
