"""Builds the programs of the corpus, with any compiler, profile and flags."""

import functools
import os
import resource
import shlex
import shutil
import sys
import tarfile
import tempfile
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from . import tools
from .cache import cached, digest, locked
from .programs import PROGRAMS, TARGET, WORKLOADS, Program, workspace
from .tools import CORPUS, CORPUS_TOOLS

INSTRUMENT = "instrument"
LINK_ORDERS = 16
KINDS = {
    "line": ["-fdebug-info-for-profiling", "-funique-internal-linkage-names"],
    "probe": ["-fpseudo-probe-for-profiling"],
    "gcc": [],
}
CFLAGS = ["-O2", "-g", "-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer", "-ffunction-sections"]
# One codegen unit, so that a build without ThinLTO has none between the units of a crate either.
RUSTFLAGS = ["-Ccodegen-units=1", "-Cforce-frame-pointers=yes"]
RUST_KINDS = {
    "line": ["-Zdebug-info-for-profiling"],
    "probe": [
        "-Cdebuginfo=0",
        "-Cno-prepopulate-passes",
        "-Cpasses=debugify,pseudo-probe,default<O3>",
        "-Cllvm-args=-debugify-level=locations",
        "-Cllvm-args=-no-discriminators",
    ],
}
# Has the block address map say what the compiler believed. The code stays the same.
BELIEFS = "-pgo-analysis-map=func-entry-count,bb-freq,br-prob"
# What each compiler is told to instrument a program, to use its counters, and to use a sample profile.
PROFILE_FLAGS = {
    "clang": ("-fprofile-generate", "-fprofile-use={}", "-fprofile-sample-use={}"),
    "rustc": ("-Cprofile-generate", "-Cprofile-use={}", "-Zprofile-sample-use={}"),
    "gcc": ("-fprofile-generate", "-fprofile-use", "-fauto-profile={}"),
}
COUNTERS = {"clang": ".profdata", "rustc": ".profdata", "gcc": ".tar"}


@dataclass(frozen=True)
class Build:
    program: Program
    kind: str
    lto: bool = False
    aarch64: bool = False
    release: str = ""
    # A sample profile, the counters of an instrumented run, or INSTRUMENT.
    profile: Path | str | None = None
    cflags: tuple[str, ...] = ()
    rustflags: tuple[str, ...] = ()

    @staticmethod
    def named(name: str) -> "Build":
        """From a name such as lua-probe-lto, and the environment."""
        program, _, kind = name.partition("-")
        plain_program, plain_kind = program.removesuffix("_aarch64"), kind.removesuffix("-lto")
        if plain_program not in PROGRAMS:
            sys.exit(f"{name}: no such program; there are {', '.join(PROGRAMS)}")
        kinds = ["line", "probe"] if PROGRAMS[plain_program].language == "Rust" else list(KINDS)
        if plain_kind not in kinds or kind == "gcc-lto" or (kind == "probe-lto" and "gcc" not in kinds):
            sys.exit(f"{name}: no such kind of build; try {', '.join(f'{program}-{each}' for each in kinds)}")
        lto, aarch64, release = kind != plain_kind, program != plain_program, os.environ.get("RELEASE", "")
        extra = [shlex.split(os.environ.get(variable, "")) for variable in ("EXTRA_CFLAGS", "EXTRA_RUSTFLAGS")]
        return Build(PROGRAMS[plain_program], plain_kind, lto, aarch64, release).with_flags(*extra)

    def with_flags(self, cflags: list[str], rustflags: list[str]) -> "Build":
        if self.compiler == "rustc":
            return replace(self, rustflags=(*self.rustflags, *rustflags))
        return replace(self, cflags=(*self.cflags, *cflags))

    @property
    def name(self) -> str:
        return f"{self.program.name}{'_aarch64' * self.aarch64}-{self.kind}{'-lto' * self.lto}"

    @property
    def compiler(self) -> str:
        return "rustc" if self.program.language == "Rust" else "gcc" if self.kind == "gcc" else "clang"

    @property
    def has_map(self) -> bool:
        return self.compiler != "gcc" and self.program.set != "speed"

    def binary(self) -> Path:
        """Built if need be. Its folder also has `seconds`, the CPU time that the compilers took."""
        profile = digest(self.profile) if isinstance(self.profile, Path) else self.profile
        compiler = version("rustc" if self.compiler == "rustc" else self._drivers()[0])
        inputs = (self.program.identity(self.release), compiler, self._flags(Path()), self._link_flags(), profile)
        return cached(self.name, inputs, self._build) / self.name

    def layouts(self) -> Path:
        """Stripped copies in other link orders, since where code lies changes speed as much as a profile does."""
        home = self.binary().parent

        def fill(folder: Path) -> None:
            (folder / "orders").mkdir()
            command = (home / "link" / "command").read_text().splitlines()
            for seed in range(1, LINK_ORDERS + 1):
                order = f"-Wl,--shuffle-sections=.text*={seed},--randomize-section-padding={seed}"
                tools.run([*command, "-s", order, "-o", folder / "orders" / str(seed)], folder=home)

        return cached(f"{self.name}.layouts", home.name, fill) / "orders"

    def counters(self) -> Path:
        """The profile of an instrumented run. One serves all of clang's kinds, as counters precede most inlining."""
        kind = "gcc" if self.compiler == "gcc" else "line"
        binary = Build(self.program, kind, release=self.release, profile=INSTRUMENT).binary()
        name, arguments = f"counters{COUNTERS[self.compiler]}", [str(self.program.short_scale), "1"]

        def fill(folder: Path) -> None:
            with tempfile.TemporaryDirectory() as raw:
                places = {"LLVM_PROFILE_FILE": f"{raw}/raw", "GCOV_PREFIX": raw, "GCOV_PREFIX_STRIP": "99"}
                tools.run([binary, *arguments], places)
                if self.compiler == "gcc":
                    tools.run(["tar", "-cf", folder / name, "-C", raw, "."])
                else:
                    tools.run(["llvm-profdata-22", "merge", f"{raw}/raw", "-o", folder / name])

        return cached(f"{self.program.name}.counters", (binary.parent.name, arguments), fill) / name

    def _drivers(self) -> tuple[str, str]:
        if self.compiler != "gcc":
            return "clang-22", "clang++-22"
        gcc = os.environ.get("GCC", "gcc")
        return gcc, "g++".join(gcc.rsplit("gcc", 1))

    def _flags(self, folder: Path) -> list[str]:
        instrument, counters, samples = PROFILE_FLAGS[self.compiler]
        profile = [instrument] if self.profile == INSTRUMENT else []
        if isinstance(self.profile, Path):
            flag = counters if self.profile.suffix == COUNTERS[self.compiler] else samples
            profile = [flag.format(folder / "profile")]
        if self.compiler == "rustc":
            beliefs = ["-Cllvm-args=-basic-block-address-map", f"-Cllvm-args={BELIEFS}"]
            return [*RUSTFLAGS, *RUST_KINDS[self.kind], *beliefs, *profile, *self.rustflags]
        flags = [*CFLAGS, *KINDS[self.kind], *self.program.flags.split(), *profile]
        if self.compiler == "clang":
            # Less debug information compiles faster, but a later profile of this build needs the lines.
            flags += ["-g0" if self.profile == INSTRUMENT else "-gline-tables-only"] if self.profile else []
            flags += ["-fbasic-block-address-map", "-mllvm", BELIEFS] * self.has_map
        return [*flags, *self._target_flags(), *self.cflags]

    def _target_flags(self) -> list[str]:
        return ["-flto=thin"] * self.lto + ["--target=aarch64-linux-gnu"] * self.aarch64

    def _link_flags(self) -> list[str]:
        """ThinLTO optimizes while it links, so the linker needs the profile and LLVM's options too."""
        if self.compiler == "rustc":
            return []
        flags = self._flags(Path())
        if not self.lto:
            return flags
        for_llvm = [option for flag, option in pairwise(flags) if flag == "-mllvm"]
        options = [word for option in for_llvm for word in ("-Xlinker", f"-mllvm={option}")]
        return flags + options + ["-Wl,--lto-basic-block-address-map"] * self.has_map

    def _build(self, folder: Path) -> None:
        print(f"building {folder.name}", file=sys.stderr)
        if isinstance(self.profile, Path):
            shutil.copy(self.profile, folder / "profile")
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        (self._compile if self.program.crate else self._run_cargo)(folder)
        (folder / "seconds").write_text(f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before:.1f}\n")

    def _compile(self, folder: Path) -> None:
        # Paths are relative, because the compilers make names and checksums from them.
        root, sources = self.program.bundled(self.release)
        for name in (self.program.name, "common"):
            shutil.copytree(WORKLOADS / name, folder / name)
        for entry in root.iterdir():
            (folder / entry.name).symlink_to(entry)
        (folder / "link").mkdir()
        if "-fprofile-use" in self._flags(folder):
            with tarfile.open(folder / "profile") as counters:
                counters.extractall(folder / "link", filter="data")
        sources += [path.relative_to(folder) for path in (folder / self.program.name).glob("main.*")]
        driver = self._drivers()[self.program.language == "C++"]
        objects = [f"link/{index}-{source.stem}.o" for index, source in enumerate(sources)]
        for source, output in zip(sources, objects, strict=True):
            tools.run([driver, *self._flags(Path()), "-c", source, "-o", output], folder=folder)
        command = [driver, *self._link_flags(), *objects, "-lm", "-pthread", "-fuse-ld=lld"]
        command += ["-Wl,--build-id=sha1,--gc-sections,--thinlto-cache-dir=link/cache"]
        if self.compiler == "gcc":
            # GCC looks for a linker called ld.lld, and any GCC is to use the same one.
            command += [f"-B{Path(tools.run(['clang-22', '-print-prog-name=ld.lld']).strip()).parent}"]
        (folder / "link" / "command").write_text("\n".join(command))
        tools.run([*command, "-o", self.name], folder=folder)

    def _run_cargo(self, folder: Path) -> None:
        # Builds share a target folder for the sake of build scripts and macros, which the flags do not reach.
        name, target = self.program.name, CORPUS / "cache" / f"{self.program.name}.target"
        rust, (cc, cxx) = self.compiler == "rustc", self._drivers()
        rustflags = [*(self._flags(folder) if rust else RUSTFLAGS), f"-Clinker={CORPUS_TOOLS / 'link-with-clang'}"]
        cflags = "" if rust else " ".join(self._flags(folder))
        environment = {
            "CARGO_TARGET_DIR": str(target),
            "CARGO_ENCODED_RUSTFLAGS": "\x1f".join(rustflags),
            "CARGO_PROFILE_RELEASE_LTO": "thin" if rust and self.lto else "false",
            "RUSTC_BOOTSTRAP": "1",
            "LINK_INPUTS": str(folder / "link"),
            "LINK_FLAGS": cflags if self.compiler == "clang" else "",
            **{"CC": cc, "CXX": cxx, "AR": "llvm-ar-22", "CFLAGS": cflags, "CXXFLAGS": cflags},
        }
        command = ["cargo", "build", "--quiet", "--release", "--locked", "-p", name, "--target", TARGET]
        with locked(target):
            shutil.rmtree(target / TARGET, ignore_errors=True)
            tools.run([*command, "--manifest-path", workspace(self.release) / "Cargo.toml"], environment)
            shutil.copy(target / TARGET / "release" / name, folder / self.name)


@functools.cache
def version(compiler: str) -> str:
    return next(line for line in tools.run([compiler, "--version"]).splitlines() if "." in line)
