"""Measures a collector that has been left alone, and prints rows of a Markdown table.

Usage: unattended.py HYDRALOG [month] [blockers] [writes]
"""

import datetime
import itertools
import random
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable

from harness import BINARY, connect, cpu_seconds, row, serve, submit

Line = dict[str, object]
REPLICAS, EXPORTS, WORKERS = 20, 200, 2


def ago(seconds: float) -> str:
    return (datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=seconds)).isoformat()


def diagnosis(number: int, dice: random.Random) -> Line:
    """What a worker says of an export that has hydrated and rests. Ten exports make a chain."""
    names = [
        {"operator": f"Join{n}", "address": f"[{number}, {n}]", "location": f"src/plan.rs:{n}"}
        for n in range(12)
    ]
    costs = [dict(name, busy_micros=dice.randrange(10**6), records_in=10**5) for name in names]
    return {
        "operators": costs,
        "depends_on": [{"export_id": f"u{number - 1}"}] if number % 10 else [],
        "blockers": [{"cause": "input", "operator": "Input", "address": f"[{number}, 1]"}],
        "frontier": {"time": "17", "is_caught_up": True},
        "activity": {"period_micros": 10**7, "by_operator": costs[:4]},
    }


def run(replica: int, number: int, age: float) -> list[Line]:
    """One start of a replica, `age` seconds ago."""
    dice, lines = random.Random(replica * 1000 + number), []
    for export in range(EXPORTS):
        took = 2 * (export % 10) + dice.random()
        for worker in range(WORKERS):
            own: Line = {"replica": f"r{replica}", "run": number, "export_id": f"u{export}"}
            own.update(dataflow_id=export, worker_id=worker, workers=WORKERS)
            for event, after in [("installed", 0.0), ("started", 0.001), ("hydrated", 1 + took)]:
                lines.append(dict(own, event=event, occurred_at=ago(age - after)))
            lines.append(
                dict(own, event="observation", occurred_at=ago(age - 30), **diagnosis(export, dice))
            )
    return lines


def fill(folder: str, days: int) -> None:
    """Every replica has been restarted each day, and its last run is live."""
    with serve("--data-dir", folder, "--set=compute_lifecycle_retraction_delay=0") as served:
        process, _, address = served
        for day in range(days):
            for replica in range(REPLICAS):
                submit(address, run(replica, day + 1, (days - 1 - day) * 86_400 + 60))
        time.sleep(3)
        process.terminate()
        process.wait()


def cost(process: subprocess.Popen[str], work: Callable[[], object]) -> float:
    """The server's median milliseconds of CPU, after once to warm it."""
    times = []
    for _ in range(12):
        before = cpu_seconds(process)
        work()
        times.append(1000 * (cpu_seconds(process) - before))
    return statistics.median(times[1:])


def command(*args: str) -> Callable[[], object]:
    return lambda: subprocess.run([BINARY, *args], check=True, capture_output=True)


def costs(folder: str) -> dict[str, float]:
    with serve("--data-dir", folder) as (process, url, address):
        one, sql = ["--url", url, "--replica", "r7"], connect(url)
        operators = "SELECT * FROM operators WHERE replica = 'r7' AND run = 2"
        turns = itertools.count()

        def page(offset: int) -> object:
            asked = f"http://{address}/timeline.json?limit=100&offset={offset}"
            return urllib.request.urlopen(asked).read()

        questions: dict[str, Callable[[], object]] = {
            "`why`": command("why", "--url", url),
            "`why` of one export": command("why", *one, "u19"),
            "the page's first rows": lambda: page(0),
            "another page each time": lambda: page(100 * next(turns)),
            "`regressions` of one replica": command("report", *one, "regressions"),
            "`critical_path` of one replica": command("report", *one, "critical_path"),
            "`critical_path` of another replica each time": lambda: command(
                "report", "--url", url, "--replica", f"r{next(turns) % REPLICAS}", "critical_path"
            )(),
            "run": lambda: sql.execute(operators).fetchall(),
            "export": lambda: sql.execute(f"{operators} AND export_id = 'u19'").fetchall(),
        }
        return {name: cost(process, work) for name, work in questions.items()}


def compare(short: dict[str, float], long: dict[str, float]) -> None:
    run_ms, export_ms = long.pop("run"), long.pop("export")
    for name, ms in long.items():
        measured = f"{ms:.0f} ms of CPU: {ms / short[name]:.1f} times ({short[name]:.0f} ms)"
        row(f"{name}, on a month", "at most twice its cost on three days", measured)
    row(
        "`operators` of one run, on a month",
        "reads that run alone",
        f"{run_ms:.0f} ms; {short['run']:.0f} ms on three days; {export_ms:.0f} ms for one export",
    )


def month(folder: str) -> None:
    for days in [3, 30]:
        fill(f"{folder}/{days}", days)
    compare(costs(f"{folder}/3"), costs(f"{folder}/30"))


def blockers(_: str) -> None:
    def why(workers: int, is_shared: bool) -> float:
        lines: list[Line] = []
        for worker in range(workers):
            own: Line = {"export_id": "u1", "dataflow_id": 1, "worker_id": worker}
            own.update(workers=workers, occurred_at=ago(60))
            held = {"cause": "capability", "operator": "Map", "is_shared": is_shared}
            each = [dict(held, address=f"[1, {n}]", time=str(worker)) for n in range(15)]
            each.append(dict(held, address=f"[2, {worker}]"))
            lines += [dict(own, event="installed"), dict(own, event="started")]
            lines.append(dict(own, event="observation", blockers=each))
        with serve() as (process, url, address):
            submit(address, lines)
            return cost(process, command("why", "--url", url))

    measured = []
    for is_shared in [False, True]:
        few, many = why(64, is_shared), why(640, is_shared)
        measured.append(f"{many / few:.1f} times ({many:.0f} ms)")
    row(
        "`why` with 16 blockers on each of 640 workers, against 64",
        "at most 12 times",
        "{}; if they are shared, {}".format(*measured),
    )


def writes(folder: str, seconds: int = 660) -> None:
    """It lasts long enough to take in the housekeeping, which comes every ten minutes."""

    def written() -> int:
        with open(f"/proc/{process.pid}/io") as counts:
            return next(int(line.split()[1]) for line in counts if line.startswith("write_bytes"))

    with serve("--data-dir", f"{folder}/idle") as (process, _, address):
        submit(address, run(0, 1, 60))
        for second in range(-15, seconds):
            if second == 0:
                before = written()
            beat: Line = {"event": "heartbeat", "replica": "r0", "run": 1, "occurred_at": ago(0)}
            submit(address, [beat])
            time.sleep(1)
        a_day = (written() - before) * 86_400 / seconds / 1e6
    row("disk writes for an idle replica of 200 exports", "under 50 MB a day", f"{a_day:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in [month, blockers, writes]:
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(scratch)
