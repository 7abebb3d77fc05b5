"""Rewrites recordings made by lbr-record into the other shapes that perf writes."""

import struct
import subprocess
from array import array
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

HEADER = struct.Struct("<8s9Q24x")
SAMPLE, HEADER_ATTR, FINISHED_ROUND, COMPRESSED = 9, 64, 68, 81
MMAP2, FEATURE_COMPRESSED, SAMPLE_CALLCHAIN = 10, 27, 32
ROUND = 512


def record(kind: int, body: bytes = b"") -> bytes:
    return struct.pack("<IHH", kind, 0, 8 + len(body)) + body


@dataclass(frozen=True)
class Recording:
    attr: bytes
    setup: list[bytes]
    samples: list[bytes]
    features: dict[int, bytes]

    @classmethod
    def load(cls, path: Path) -> Self:
        data = path.read_bytes()
        _, _, attr_size, attr_start, _, position, size, _, _, present = HEADER.unpack_from(data)
        end = position + size
        setup, samples = [], []
        while position < end:
            kind, _, length = struct.unpack_from("<IHH", data, position)
            if kind == SAMPLE:
                samples.append(data[position : position + length])
            elif kind != FINISHED_ROUND:
                setup.append(data[position : position + length])
            position += length
        features = {}
        for index, feature in enumerate(bit for bit in range(64) if present >> bit & 1):
            start, length = struct.unpack_from("<QQ", data, end + 16 * index)
            features[feature] = data[start : start + length]
        return cls(data[attr_start : attr_start + attr_size - 16], setup, samples, features)

    def part(self, start: int, count: int) -> Self:
        return replace(self, samples=self.samples[start : start + count])

    def spread_over(self, processes: int) -> Self:
        """Deals the samples out to processes that each have their own load addresses."""
        has_stacks = struct.unpack_from("<Q", self.attr, 24)[0] & SAMPLE_CALLCHAIN
        setup, samples = [], []
        for process in range(processes):
            for original in self.setup:
                words = array("Q", original)
                words[1] = words[-2] = (1000 + process) * (1 << 32 | 1)
                if words[0] & 0xFFFFFFFF == MMAP2:
                    words[2] += process << 24
                setup.append(words.tobytes())
        for index, original in enumerate(self.samples):
            process, words = index % processes, array("Q", original)
            words[2] = (1000 + process) * (1 << 32 | 1)
            branches = 7 + words[5] if has_stacks else 6
            frames = range(7, branches - 1)
            for address in (1, *frames, *range(branches, len(words), 3), *range(branches + 1, len(words), 3)):
                words[address] += process << 24
            samples.append(words.tobytes())
        return replace(self, setup=setup, samples=samples)

    def sample_rounds(self) -> bytes:
        starts = range(0, len(self.samples), ROUND)
        return b"".join(b"".join(self.samples[start : start + ROUND]) + record(FINISHED_ROUND) for start in starts)

    def pipe_header(self) -> bytes:
        """What precedes the samples in `perf record -o -`."""
        return struct.pack("<8sQ", b"PERFILE2", 16) + record(HEADER_ATTR, self.attr) + b"".join(self.setup)

    def file(self) -> bytes:
        return self._container(b"".join(self.setup) + self.sample_rounds(), self.features)

    def compressed_file(self) -> bytes:
        """As `perf record -z`: one zstd stream, cut into records."""
        plain = self.sample_rounds()
        stream = subprocess.run(["zstd", "-1", "-c"], input=plain, capture_output=True, check=True).stdout
        pieces = (record(COMPRESSED, stream[start : start + 16384]) for start in range(0, len(stream), 16384))
        version, zstd, level, buffer_size = 0, 1, 1, 16 << 20
        feature = struct.pack("<5I", version, zstd, level, len(plain) // len(stream), buffer_size)
        return self._container(b"".join([*self.setup, *pieces]), {**self.features, FEATURE_COMPRESSED: feature})

    def _container(self, data: bytes, features: dict[int, bytes]) -> bytes:
        attr = self.attr + bytes(16)
        start = HEADER.size + len(attr)
        present = sum(1 << feature for feature in features)
        sections = (HEADER.size, len(attr), start, len(data), 0, 0)
        parts = [HEADER.pack(b"PERFILE2", HEADER.size, len(attr), *sections, present), attr, data]
        position = start + len(data) + 16 * len(features)
        for content in features.values():
            parts.append(struct.pack("<QQ", position, len(content)))
            position += len(content)
        return b"".join([*parts, *features.values()])
