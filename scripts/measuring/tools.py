"""The programs being compared, the corpus, and timed runs."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

SHORT_RUN_SECONDS = 0.2
ROOT = Path(__file__).resolve().parents[2]
CORPUS_TOOLS = ROOT / "scripts" / "corpus"
CORPUS = Path(os.environ.get("CORPUS", Path.home() / ".cache" / "profgen-corpus")).resolve()
PEER = "llvm-profgen-22"
BUILDS = ["sqlite-line", "sqlite-probe", "lua-line", "lua-probe", "rustparse-line", "wasmopt-line", "wasmopt-probe"]
CASES = [f"{build}.{mode}" for build in BUILDS for mode in ("cs", "lbr")]
# The contexts as sampled: not pre-inlined, merged or nested.
RAW_CONTEXTS = ["--csspgo-preinliner=0", "--csprof-merge-cold-context=0", "--gen-cs-nested-profile=0"]

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Case:
    binary: Path
    recording: Path

    def arguments(self) -> list[str | Path]:
        return ["--binary", self.binary, "--perfdata", self.recording]


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float


def run(command: Command, environment: Mapping[str, str] | None = None, folder: Path | None = None) -> str:
    """Returns the command's output, or exits with its messages."""
    variables = {**os.environ, **(environment or {})}
    try:
        result = subprocess.run(command, capture_output=True, text=True, env=variables, cwd=folder)
    except FileNotFoundError:
        sys.exit(f"{command[0]} was not found; check its path, or run scripts/install-tools")
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command[:12]))} failed with status {result.returncode}:\n{result.stderr}")
    return result.stdout


def measure(command: Command) -> Cost:
    # GNU time starts the command, because a child of Python would inherit Python's peak memory.
    with tempfile.NamedTemporaryFile("r") as report:
        start = time.perf_counter()
        run(["time", "-f", "%M", "-o", report.name, *command])
        seconds, mebibytes = time.perf_counter() - start, int(report.read()) / 1024
    if seconds < SHORT_RUN_SECONDS:
        # Starting GNU time takes about 2 ms, so a short run is timed again without it.
        words, quiet = list(map(str, command)), [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
        quiet.append((os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0))
        program, environment = shutil.which(words[0]) or words[0], dict(os.environ)
        start = time.perf_counter()
        os.waitpid(os.posix_spawn(program, words, environment, file_actions=quiet), 0)
        seconds = time.perf_counter() - start
    return Cost(seconds, mebibytes)


def case(name: str, times: int = 1, seed: int = 1) -> Case:
    """The demo or a corpus case, built and recorded if it is missing."""
    if name == "demo":
        return Case(ROOT / "testdata" / "demo", ROOT / "testdata" / "demo.perf.data")
    binary, recording = run([CORPUS_TOOLS / "record", name], {"TIMES": str(times), "SEED": str(seed)}).split()
    return Case(Path(binary), Path(recording))


def add_profgen_option(parser: argparse.ArgumentParser) -> None:
    meaning = "use this profgen instead of a release build; default: $PROFGEN"
    parser.add_argument("--profgen", type=Path, default=os.environ.get("PROFGEN"), metavar="PATH", help=meaning)


def profgen(given: Path | None) -> Path:
    if given:
        if not given.is_file():
            sys.exit(f"{given} is not a file; build profgen first, or leave out --profgen and $PROFGEN")
        return given.resolve()
    manifest: Command = ["--manifest-path", ROOT / "Cargo.toml"]
    run(["cargo", "build", "--release", "--bins", "--examples", *manifest])
    metadata = json.loads(run(["cargo", "metadata", "--no-deps", "--format-version=1", *manifest]))
    return Path(metadata["target_directory"]) / "release" / "profgen"


def print_header(*columns: str) -> None:
    print()
    print_row(columns)
    print("|" + "---|" * len(columns))


def print_row(cells: Iterable[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
