"""Tests of the commands in scripts/. PROFGEN names the program; scripts/test sets it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from measuring import profiles, tools
from measuring.recordings import Recording

DEMO = tools.case("demo")
PROFGEN = os.environ.get("PROFGEN", tools.ROOT / "target" / "debug" / "profgen")


def fleet(*arguments, cwd=None):
    command = [sys.executable, tools.ROOT / "scripts" / "fleet", "--binary", DEMO.binary, "--workers=1", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=180, cwd=cwd)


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

    result = fleet(
        f"--profgen={wrapper}", "--workers=2", "--fan-in=2", "-o", tmp_path / "fleet.prof", broken, *recordings
    )
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "killed").exists()
    assert f"skipped {broken}" in result.stderr
    assert "Traceback" not in result.stderr
    assert "9 of 10 recordings" in result.stderr
    assert (tmp_path / "fleet.prof").read_bytes() == profile_of(recordings, tmp_path / "one.prof")


def test_fleet_keeps_the_old_profile_when_no_recording_is_usable(tmp_path: Path):
    output = tmp_path / "old.prof"
    output.write_text("old")
    result = fleet(f"--profgen={PROFGEN}", "-o", output, tmp_path / "missing.data")
    assert result.returncode == 1
    assert "error: none of the recordings" in result.stderr
    assert output.read_text() == "old"


@pytest.mark.parametrize("output", ["a.data", "link", "forgotten.data", "program", "list", "old.counts"])
def test_fleet_overwrites_no_input(output: str, tmp_path: Path):
    recording = DEMO.recording.read_bytes()
    files = {"a.data": recording, "forgotten.data": recording, "program": DEMO.binary.read_bytes()}
    files |= {"list": b"a.data\n", "old.counts": b"profgen counts 1\n"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "link").symlink_to("a.data")
    result = fleet(f"--profgen={PROFGEN}", "-o", output, "@list", cwd=tmp_path)
    assert result.returncode == 1
    assert f"error: {output} is" in result.stderr
    assert {name: (tmp_path / name).read_bytes() for name in files} == files


def test_fleet_retries_a_killed_profgen_and_fails_if_too_much_is_lost(tmp_path: Path):
    for name in ("once.data", "always.data"):
        (tmp_path / name).symlink_to(DEMO.recording)
    wrapper = tmp_path / "profgen"
    wrapper.write_text(
        "#!/bin/sh\n"
        f'case "$*" in *once.data*) mkdir "{tmp_path}/killed" && kill -KILL $$;; *always.data*) kill -KILL $$;; esac\n'
        f'exec "{PROFGEN}" "$@"\n'
    )
    wrapper.chmod(0o755)
    output = tmp_path / "old.prof"
    output.write_text("old")
    arguments = [f"--profgen={wrapper}", "-o", output, "once.data", "always.data"]
    for more, remedy in ([], "raise --max-crashed"), (["--max-crashed=50", "--min-used=51"], "lower --min-used"):
        result = fleet(*arguments, *more, cwd=tmp_path)
        assert (result.returncode, output.read_text()) == (1, "old")
        assert remedy in result.stderr
        assert "skipped always.data" in result.stderr
        assert "skipped once.data" not in result.stderr
    assert fleet(*arguments, "--max-crashed=50", cwd=tmp_path).returncode == 0
    assert output.read_bytes() == profile_of([DEMO.recording], tmp_path / "one.prof")


def test_fleet_passes_on_warnings_and_writes_each_output_once(tmp_path: Path):
    (tmp_path / "cut.data").write_bytes(DEMO.recording.read_bytes()[:60000])
    (tmp_path / "list").write_text("\ufeffcut.data\r\n\r\ncut.data\r\n")
    job = [PROFGEN, "--binary", DEMO.binary, f"--perf={tmp_path}/cut.data"]
    tools.run([*job, "--save-counts", tmp_path / "old.counts"])
    tools.run([*job, job[-1], job[-1], "--format=text", "-o", tmp_path / "one.prof", "--stats", tmp_path / "one.json"])
    options = ["--format=text", "--profile-density-threshold=1000", f"--counts={tmp_path}/old.counts"]
    outputs = ["-o", "-", "--report=page.html", "--stats=all.json"]
    result = fleet(f"--profgen={PROFGEN}", *options, *outputs, "@list", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stdout == (tmp_path / "one.prof").read_text()
    assert "cut.data is cut short" in result.stderr
    assert "the profile is thin" in result.stderr
    assert ".output" not in result.stderr
    page = (tmp_path / "page.html").read_text()
    assert "<html" in page
    assert "0.output" not in page
    one, whole = (json.loads((tmp_path / name).read_text()) for name in ("one.json", "all.json"))
    assert whole["binaries"][0]["samples"] == one["binaries"][0]["samples"]
    assert not (tmp_path / "-").exists()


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
