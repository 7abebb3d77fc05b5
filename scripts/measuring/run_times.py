"""Compares the run times of builds of one program, on a machine whose noise is greater than their differences."""

import math
import os
import random
import re
import shutil
import statistics
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import tools
from .cache import cached, digest

# Student's t for a 95% interval over the 16 link orders.
T_95 = 2.131


@dataclass(frozen=True)
class Difference:
    """A logarithm of a ratio of times, and the half-width of its 95% interval."""

    mean: float
    margin: float

    @staticmethod
    def of(times: Sequence[float], references: Sequence[float]) -> "Difference":
        differences = [time - reference for time, reference in zip(times, references, strict=True)]
        return Difference(statistics.mean(differences), T_95 * statistics.stdev(differences) / len(differences) ** 0.5)

    @staticmethod
    def average(parts: Sequence["Difference"]) -> "Difference":
        margin = math.hypot(*(part.margin for part in parts)) / len(parts)
        return Difference(statistics.mean(part.mean for part in parts), margin)

    def __str__(self) -> str:
        return f"{math.expm1(self.mean):+.1%} ±{100 * self.margin:.1f}"


def log_times(layouts: Mapping[str, Path], arguments: Sequence[str], rounds: int) -> dict[str, list[float]]:
    """For each build, one figure for each link order in its folder. Only differences between builds have a meaning.

    The machine's speed drifts, so the builds run briefly, back to back and in random order, and each time is taken
    relative to its group. The median over the rounds then drops the runs that something disturbed.
    """
    with tempfile.TemporaryDirectory(dir=tools.CORPUS) as folder:
        # All run from fresh copies, because how a file came into the page cache changes its speed by about 1%.
        copies = {name: Path(folder) / str(index) for index, name in enumerate(layouts)}
        for name, copy in copies.items():
            shutil.copytree(layouts[name], copy)
        return _log_times(copies, arguments, rounds)


def _log_times(layouts: Mapping[str, Path], arguments: Sequence[str], rounds: int) -> dict[str, list[float]]:
    orders = sorted(path.name for path in next(iter(layouts.values())).iterdir())
    relative: dict[tuple[str, str], list[float]] = {(name, order): [] for name in layouts for order in orders}
    shuffler = random.Random(0)
    for order in orders * rounds:
        names = shuffler.sample(list(layouts), len(layouts))
        logs = [math.log(cpu_seconds(layouts[name] / order, arguments)) for name in names]
        for name, log in zip(names, logs, strict=True):
            relative[name, order].append(log - statistics.mean(logs))
    return {name: [statistics.median(relative[name, order]) for order in orders] for name in layouts}


def cpu_seconds(program: Path, arguments: Sequence[str]) -> float:
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    _, status, usage = os.wait4(os.posix_spawn(program, ["workload", *arguments], {}, file_actions=quiet), 0)
    if status != 0:
        raise SystemExit(f"{program} failed")
    return usage.ru_utime + usage.ru_stime


def count_instructions(program: Path, arguments: Sequence[str]) -> int:
    def fill(folder: Path) -> None:
        # Valgrind cannot read every compiler's debug information.
        tools.run(["strip", program, "-o", folder / "program"])
        valgrind = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"]
        tools.run([*valgrind, "--log-file=log", "./program", *arguments], folder=folder)

    log = (cached("instructions", (digest(program), arguments), fill) / "log").read_text()
    return int(re.findall(r"refs:\s+([\d,]+)", log)[0].replace(",", ""))
