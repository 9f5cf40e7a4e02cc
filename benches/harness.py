"""Starts and measures the server that a benchmark's first argument names."""

import contextlib
import ctypes
import http.client
import json
import subprocess
import sys
import time
from collections.abc import Iterator

import psycopg

BINARY = sys.argv[1]


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def connect(url: str) -> psycopg.Connection:
    return psycopg.connect(url, autocommit=True, prepare_threshold=None)


@contextlib.contextmanager
def serve(*args: str) -> Iterator[tuple[subprocess.Popen[str], str, str]]:
    """Yields the server's process, SQL URL and HTTP address."""
    command = [BINARY, "serve", "--sql-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0", *args]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stderr if line.startswith("SQL:")).split()[-1]
            yield process, url, next(process.stderr).split("/")[2]
        finally:
            process.kill()


def cpu_seconds(process: subprocess.Popen[str]) -> float:
    """Its time on a core, with that of threads that have ended."""
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


def submit(address: str, lines: list[dict[str, object]]) -> None:
    connection = http.client.HTTPConnection(address)
    body = "\n".join(map(json.dumps, lines))
    connection.request("POST", "/v1/events", body, {"Content-Type": "application/x-ndjson"})
    assert json.load(connection.getresponse())["refused"] == 0
