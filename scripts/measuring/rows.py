"""The rows of the benchmark: work that profgen and llvm-profgen-22 are both given."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import tools
from .breadth import cached
from .tools import BUILDS, CASES, PEER, RAW_CONTEXTS, Command


@dataclass(frozen=True)
class Row:
    name: str
    group: str
    # Prepares the inputs, and gives the arguments for a seed of the recorded program.
    arguments: Callable[[int], Command]
    speedup: float
    # Memory targets: a share of the peer's, a fixed size in MiB, or close to profgen's own on a tenth of the input.
    memory_share: float | None = None
    memory_limit: float | None = None
    tenth: Callable[[int], Command] | None = None
    # What the peer is given, if it cannot read the same input.
    peer_arguments: Callable[[int], Command] | None = None


def from_recording(name: str, seed: int, times: int = 1) -> Command:
    return tools.case(name, times, seed).arguments()


def derived(kind: str, recording: Path, write: Callable[[Path], object]) -> Path:
    name = f"{recording.name}-{int(recording.stat().st_mtime)}-{kind}"
    return cached(name, lambda folder: write(folder / kind)) / kind


def from_script(name: str, seed: int, fraction: int = 1) -> Command:
    case = tools.case(name, seed=seed)

    def write(path: Path) -> None:
        command: Command = ["perf", "script", "--show-mmap-events", "-F", "ip,brstack", "-i", case.recording]
        text = subprocess.run(command, capture_output=True, check=True).stdout
        last_branches = text.rindex(b"/0x", 0, len(text) // fraction)
        path.write_bytes(text[: text.index(b"\n", last_branches) + 1])

    return ["--binary", case.binary, "--perfscript", derived(f"script{fraction}", case.recording, write)]


def from_peer_output(name: str, option: str, flags: list[str], seed: int) -> Command:
    case = tools.case(name, seed=seed)
    path = derived(option, case.recording, lambda path: tools.run([PEER, *case.arguments(), *flags, "-o", path]))
    return ["--binary", case.binary, f"--{option}", path]


def all_rows() -> list[Row]:
    explosive = "rustparse-line.cs"
    rows = [Row(name, "corpus", partial(from_recording, name), 15) for name in CASES if name != explosive]
    rows.append(Row(explosive, "recursive", partial(from_recording, explosive), 3, memory_limit=1024))
    for name in ("sqlite-probe.late", "lua-line.late"):
        rows.append(Row(name, "late", partial(from_recording, name), 15))
    for name in ("sqlite-probe.cs", "lua-probe.cs", "sqlite-probe.lbr", "lua-probe.lbr"):
        usual = partial(from_recording, name)
        rows.append(Row(f"{name}.x10", "tenfold", partial(usual, times=10), 60, tenth=usual))
    for name in ("sqlite-probe.cs", "lua-line.lbr"):
        script = partial(from_script, name)
        rows.append(Row(f"{name}.script", "script", script, 10, tenth=partial(script, fraction=10)))
    for name, option, flags in (
        ("wasmopt-probe.cs", "llvm-sample-profile", RAW_CONTEXTS),
        ("wasmopt-probe.lbr", "unsymbolized-profile", ["--skip-symbolization"]),
        ("wasmopt-line.lbr", "unsymbolized-profile", ["--skip-symbolization"]),
    ):
        rows.append(Row(f"{name}.{option}", "profile", partial(from_peer_output, name, option, flags), 10, 0.5))
    for build in BUILDS:
        clock, peer = partial(from_recording, f"{build}.clock"), partial(from_recording, f"{build}.cs")
        rows.append(Row(f"{build}.clock", "timer", clock, 10, peer_arguments=peer))
    rows.append(Row("demo", "demo", partial(from_recording, "demo"), 20))
    return rows
