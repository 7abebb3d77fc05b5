"""The ways to rebuild a program that are compared: which profile it gets, and with which flags."""

import json
import shlex
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from . import tools
from .builds import Build, version
from .cache import cached, digest
from .cases import recorded
from .tools import PEER

NONE, INSTRUMENTED, OURS, OURS_FLAT = "none", "instrumented", "profgen", "flat"
PEER_FLAT, PEER_CONTEXTS = "llvm-flat", "llvm-contexts"
STATS = "stats.json"
Words = tuple[str, ...]


@dataclass(frozen=True)
class Variant:
    # NONE, INSTRUMENTED, PEER, or OURS for whichever profgen is given.
    source: str = OURS
    profgen: str = ""
    mode: str = "late"
    release: str = ""
    options: Words = ()
    # The variant whose profile is ten times as large as this one's may be.
    tenth_of: str = ""
    # Whether the rebuild gets the flags that profgen advises: "yes" or "no".
    tuned: str = "yes"
    cflags: Words = ()
    rustflags: Words = ()
    # For the recorded build and the rebuilt one.
    both_cflags: Words = ()
    both_rustflags: Words = ()

    @staticmethod
    def parse(settings: list[str]) -> "Variant":
        """From words such as `like=flat` and `cflags=-O3 -fno-plt`."""
        values = {key.replace("-", "_"): value for key, _, value in (each.partition("=") for each in settings)}
        like = values.pop("like", OURS)
        if like not in VARIANTS:
            sys.exit(f"like={like}: no such variant; there are {', '.join(VARIANTS)}")
        variant = VARIANTS[like]
        for key, value in values.items():
            if key not in vars(variant):
                sys.exit(f"{key}: a variant has no such setting; see --help")
            old = getattr(variant, key)
            changes = {key: (*old, *shlex.split(value)) if isinstance(old, tuple) else value}
            variant = replace(variant, **changes)  # type: ignore[arg-type]
        return variant

    def suits(self, build: Build) -> bool:
        needs_peer = self.source == PEER or self.tenth_of
        return not (needs_peer and build.compiler == "gcc") and self.release in ("", *build.program.releases)

    def rebuilt(self, build: Build, profgen: Path) -> Build:
        build = build.with_flags(list(self.both_cflags), list(self.both_rustflags))
        if self.source in (NONE, INSTRUMENTED):
            # Probes serve neither, so builds by line and by probe share their yardsticks.
            build = replace(build, kind="line") if build.kind == "probe" else build
            build = replace(build, profile=build.counters()) if self.source == INSTRUMENTED else build
        else:
            profile = self._profile(build, profgen)
            build = replace(build, profile=profile)
            if self.source == OURS and self.tuned == "yes":
                flags = json.loads(profile.with_name(STATS).read_text())["binaries"][0].get("tuning_flags", [])
                build = build.with_flags(flags, flags)
        return build.with_flags(list(self.cflags), list(self.rustflags))

    def _profile(self, build: Build, profgen: Path) -> Path:
        case = recorded(replace(build, release=self.release or build.release), self.mode)
        options = [
            option.replace("{binary}", str(build.binary())) if "{" in option else option for option in self.options
        ]
        options += ["--format=gcc"] * (build.compiler == "gcc")
        if self.tenth_of:
            options.append(f"--max-size={VARIANTS[self.tenth_of]._profile(build, profgen).stat().st_size // 10}")
        generator = PEER if self.source == PEER else Path(self.profgen or profgen).resolve()
        command = [*case.arguments(), *options]
        inputs = (digest(generator) if isinstance(generator, Path) else version(generator), command)

        def fill(folder: Path) -> None:
            stats = [f"--stats={folder / STATS}"] * (self.source == OURS)
            tools.run([generator, *command, *stats, "-o", folder / "samples.prof"])

        return cached(f"{build.name}.profile", (*inputs, STATS), fill) / "samples.prof"


VARIANTS = {
    NONE: Variant(NONE),
    INSTRUMENTED: Variant(INSTRUMENTED),
    OURS: Variant(),
    OURS_FLAT: Variant(options=("--ignore-stack-samples",)),
    "timer": Variant(mode="clock"),
    PEER_FLAT: Variant(PEER, options=("--ignore-stack-samples=1",)),
    PEER_CONTEXTS: Variant(PEER),
    "tenth": Variant(tenth_of=PEER_CONTEXTS),
    "flat-tenth": Variant(options=("--ignore-stack-samples",), tenth_of=PEER_FLAT),
    **{name: Variant(options=(f"--inline-policy={name}",)) for name in ("llvm", "replay", "benefit", "nested")},
}


def with_options(variant: Variant, options: list[str]) -> Variant:
    return replace(variant, options=(*options, *variant.options)) if variant.source == OURS else variant
