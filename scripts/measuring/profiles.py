"""Reads profiles through llvm-profdata and compares them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .tools import run

COUNTS = ("body", "targets", "heads", "totals")
FACTS = ("zeros", "checksums", "attributes")
TARGET = re.compile(r" (.+?):(\d+)(?= |$)")

# The function or context with its inline frames, the innermost function, and the place within it.
Key = tuple[str, str, str]


@dataclass
class Profile:
    """One table per aspect. A fact is a key with the count 1, so facts compare like counts."""

    tables: dict[str, Counter[Key]] = field(default_factory=lambda: {name: Counter() for name in COUNTS + FACTS})

    def by_function(self, without: Iterable[tuple[str, str]] = ()) -> Counter[Key]:
        """Body counts summed over contexts and inline instances."""
        skipped = set(without)
        sums: Counter[Key] = Counter()
        for (_, function, location), count in self.tables["body"].items():
            if (function, location) not in skipped:
                sums["", function, location] += count
        return sums


def read(path: Path) -> Profile:
    return parse(run(["llvm-profdata-22", "merge", "--sample", "--text", path, "-o", "-"]))


def parse(text: str) -> Profile:
    profile = Profile()
    tables = profile.tables
    scopes: list[tuple[str, str]] = []
    for line in text.splitlines():
        content = line.lstrip(" ")
        del scopes[len(line) - len(content) :]
        if not scopes:
            name, total, head = content.rsplit(":", 2)
            scopes.append((name, name.strip("[]").rsplit(" @ ", 1)[-1]))
            tables["totals"][*scopes[-1], ""] += int(total)
            tables["heads"][*scopes[-1], ""] += int(head)
            continue
        location, _, rest = content.partition(": ")
        if location in ("!CFGChecksum", "!Attributes"):
            tables["attributes" if location == "!Attributes" else "checksums"][*scopes[-1], rest] = 1
        elif rest[:1].isdigit():
            count = int(rest.split(" ", 1)[0])
            tables["body" if count else "zeros"][*scopes[-1], location] += count or 1
            for callee, calls in TARGET.findall(rest):
                tables["targets"][*scopes[-1], f"{location} -> {callee}"] += int(calls)
        elif rest and not rest.startswith("vtables "):
            name, total = rest.rsplit(":", 1)
            scopes.append((f"{scopes[-1][0]}:{location} > {name}", name))
            tables["totals"][*scopes[-1], ""] += int(total)
    return profile


def agreement(first: Counter[Key], second: Counter[Key]) -> float:
    """The sum of the smaller counts over the sum of the larger ones."""
    larger = (first | second).total()
    return (first & second).total() / larger if larger else 1.0


def worst_differences(first: Mapping[Key, int], second: Mapping[Key, int], limit: int) -> list[str]:
    pairs = ((key, first.get(key, 0), second.get(key, 0)) for key in first.keys() | second.keys())
    different = sorted((-abs(a - b), key, a, b) for key, a, b in pairs if a != b)
    return [f"{a} against {b}: {scope or function} {place}" for _, (scope, function, place), a, b in different[:limit]]
