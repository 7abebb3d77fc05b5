"""The programs of the corpus, as programs.toml describes them, and their sources in each release."""

import json
import os
import shutil
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from . import tools
from .cache import cached, digest

WORKLOADS = Path(os.environ.get("WORKLOADS", tools.CORPUS_TOOLS / "workloads")).resolve()
TARGET = "x86_64-unknown-linux-gnu"


@dataclass(frozen=True)
class Program:
    name: str
    language: str
    set: str
    branch_scale: int
    clock_scale: int
    releases: Sequence[str] = ()
    crate: str = ""
    root: str = ""
    sources: Sequence[str] = ()
    excluded: Sequence[str] = ()
    flags: str = ""
    absolute: bool = False

    @property
    def short_scale(self) -> int:
        """The scale of about 125 million taken branches, which are recorded in seconds."""
        return max(1, round(self.branch_scale / 8))

    def identity(self, release: str) -> object:
        """Changes when this program's sources do, and not with another program's."""
        if release and release not in self.releases:
            sys.exit(f"{self.name} has no release '{release}'; it has: {', '.join(self.releases) or 'no older one'}")
        locked = tomllib.loads(lock_file(release).read_text())["package"]
        wanted, found = [self.crate or self.name], {}
        for name, *version in map(str.split, wanted):
            for package in locked:
                key = (package["name"], package["version"])
                if name == key[0] and version[:1] in ([], [key[1]]) and key not in found:
                    found[key] = package.get("checksum")
                    wanted += [] if self.crate else package.get("dependencies", [])
        shared = WORKLOADS / "common" / ("workload.h" if self.crate else "workload.rs")
        return sorted(found.items()), contents(WORKLOADS / self.name), digest(shared), self.sources, self.excluded

    def bundled(self, release: str) -> tuple[Path, list[Path]]:
        """The root of the C or C++ sources, and the files to compile."""
        manifest = workspace(release) / "Cargo.toml"
        options = ["--locked", "--format-version=1", f"--filter-platform={TARGET}", f"--manifest-path={manifest}"]
        packages = json.loads(tools.run(["cargo", "metadata", *options]))["packages"]
        root = next(Path(each["manifest_path"]).parent for each in packages if each["name"] == self.crate)
        root = max(root.glob(self.root)) if self.root else root
        files = sorted(path.relative_to(root) for pattern in self.sources for path in root.glob(pattern))
        files = [path for path in files if not any(fnmatch(str(path), pattern) for pattern in self.excluded)]
        return root, [root / path for path in files] if self.absolute else files


PROGRAMS = {
    name: Program(name, **table) for name, table in tomllib.loads((WORKLOADS / "programs.toml").read_text()).items()
}


def lock_file(release: str) -> Path:
    return WORKLOADS / (f"Cargo.{release}.lock" if release else "Cargo.lock")


def contents(folder: Path) -> list[tuple[str, str]]:
    return [(str(path.relative_to(folder)), digest(path)) for path in sorted(folder.rglob("*")) if path.is_file()]


def workspace(release: str) -> Path:
    """A copy of the workloads, with this release's lock file."""

    def fill(folder: Path) -> None:
        shutil.copytree(WORKLOADS, folder, dirs_exist_ok=True)
        shutil.copy(lock_file(release), folder / "Cargo.lock")

    return cached("workspace", (release, contents(WORKLOADS)), fill)
