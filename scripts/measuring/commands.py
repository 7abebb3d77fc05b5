"""The rows of the benchmark for subcommands and `--max-size`, each timed against another command or the clock."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import tools
from .tools import CASES, Command

PROFDATA = "llvm-profdata-22"
WASMOPT_BUILDS = ["wasmopt-line", "wasmopt-probe"]


@dataclass(frozen=True)
class Bench:
    """Where a row finds profgen, and keeps its files."""

    profgen: Path
    folder: Path
    seed: int

    @property
    def output(self) -> Path:
        return self.folder / "out.prof"

    def generate(self, case: str, output: Path) -> Command:
        return [self.profgen, *tools.case(case, seed=self.seed).arguments(), "-o", output]

    def profile(self, case: str) -> Path:
        path = self.folder / f"{case}.prof"
        if not path.exists():
            tools.run(self.generate(case, path))
        return path


@dataclass(frozen=True)
class Contest:
    ours: Command
    # What it is timed against, with its name in the table.
    rival: Command = ()
    rival_name: str = ""
    # One of these is the target.
    speedup: float | None = None
    slowdown: float | None = None
    seconds: float | None = None


def report(case: str, bench: Bench) -> Contest:
    profile = bench.profile(case)
    return Contest([bench.profgen, "report", profile], [PROFDATA, "show", "--sample", profile], "`show`", speedup=5)


def diff(build: str, bench: Bench) -> Contest:
    both = [bench.profile(f"{build}.lbr"), bench.profile(f"{build}.cs")]
    return Contest([bench.profgen, "diff", *both], [PROFDATA, "overlap", "--sample", *both], "`overlap`", speedup=5)


def merge(case: str, bench: Bench) -> Contest:
    profile = bench.profile(case)
    arguments: Command = [profile, f"--weighted-input=3,{profile}", "-o", bench.output]
    rival: Command = [PROFDATA, "merge", "--sample", "--extbinary", *arguments]
    return Contest([bench.profgen, "merge", *arguments], rival, "`merge`", speedup=5)


def outline(build: str, bench: Bench) -> Contest:
    case = f"{build}.lbr"
    return Contest([bench.profgen, "outline", "--binary", tools.case(case).binary, bench.profile(case)], seconds=5)


def max_size(case: str, fraction: int, bench: Bench) -> Contest:
    plain, budget = bench.generate(case, bench.output), bench.profile(case).stat().st_size // fraction
    return Contest([*plain, f"--max-size={budget}"], plain, "no budget", slowdown=2)


def all_contests() -> dict[str, tuple[str, Callable[[Bench], Contest]]]:
    """By name, the group and what prepares the row."""
    rows: dict[str, tuple[str, Callable[[Bench], Contest]]] = {}
    cases = [f"{build}.{mode}" for build in WASMOPT_BUILDS for mode in ("cs", "lbr")]
    for prepare, names in ((report, cases), (diff, WASMOPT_BUILDS), (merge, cases), (outline, WASMOPT_BUILDS)):
        rows |= {f"{prepare.__name__}.{name}": ("commands", partial(prepare, name)) for name in names}
    rows |= {f"tenth.{case}": ("budget", partial(max_size, case, 10)) for case in CASES}
    # The dearest budgets are those that compression and hashes just fail to meet.
    for case, fraction in (("sqlite-line.lbr", 4), ("wasmopt-probe.lbr", 7)):
        rows[f"nearly-whole.{case}"] = ("budget", partial(max_size, case, fraction))
    return rows
