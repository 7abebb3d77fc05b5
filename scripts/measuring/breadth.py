"""Unusual inputs, each generated at a given scale. A generator returns profgen's arguments."""

import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import tools
from .recordings import Recording
from .tools import CORPUS, CORPUS_TOOLS, Case, Command

CFLAGS = ["-O1", "-g", "-fpseudo-probe-for-profiling", "-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer"]
SAMPLES = 10_000


@dataclass(frozen=True)
class Job:
    arguments: Command
    # Files that are piped to standard input, in order.
    piped: Command = ()
    # The example to run in place of profgen; it takes the output last.
    example: str | None = None

    def command(self, profgen: Path, output: Path) -> Command:
        if self.example:
            return [profgen.parent / "examples" / self.example, *self.arguments, output]
        command: list[str | Path] = [profgen, *self.arguments]
        if self.arguments[0] != "inspect":
            command += ["-o", output]
        if not self.piped:
            return command
        count = len(self.piped)
        return ["bash", "-c", f'cat "${{@:1:{count}}}" | "${{@:{count + 1}}}"', "-", *self.piped, *command]


def cached(name: str, fill: Callable[[Path], object]) -> Path:
    """A folder in the corpus, filled on first use."""
    folder = CORPUS / "generated" / name
    if not (folder / "complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        fill(folder)
        (folder / "complete").touch()
    return folder


@dataclass(frozen=True)
class Program:
    """C functions that call one another at random, so that together they form one cycle."""

    functions: int
    depth: int = 3
    samples: int = SAMPLES
    units: int = 1
    # How many of the functions ever run; all by default.
    hot: int | None = None
    flags: tuple[str, ...] = ()

    def job(self) -> Job:
        name = f"program-{self.functions}-{self.depth}-{self.samples}-{self.units}-{self.hot}{''.join(self.flags)}"
        folder = cached(name, self._build)
        return Job(Case(folder / "program", folder / "perf.data").arguments())

    def _build(self, folder: Path) -> None:
        choose, hot = random.Random(1), self.hot or self.functions
        step = "static inline unsigned step(unsigned x) { return x * 1664525 + 1013904223; }\n"
        units = [[step] for _ in range(self.units)]
        for index in range(self.functions):
            left, right = choose.randrange(hot), (index + 1) % hot
            units[index * self.units // self.functions].append(
                f"unsigned f{left}(unsigned, int), f{right}(unsigned, int);\n"
                f"__attribute__((noinline)) unsigned f{index}(unsigned x, int depth) {{\n"
                f"  do x = step(x + {index}); while (x >> 30);\n"
                "  if (!depth) return x;\n"
                f"  if (x >> 20 & 1) return f{left}(x, depth - 1) + 1;\n"
                f"  return f{right}(x, depth - 1) ^ 5;\n}}\n"
            )
        names = [f"f{index}" for index in range(hot)]
        units[0].append(
            f"unsigned {', '.join(f'{name}(unsigned, int)' for name in names)};\n"
            f"unsigned (*entries[])(unsigned, int) = {{{', '.join(names)}}};\n"
            "volatile unsigned sink;\n"
            f"int main(void) {{ for (unsigned i = 0; i < {self.samples * 250 // (self.depth + 1)}; i++)\n"
            f"  sink = entries[i % {hot}](i, {self.depth}); }}\n"
        )
        sources = [folder / f"unit{index}.c" for index in range(self.units)]
        for source, unit in zip(sources, units, strict=True):
            source.write_text("".join(unit))
        program = folder / "program"
        tools.run(["clang-22", *CFLAGS, *self.flags, "-fuse-ld=lld", "-Wl,--build-id", *sources, "-o", program])
        options = ["-g", "-c", "1009", "--limit", str(self.samples)]
        tools.run([CORPUS_TOOLS / "lbr-record", *options, "-o", folder / "perf.data", "--", program])


def reshaped(shape: Callable[[Recording], bytes], scale: int, name: str = "sqlite-probe.cs") -> Case:
    """The start of a corpus recording, written in another shape."""
    case = tools.case(name)

    def fill(folder: Path) -> None:
        (folder / "perf.data").write_bytes(shape(Recording.load(case.recording).part(0, SAMPLES * scale)))

    stamp = int(case.recording.stat().st_mtime)
    return Case(case.binary, cached(f"{name}-{stamp}-{shape.__name__}-{scale}", fill) / "perf.data")


def system_wide(recording: Recording) -> bytes:
    return recording.spread_over(len(recording.samples) // 25).file()


def piped(scale: int, repeats: int = 1) -> Job:
    header, samples = reshaped(Recording.pipe_header, 1), reshaped(Recording.sample_rounds, scale)
    return Job(["--binary", header.binary, "--perf", "-"], [header.recording, *[samples.recording] * repeats])


def small_recordings(scale: int) -> Job:
    case = tools.case("sqlite-probe.cs")

    def fill(folder: Path) -> None:
        whole = Recording.load(case.recording)
        for index in range(1000):
            (folder / f"{index}.data").write_bytes(whole.part(100 * index, 100).file())

    folder = cached(f"small-recordings-{int(case.recording.stat().st_mtime)}", fill)
    return Job(["--binary", case.binary, *(f"--perf={folder}/{index}.data" for index in range(100 * scale))])


def through_the_library(scale: int) -> Job:
    case = reshaped(Recording.file, scale)
    return Job([case.binary, case.recording], example="generate")


def ten_gigabytes(scale: int) -> Job:
    """A gigabyte for each step of scale."""
    return piped(10, repeats=10 * scale)


JOBS: dict[str, Callable[[int], Job]] = {
    "huge-binary-few-samples": lambda n: Program(2000 * n, samples=500, units=10 * n, hot=50).job(),
    "one-huge-unit": lambda n: Program(1000 * n, depth=1, samples=SAMPLES * n).job(),
    "compressed-dwarf": lambda n: Program(500 * n, depth=1, units=5 * n, flags=("-gz=zlib",)).job(),
    "split-dwarf": lambda n: Program(500 * n, depth=1, units=5 * n, flags=("-gsplit-dwarf",)).job(),
    "compressed-recording": lambda n: Job(reshaped(Recording.compressed_file, n).arguments()),
    "pipe": piped,
    "small-recordings": small_recordings,
    "system-wide": lambda n: Job(reshaped(system_wide, n).arguments()),
    "deep-recursion": lambda n: Program(3, depth=12 * n).job(),
    "many-contexts": lambda n: Program(50, depth=20, samples=SAMPLES * n).job(),
    "giant-scc": lambda n: Program(500 * n, depth=6, samples=SAMPLES * n).job(),
    "aarch64": lambda n: Job(reshaped(Recording.file, n, "lua_aarch64-probe.cs").arguments()),
    "text-output": lambda n: Job([*Program(1000 * n, depth=1, samples=SAMPLES * n).job().arguments, "--format=text"]),
    "library": through_the_library,
    "inspect": lambda n: Job(["inspect", reshaped(Recording.file, n).recording]),
}
