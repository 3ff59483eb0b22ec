"""Taking figures: time, space, memory and writes. Linux only."""

import multiprocessing
import os
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

# Samples by label: seconds, or megabytes where the label ends in "MB".
Figures = dict[str, list[float]]

READS = 5


def seconds(work: Callable[[], object]) -> float:
    """The time includes freeing the result."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def repeated(work: Callable[[], object], times: int = READS) -> list[float]:
    return [seconds(work) for _ in range(times)]


def pooled(*runs: Figures) -> Figures:
    labels = dict.fromkeys(label for run in runs for label in run)
    return {label: [sample for run in runs for sample in run.get(label, [])] for label in labels}


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def evict(folder: Path) -> None:
    """Take a folder's files out of the page cache. Nothing may have them mapped."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def own_counter(file: str, name: str) -> int:
    [value] = re.findall(rf"^{name}:\s*(\d+)", Path("/proc/self", file).read_text(), re.MULTILINE)
    return int(value)


def disk_reads() -> float:
    """The megabytes that this process has taken from a disk so far."""
    return own_counter("io", "read_bytes") / 1e6


class Usage:
    """What this process uses from now on, beyond what it has."""

    def __init__(self) -> None:
        # This resets the kernel's record of the peak.
        Path("/proc/self/clear_refs").write_text("5")
        self.resident = own_counter("status", "VmRSS")
        self.written = own_counter("io", "write_bytes")

    def figures(self) -> Figures:
        return {
            "peak memory, MB": [(own_counter("status", "VmHWM") - self.resident) * 1024 / 1e6],
            "written in all, MB": [(own_counter("io", "write_bytes") - self.written) / 1e6],
        }


def in_new_process(work: Callable[..., Figures], scratch: Path, *arguments: Any) -> Figures:
    """Call `work` with an empty folder and the arguments."""
    # Some peers don't sync, and what they left unwritten must not slow the next system.
    os.sync()
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=scratch.resolve()) as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        return process.submit(work, Path(folder), *arguments).result()
