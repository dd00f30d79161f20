"""The ways in which Windlass means to depart from Helm, and the findings of one step."""

from dataclasses import dataclass, field
from enum import Enum


class Departure(Enum):
    """Every difference that is allowed. docs/guides/from-helm.md lists them."""

    NO_NEW_RELEASE = "the same command again is no release, so Helm sits it out and Windlass must write nothing"
    VALUE_KEPT = "a generated value is kept where Helm makes a new one, or goes back to an old one"
    SECRET_KEPT = "a Secret stays that the chart gives only while lookup finds none"
    DATA_KEPT = "CRDs, Namespaces, claims and volumes are kept where Helm deletes them"
    HOOK_REMOVED = "hooks go with the app, and a Job or Pod that has left the chart is pruned"
    HOOK_UPDATED = "a hook that is a Secret, a ConfigMap or data is updated in place"
    RESTART = "pods get a checksum that restarts them when their configuration changes"
    NOTES_MASKED = "secret values in the notes are masked"


@dataclass
class Verdict:
    faults: list[str] = field(default_factory=list)
    departures: dict[Departure, list[str]] = field(default_factory=dict)

    def fault(self, where: object, what: str) -> None:
        self.faults.append(f"{where}: {what}")

    def departs(self, departure: Departure, where: object) -> None:
        self.departures.setdefault(departure, []).append(str(where))
