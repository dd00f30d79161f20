"""Judges generated values, which cannot be equal under two tools, by how they relate to each other and to the past."""

import base64
import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import permutations, takewhile
from typing import NamedTuple

from . import crypto
from .observe import Key, Path
from .verdict import Departure, Verdict

PEM = r"-----BEGIN [A-Z ]+-----[^-]+-----END [A-Z ]+-----"
BCRYPT = r"\$2[aby]\$\d\d\$[./A-Za-z0-9]{53}"
WORD = re.compile(f"{PEM}|{BCRYPT}|[A-Za-z0-9]+|.", re.DOTALL)
LONGEST_PASSWORD = 72


class Place(NamedTuple):
    key: Key
    path: Path
    # Which of the generated parts of that text it is.
    part: int = 0

    def __str__(self) -> str:
        return f"{self.key} {'.'.join(map(str, self.path))}" + (f", part {self.part + 1}" if self.part else "")


class Pair(NamedTuple):
    helm: str
    windlass: str


def shape(word: str) -> object:
    return word.split("\n")[0] if word.startswith("-----") else (len(word), word.isalnum() or word[0])


def generated_parts(helm: str, twin: str, windlass: str) -> list[Pair] | None:
    """The parts in which Helm's two texts differ. There are none if Windlass's text differs from them elsewhere too."""
    ours, other, _ = texts = [WORD.findall(text) for text in (helm, twin, windlass)]
    if len({tuple(map(shape, words)) for words in texts}) == 1:
        if any(a == b != c for a, b, c in zip(*texts)):
            return None
        return [Pair(a, c) for a, b, c in zip(*texts) if a != b]
    # A value with random punctuation falls into different words each time, so it is all between the fixed ends.
    start, end = fixed_length(ours, other), len(helm) - fixed_length(ours[::-1], other[::-1])
    if len({len(helm), len(twin), len(windlass)}) > 1 or (helm[:start], helm[end:]) != (windlass[:start], windlass[end:]):
        return None
    return [Pair(helm[start:end].rstrip("="), windlass[start:end].rstrip("="))]


def fixed_length(first: list[str], second: list[str]) -> int:
    """The length of the words that both begin with, unless it is so short that it may be chance."""
    length = sum(len(a) for a, _ in takewhile(lambda words: words[0] == words[1], zip(first, second)))
    return length if length > 2 else 0


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def is_salted_hash(text: str) -> bool:
    return re.fullmatch(BCRYPT, text) is not None


def is_hash_of(a: str, b: str) -> bool:
    return is_salted_hash(a) and not is_salted_hash(b) and len(b) <= LONGEST_PASSWORD and crypto.is_hash_of(a, b)


# Wherever one of these holds between two places under Helm, it must hold under Windlass.
RELATIONS: dict[str, Callable[[str, str], bool]] = {
    "equal to": lambda a, b: a == b,
    "signed by": lambda a, b: crypto.is_certificate(a) and crypto.is_certificate(b) and crypto.is_signed_by(a, b),
    "the key of": lambda a, b: (
        crypto.is_key(a) and crypto.is_certificate(b) and crypto.public_key(a) == crypto.public_key(b)
    ),
    "a salted hash of": is_hash_of,
    "the checksum of": lambda a, b: a == hashlib.sha256(encoded(b)).hexdigest(),
    "the base64 of": lambda a, b: a.rstrip("=") == base64.b64encode(encoded(b)).decode().rstrip("="),
}


@dataclass
class Values:
    """The generated values of one step."""

    generated: dict[Place, Pair] = field(default_factory=dict)
    # The other values of Secrets, which a hash may cover.
    given: dict[Place, Pair] = field(default_factory=dict)
    has_new_configuration: bool = False

    def certificates(self) -> set[str]:
        return {crypto.description(it.helm) for it in self.generated.values() if crypto.is_certificate(it.helm)}


class Judge:
    """Remembers the values of the earlier steps."""

    def __init__(self) -> None:
        self.last: dict[Place, Pair] = {}
        self.certificates: set[str] = set()
        self.step = 0
        self.made_by_helm_in: dict[str, int] = {}

    def judge(self, values: Values, verdict: Verdict) -> None:
        self.step += 1
        for pair in values.generated.values():
            self.made_by_helm_in.setdefault(pair.helm, self.step)
        covered = self.check_relations(values, verdict)
        for place, now in values.generated.items():
            if crypto.is_certificate(now.helm):
                wanted, got = map(crypto.description, now)
                if wanted != got:
                    verdict.fault(place, f"Helm's certificate has {wanted}; Windlass's has {got}")
            if before := self.last.get(place):
                self.check_change(place, before, values, covered.get(place), verdict)
        self.last |= values.given | values.generated
        self.certificates = values.certificates()

    def check_relations(self, values: Values, verdict: Verdict) -> dict[Place, Place]:
        """Returns what each hash or checksum covers."""
        covered = {}
        pairs = list(permutations(values.generated.items(), 2))
        pairs += [(a, b) for a in values.generated.items() for b in values.given.items()]
        for (place, a), (other, b) in pairs:
            for relation, holds in RELATIONS.items():
                if holds(a.helm, b.helm):
                    if relation in ("a salted hash of", "the checksum of"):
                        covered[place] = other
                    is_repeated = relation == "equal to" and other in values.generated and str(other) < str(place)
                    if not (is_repeated or holds(a.windlass, b.windlass)):
                        verdict.fault(place, f"only under Helm is it {relation} {other}")
            if a.windlass == b.windlass and a.helm != b.helm and str(place) < str(other):
                if self.made_by_helm_in[a.helm] == self.made_by_helm_in.get(b.helm):
                    verdict.fault(place, f"only under Windlass is it equal to {other}")
                else:
                    verdict.departs(Departure.VALUE_KEPT, place)
        return covered

    def check_change(self, place: Place, before: Pair, values: Values, covers: Place | None, verdict: Verdict) -> None:
        now = values.generated[place]
        by_helm, by_windlass = now.helm != before.helm, now.windlass != before.windlass
        is_checksum = "annotations" in place.path and re.fullmatch("[0-9a-f]{64}", now.helm) is not None
        if by_windlass and not by_helm:
            verdict.fault(place, "Helm has kept this value, and Windlass has not")
        elif by_helm and not by_windlass:
            if not (covers or is_checksum) and is_meant_to_be_new(now, values):
                verdict.fault(place, "this is meant to be new with each rendering, and Windlass has kept it")
            else:
                verdict.departs(Departure.VALUE_KEPT, place)
        elif by_windlass:
            if covers:
                has_cause = self.last.get(covers, Pair("", "")).windlass != (values.given | values.generated)[covers][1]
            elif now.helm.startswith("-----"):
                has_cause = not values.certificates() <= self.certificates
            elif is_checksum or is_salted_hash(now.helm):
                has_cause = values.has_new_configuration
            else:
                has_cause = is_meant_to_be_new(now, values)
            if not has_cause:
                verdict.fault(place, "this generated value is to be kept, and Windlass has made a new one")


def is_meant_to_be_new(value: Pair, values: Values) -> bool:
    """Whether the value is part of an object's name, or is in nothing but the annotations of pods."""
    paths = [place.path for place, other in values.generated.items() if other.helm == value.helm]
    in_pods = all(path[-4:-1] == ("template", "metadata", "annotations") for path in paths)
    return in_pods or ("metadata", "name") in paths
