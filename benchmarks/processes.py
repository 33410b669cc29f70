"""Starts servers and commands, and measures the memory and CPU time of their process trees."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO

import psutil

from benchmarks.client import HOST, create_get_request, send_requests

CUTLINE_COMMAND = [sys.executable, "-m", "cutline"]
_START_TIMEOUT_S = 900  # a peer compiles its model, or downloads its weights
_POLL_INTERVAL_S = 0.02
_MEMORY_INTERVAL_S = 0.25


def _sum_over_tree(root: psutil.Process, read_value: Callable[[psutil.Process], float]) -> float:
    total = 0.0
    with suppress(psutil.NoSuchProcess):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += read_value(process)
    return total


def get_resident_mb(root: psutil.Process) -> float:
    """The resident memory of `root` and its descendants. Shared pages count once for each."""
    return _sum_over_tree(root, lambda process: process.memory_info().rss) / 2**20


@dataclass(frozen=True)
class Server:
    port: int
    process: psutil.Process
    start_seconds: float

    def get_resident_mb(self) -> float:
        return get_resident_mb(self.process)

    def get_cpu_seconds(self) -> float:
        return _sum_over_tree(self.process, lambda process: sum(process.cpu_times()[:4]))


def _read_log(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read().decode(errors="replace")[-4000:]


def _is_healthy(port: int, health_path: str) -> bool:
    with suppress(OSError, EOFError, SystemExit):
        return bool(send_requests(port, create_get_request(health_path)))
    return False


@contextmanager
def start_server(
    command: Sequence[object], health_path: str, environment: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """Runs `command --port=N` on a free loopback port until `health_path` answers with 200."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    with TemporaryFile("a+b") as log:
        start_time = time.perf_counter()
        process = psutil.Popen(
            [*map(str, command), f"--port={port}"],
            stdout=log,
            stderr=log,
            env={**os.environ, **(environment or {})},
        )
        try:
            while not _is_healthy(port, health_path):
                has_timed_out = time.perf_counter() - start_time > _START_TIMEOUT_S
                if process.poll() is not None or has_timed_out:
                    raise SystemExit(f"{command} did not start:\n{_read_log(log)}")
                time.sleep(_POLL_INTERVAL_S)
            yield Server(port, process, time.perf_counter() - start_time)
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in [process, *process.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
            process.wait()


@contextmanager
def start_cutline(*flags: object) -> Iterator[Server]:
    with start_server([*CUTLINE_COMMAND, "serve", f"--host={HOST}", *flags], "/health/ready") as s:
        yield s


@dataclass(frozen=True)
class CommandResult:
    seconds: float
    resident_mb_samples: list[float]

    @property
    def peak_mb(self) -> float:
        return max(self.resident_mb_samples)


def run_cutline(*arguments: object, expected_status: int = 0) -> CommandResult:
    """Runs the command to completion, and discards its output."""
    with TemporaryFile("a+b") as log:
        start_time, samples = time.perf_counter(), list[float]()
        command = [*CUTLINE_COMMAND, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        root = psutil.Process(process.pid)
        while process.poll() is None or not samples:
            if time.perf_counter() - start_time >= len(samples) * _MEMORY_INTERVAL_S:
                samples.append(get_resident_mb(root))
            time.sleep(_POLL_INTERVAL_S / 4)
        if process.returncode != expected_status:
            raise SystemExit(f"{command[2:6]} exited with {process.returncode}:\n{_read_log(log)}")
        return CommandResult(time.perf_counter() - start_time, samples)
