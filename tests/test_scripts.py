"""Tests of the commands in scripts/. PROFGEN names the program; scripts/test sets it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from measuring import profiles, tools
from measuring.recordings import Recording

DEMO = tools.case("demo")
PROFGEN = os.environ.get("PROFGEN", tools.ROOT / "target" / "debug" / "profgen")


def fleet(*arguments):
    command = [sys.executable, tools.ROOT / "scripts" / "fleet", "--binary", DEMO.binary, "--workers=2", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=180)


def profile_of(recordings, output):
    tools.run([PROFGEN, "--binary", DEMO.binary, *(f"--perf={path}" for path in recordings), "-o", output])
    return output.read_bytes()


def test_fleet_survives_a_killed_worker_and_an_unreadable_recording(tmp_path: Path):
    whole = Recording.load(DEMO.recording)
    recordings = [tmp_path / f"{index}.data" for index in range(9)]
    for index, path in enumerate(recordings):
        path.write_bytes(whole.part(100 * index, 100).file())
    broken = tmp_path / "broken.data"
    broken.write_text("not a recording")

    # The first addition kills the worker that started it, which by then holds partial counts.
    wrapper = tmp_path / "profgen"
    wrapper.write_text(
        "#!/bin/sh\n"
        f'case "$*" in *--counts=*) mkdir "{tmp_path}/killed" 2> /dev/null && kill -KILL $PPID && exit 1;; esac\n'
        f'exec "{PROFGEN}" "$@"\n'
    )
    wrapper.chmod(0o755)

    result = fleet(f"--profgen={wrapper}", "--fan-in=2", "-o", tmp_path / "fleet.prof", broken, *recordings)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "killed").exists()
    assert f"skipped {broken}" in result.stderr
    assert "9 of 10 recordings" in result.stderr
    assert (tmp_path / "fleet.prof").read_bytes() == profile_of(recordings, tmp_path / "one.prof")


def test_fleet_keeps_the_old_profile_when_no_recording_is_usable(tmp_path: Path):
    output = tmp_path / "old.prof"
    output.write_text("old")
    result = fleet(f"--profgen={PROFGEN}", "-o", output, tmp_path / "missing.data")
    assert result.returncode == 1
    assert "error: none of the recordings" in result.stderr
    assert output.read_text() == "old"


@pytest.mark.parametrize(
    "shape",
    [
        Recording.file,
        Recording.compressed_file,
        lambda recording: recording.pipe_header() + recording.sample_rounds(),
        lambda recording: recording.spread_over(40).file(),
    ],
)
def test_the_benchmarks_reshaped_recordings_hold_the_same_samples(shape, tmp_path: Path):
    reshaped = tmp_path / "perf.data"
    reshaped.write_bytes(shape(Recording.load(DEMO.recording)))
    assert profile_of([reshaped], tmp_path / "a.prof") == profile_of([DEMO.recording], tmp_path / "b.prof")


def test_agreement_is_the_smaller_counts_over_the_larger():
    first = profiles.parse("main:40:1\n 1: 10 f:6 g:4\n 2: 0\n 3: f:30\n  1: 30\n !CFGChecksum: 7\n")
    second = profiles.parse("main:40:2\n 1: 20 f:6\n 3: f:20\n  1: 20\n !CFGChecksum: 8\n")
    measured = {name: profiles.agreement(table, second.tables[name]) for name, table in first.tables.items()}
    expected = {"body": 30 / 50, "targets": 6 / 10, "heads": 1 / 2, "totals": 60 / 70}
    assert measured == {**expected, "zeros": 0, "checksums": 0, "attributes": 1}
