"""Records builds of the corpus."""

import os
from dataclasses import dataclass
from pathlib import Path

from . import tools
from .builds import Build
from .cache import cached, digest, locked
from .tools import CORPUS, CORPUS_TOOLS, Case

# Taken branches between the samples of a `truth` recording.
TRUTH_PERIOD = 4001


@dataclass(frozen=True)
class Mode:
    recorder: tuple[str | Path, ...]
    # The attribute of the program that gives the scale.
    scale: str = "short_scale"


LBR_RECORD = CORPUS_TOOLS / "lbr-record"
MODES = {
    "cs": Mode((LBR_RECORD, "-g"), "branch_scale"),
    "lbr": Mode((LBR_RECORD,), "branch_scale"),
    "clock": Mode(("perf", "record", "-q", "-N", "-g", "-e", "cpu-clock:u", "-c", "100000"), "clock_scale"),
    "late": Mode((LBR_RECORD, "-g", "--depth=16", "--delay=12", "--period=1499")),
    "truth": Mode((LBR_RECORD, f"--period={TRUTH_PERIOD}")),
}


def recorded(build: Build, mode: str, seed: int = 1, times: int = 1) -> Case:
    """The recording's folder also has `checksum`, which is what the program printed."""
    binary = build.binary()
    recorder = [digest(CORPUS_TOOLS / "lbr_plugin.c") if word == LBR_RECORD else word for word in MODES[mode].recorder]
    arguments = _arguments(build, mode, seed, times)

    def fill(folder: Path) -> None:
        (folder / "checksum").write_text(_record(binary, mode, arguments, folder / "perf.data"))

    return Case(binary, cached(f"{build.name}.{mode}", (binary.parent.name, recorder, arguments), fill) / "perf.data")


def pinned(build: Build, mode: str, seed: int, times: int) -> Case:
    """A case under its plain name. It stays until it is deleted, so that benchmarks keep their input."""
    binary = CORPUS / build.name
    recording = CORPUS / f"{build.name}.{mode}{f'.x{times}' * (times != 1)}{f'.seed{seed}' * (seed != 1)}.data"
    with locked(binary):
        if not binary.exists():
            os.link(build.binary(), binary)
    with locked(recording):
        if not recording.exists() or recording.stat().st_mtime < binary.stat().st_mtime:
            partial = recording.with_suffix(".part")
            _record(binary, mode, _arguments(build, mode, seed, times), partial)
            partial.replace(recording)
    return Case(binary, recording)


def _arguments(build: Build, mode: str, seed: int, times: int) -> list[str]:
    return [str(times * getattr(build.program, MODES[mode].scale)), str(seed)]


def _record(binary: Path, mode: str, arguments: list[str], output: Path) -> str:
    return tools.run([*MODES[mode].recorder, "-o", output, "--", binary, *arguments])
