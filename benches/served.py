"""Measures a running hydralog beside DuckDB and PostgreSQL, and prints rows of a Markdown table.

Usage: served.py HYDRALOG POSTGRES_URL [queries] [idle] [ingest] [resync] [expiry] [engine] [page] [graph]
"""

import http.client
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import duckdb
from playwright.sync_api import sync_playwright

from harness import BINARY, connect, cpu_seconds, row, serve, submit

POSTGRES, *CHOSEN = sys.argv[2:]
EVENTS, EXPORTS = "mz_compute_lifecycle_events_per_worker", "mz_compute_exports_per_worker"
COLUMNS = (
    "export_id text, worker_id bigint, dataflow_id bigint, event text,"
    " occurred_at timestamptz, workers bigint, details text"
)
# One hydration in a thousand is slow, and no two of those take the same time.
STORM = """
SELECT 't' || n AS export_id, w AS worker_id, n AS dataflow_id, event,
       TIMESTAMPTZ '2026-03-01 09:00:00Z' + to_microseconds(n * 4900 + w * 13 + after
           + CASE WHEN after > 400 THEN n * 7919 % 5000 + (n % 1000 = 0)::int * (1000000 + 9 * n)
                  ELSE 0 END) AS occurred_at,
       8 AS workers, '{{"as_of": "' || (1772355600000 + n) || '"}}' AS details
FROM range({}) AS e (n), range(8) AS k (w),
     (VALUES ('installed', 0), ('started', 400), ('hydrated', 20000), ('dropped', 90000))
         AS s (event, after)
ORDER BY occurred_at"""
SPAN = """max(occurred_at) FILTER (WHERE event = 'hydrated')
- {}(occurred_at) FILTER (WHERE event = 'started') AS took"""
DURATION = f"""SELECT export_id, {SPAN.format('min')} FROM {EVENTS}
GROUP BY export_id ORDER BY took DESC LIMIT 10"""
PER_WORKER = (
    f"SELECT export_id, worker_id, {SPAN.format('max')} FROM {EVENTS}"
    " GROUP BY export_id, worker_id ORDER BY took DESC, worker_id LIMIT 10"
)
FROM_EPISODES = (
    "SELECT export_id, hydration_time FROM hydralog.episodes ORDER BY hydration_time DESC LIMIT 10"
)
AT_MOST_ONCE = (
    f"SELECT export_id, worker_id, event FROM {EVENTS} GROUP BY 1, 2, 3 HAVING count(*) > 1"
)
ORPHANS = f"""SELECT l.export_id, l.worker_id FROM {EVENTS} AS l
LEFT JOIN {EXPORTS} AS x ON x.export_id = l.export_id AND x.worker_id = l.worker_id
GROUP BY l.export_id, l.worker_id HAVING (count(x.export_id) = 0) <> bool_or(l.event = 'dropped')"""
LOOKUP = f"SELECT * FROM {EVENTS} WHERE export_id = 't77' ORDER BY worker_id, event"


def race(contestants, rounds):
    """Median milliseconds of each (connection, query), taken in turns. All must agree."""
    times = [[] for _ in contestants]
    for _ in range(rounds + 1):
        answers = []
        for own, (connection, query) in zip(times, contestants):
            start = time.perf_counter()
            answers.append(connection.execute(query).fetchall())
            own.append((time.perf_counter() - start) * 1000)
        assert all(answer == answers[0] for answer in answers), answers
    return [statistics.median(own[1:]) for own in times]


def queries(folder):
    duck, postgres = duckdb.connect(), connect(POSTGRES)
    duck.execute(
        f"CREATE TABLE {EVENTS} AS {STORM.format(60_000)}; COPY {EVENTS} TO '{folder}/storm.csv'"
    )
    duck.execute(f"COPY ({STORM.format(600)}) TO '{folder}/small.csv'")
    duck.execute(f"CREATE TABLE {EXPORTS} (export_id text, worker_id bigint)")
    postgres.execute(
        f"CREATE TABLE {EVENTS} ({COLUMNS});"
        f"CREATE TABLE {EXPORTS} (export_id text, worker_id bigint)"
    )
    with postgres.cursor().copy(f"COPY {EVENTS} FROM STDIN CSV HEADER") as copy, open(
        f"{folder}/storm.csv"
    ) as file:
        copy.write(file.read())
    postgres.execute("VACUUM ANALYZE")
    postgres.execute("CHECKPOINT")
    with serve("--events", f"{folder}/storm.csv") as (_, url, _), serve(
        "--events", f"{folder}/small.csv"
    ) as (_, small, _):
        ours = connect(url)
        assert ours.execute(f"SELECT count(*) FROM {EVENTS}").fetchone() == (1_920_000,)
        for name, target, query, theirs, rivals in [
            (
                "the duration query, ten slowest",
                "8 times DuckDB, 15 times PostgreSQL",
                DURATION,
                DURATION,
                2,
            ),
            ("its per-worker form", "", PER_WORKER, PER_WORKER, 1),
            (
                "the same answer from `hydralog.episodes`",
                "10 times DuckDB",
                FROM_EPISODES,
                DURATION,
                1,
            ),
            ("the at-most-once check", "2 times DuckDB", AT_MOST_ONCE, AT_MOST_ONCE, 1),
            ("the orphan check", "2 times DuckDB", ORPHANS, ORPHANS, 1),
        ]:
            own, *others = race(
                [(ours, query), (duck, theirs), (postgres, theirs)][: rivals + 1], 11
            )
            ratios = [
                f"{other / own:.1f} times {who} ({other:.0f} ms)"
                for who, other in zip(["DuckDB", "PostgreSQL"], others)
            ]
            row(name, target, f"{own:.1f} ms: " + ", ".join(ratios))
        large, little = race([(ours, LOOKUP), (connect(small), LOOKUP)], 101)
        row(
            "`WHERE export_id = '…'`",
            "within 2 times",
            f"{large:.2f} ms at 1.92 million rows, {little:.2f} ms at 19,200",
        )
    postgres.execute(f"DROP TABLE {EVENTS}, {EXPORTS}")


def resident(process):
    return (
        next(
            int(line.split()[1])
            for line in open(f"/proc/{process.pid}/status")
            if line.startswith("RssAnon")
        )
        / 1000
    )


def idle(_):
    with serve() as (process, url, _):
        connect(url).execute(
            "CREATE CLUSTER c SIZE 'scale=8,workers=8'; SET cluster = c; CREATE TABLE t (a int);"
            "CREATE DEFAULT INDEX ON t; SELECT * FROM t"
        )
        time.sleep(1)
        before = cpu_seconds(process)
        time.sleep(10)
        row(
            "idle, 64 workers",
            "under 0.5% of a core",
            f"{(cpu_seconds(process) - before) * 10:.2f}%",
        )


def ingest(folder):
    """Four senders, each its own replica, send batches of 1,000 events of user episodes."""
    stages = [("installed", "00.0"), ("started", "00.1"), ("hydrated", "00.2"), ("dropped", "00.3")]
    cells = [
        (
            f"u@-{e}",
            w,
            "@",
            stage,
            f"2026-03-01T09:00:{at}Z",
            10,
            '{"as_of":"1"}' if stage == "installed" else None,
        )
        for e in range(25)
        for stage, at in stages
        for w in range(10)
    ]
    names = [column.split()[0] for column in COLUMNS.split(",")]
    lines = "".join(
        json.dumps(dict(zip(names, c), replica="#"), separators=(",", ":")) + "\n" for c in cells
    ).encode()
    table = "".join(
        "\t".join("\\N" if cell is None else str(cell) for cell in c) + "\n" for c in cells
    ).encode()

    def rate(send, batches):
        start = time.perf_counter()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda sender: send(sender, batches), range(4)))
        return 4000 * len(batches) / (time.perf_counter() - start)

    def post(sender, batches):
        connection, own = http.client.HTTPConnection(address), lines.replace(b"#", b"r%d" % sender)
        for batch in batches:
            connection.request(
                "POST",
                "/v1/events",
                own.replace(b"@", b"%d" % batch),
                {"Content-Type": "application/x-ndjson"},
            )
            assert json.load(connection.getresponse())["accepted"] == 1000

    def copy_in(_, batches):
        cursor = connect(POSTGRES).cursor()
        for batch in batches:
            with cursor.copy("COPY ingested FROM STDIN") as copy:
                copy.write(table.replace(b"@", b"%d" % batch))

    connect(POSTGRES).execute(f"CREATE TABLE ingested ({COLUMNS})")
    with serve("--data-dir", f"{folder}/data") as (_, _, address):
        rounds = [
            (rate(post, batches), rate(copy_in, batches))
            for batches in (range(n, n + 500) for n in range(0, 2500, 500))
        ]
    ours, theirs = (statistics.median(side) for side in zip(*rounds))
    row(
        "durable ingest, 4 senders, batches of 1,000",
        "twice `COPY`",
        f"{ours:,.0f} events a second: {ours / theirs:.1f} times PostgreSQL's `COPY`",
    )
    connect(POSTGRES).execute("DROP TABLE ingested")
    start = time.perf_counter()
    with serve("--data-dir", f"{folder}/data") as (_, url, _):
        took = time.perf_counter() - start
        assert connect(url).execute("SELECT count(*) FROM history_events").fetchone() == (
            10_000_000,
        )
    size = sum(
        os.path.getsize(f"{at}/{name}")
        for at, _, files in os.walk(f"{folder}/data")
        for name in files
        if name.endswith(".parquet")
    )
    row(
        "start-up after `kill -9`, 10 million rows of history",
        "under 2 s",
        f"{took:.2f} s ({size / 1e6:.1f} MB of Parquet)",
    )


def export(number: int, stages: list[str], **fields: object) -> list[dict[str, object]]:
    """The events of an export on one worker."""
    own = {"export_id": f"u{number}", "dataflow_id": number, "worker_id": 0, "workers": 1, **fields}
    return [dict(own, event=stage, occurred_at="2026-03-01T09:00:00Z") for stage in stages]


def resync(_: str) -> None:
    def cost(replicas: int) -> float:
        """The server's CPU time for each replica to send its 200 live exports again, five times."""
        states = [
            [
                {"event": "sync_begin", "replica": name, "worker_ids": [0]},
                *(e for n in range(200) for e in export(n, ["installed"], replica=name)),
                {"event": "sync_end", "replica": name},
            ]
            for name in map("r{}".format, range(replicas))
        ]
        with serve() as (process, _, address):
            for index, state in enumerate(states * 6):
                if index == replicas:
                    before = cpu_seconds(process)
                submit(address, state)
            return cpu_seconds(process) - before

    ratio = cost(1020) / cost(102)
    row("all replicas resyncing, 1,020 against 102", "about 10 times the time", f"{ratio:.1f} times")


def expiry(_: str) -> None:
    settings = ["compute_lifecycle_retraction_delay=20s", "compute_lifecycle_memory_budget=128MB"]
    with serve(*(f"--set={setting}" for setting in settings)) as (process, _, address):
        start = resident(process)
        for first in range(0, 200_000, 1000):
            numbers = range(first, first + 1000)
            submit(address, [e for n in numbers for e in export(n, ["installed", "dropped"])])
        peak = resident(process)
        time.sleep(40)
        row(
            "the server's memory once 200,000 episodes have expired",
            "given back",
            f"{resident(process):.0f} MB, from {peak:.0f}; {start:.0f} at the start",
        )


def engine(_):
    with serve() as (process, url, _):
        admin = connect(url)
        admin.execute(
            "CREATE CLUSTER c SIZE 'scale=1,workers=8'; CREATE TABLE t (a int, b int);"
            "INSERT INTO t SELECT n, n % 7 FROM generate_series(1, 100) AS n"
        )
        start, memory, total = time.perf_counter() + 0.2, [], 36_000
        sql = "SELECT b, count(*) FROM t WHERE a > 10 GROUP BY b"

        def client(number):
            connection, latencies = connect(url + "?options=-ccluster%3Dc"), []
            for query in range(number, total, 8):
                time.sleep(max(0, start + query / 200 - time.perf_counter()))
                assert len(connection.execute(sql).fetchall()) == 7
                latencies.append((time.perf_counter() - start - query / 200) * 1000)
                if query in (2000, 12_000, 24_000, total - 1):
                    memory.append(
                        resident(process)
                        - admin.execute("SELECT sum(bytes) FROM retention").fetchone()[0] / 1e6
                    )
            return latencies

        with ThreadPoolExecutor(8) as pool:
            latencies = sorted(sum(pool.map(client, range(8)), []))
        row(
            "the engine on 8 workers, for three minutes",
            "200 queries a second, flat memory",
            f"{total / (time.perf_counter() - start):.0f} a second,"
            f" median {latencies[total // 2]:.1f} ms, 99th percentile"
            f" {latencies[total * 99 // 100]:.0f} ms;"
            f" {', '.join(f'{mb:.0f}' for mb in memory)} MB beside the ledger"
            " at 10, 60, 120 and 180 s",
        )


def page(folder: str) -> None:
    def median_ms(work: Callable[[], object]) -> float:
        return 1000 * statistics.median(timeit.repeat(work, number=1, repeat=11))

    with serve() as (process, url, address), sync_playwright() as playwright:
        for first in range(0, 100_000, 1000):
            lines = [
                dict(event, worker_id=worker, workers=4)
                for n in range(first, first + 1000)
                for event in export(n, ["installed", "started", "hydrated"], replica="abc"[n % 3])
                for worker in range(4)
            ]
            submit(address, lines)
        costs = [
            median_ms(lambda: urllib.request.urlopen(f"http://{address}/{path}").read())
            for path in [
                "timeline.json?limit=100",
                "timeline.json?limit=100&offset=99900",
                "episode.json?replica=a&run=0&export_id=u0&dataflow_id=0",
            ]
        ]
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.goto(f"http://{address}/")
        tab.wait_for_selector("#rows .row")
        draw = median_ms(lambda: tab.evaluate("zoom(0.9), document.body.offsetHeight"))
        before = cpu_seconds(process)
        tab.wait_for_timeout(60_000)
        share = (cpu_seconds(process) - before) / 60
        save = [BINARY, "timeline", "--url", url, "-o", f"{folder}/page.html"]
        saving = timeit.timeit(lambda: subprocess.run(save, check=True, capture_output=True), number=1)
        row(
            "the timeline at 100,000 live episodes on 4 workers",
            "responsive, and cheap to refresh",
            "the first page {:.0f} ms, the last {:.0f} ms, an explanation {:.0f} ms;".format(*costs)
            + f" a redraw {draw:.0f} ms; an open tab {share:.1%} of a core; a file {saving:.1f} s",
        )


def graph(_: str) -> None:
    def channel(number: int, writer: int, reader: int) -> dict[str, object]:
        ends = {"from_address": f"[0, {writer}]", "to_address": f"[0, {reader}]"}
        return dict(ends, number=number, from_operator="Join", to_operator="Join")

    # A chain, and every eighth operator also reads the first.
    edges = [(n, n + 1) for n in range(1, 2000)] + [(1, n) for n in range(8, 2000, 8)]
    facts = {
        "channels": [channel(number, *ends) for number, ends in enumerate(edges)],
        "sites": [{"address": f"[0, {n}]", "stack": f"src/plan.rs:{n}"} for n in range(1, 2001)],
    }
    [observed] = export(0, ["observation"])
    with serve() as (_process, _url, address), sync_playwright() as playwright:
        submit(address, export(0, ["installed", "started", "hydrated"]))
        for name, items in facts.items():
            submit(address, [observed | {name: items[n : n + 250]} for n in range(0, len(items), 250)])
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def load() -> None:
            tab.goto("about:blank")
            tab.goto(f'http://{address}/#open=["default","0","u0","0"]&operator=[0, 1000]')
            tab.wait_for_selector("#graph[aria-busy=false] [aria-current=true]")

        opening = statistics.median(timeit.repeat(load, number=1, repeat=11))
        # The longest gap between frames, while every edge's count changes each second.
        tab.evaluate("""() => {
            let last = performance.now();
            window.longest = 0;
            requestAnimationFrame(function frame(now) {
                [longest, last] = [Math.max(longest, now - last), now];
                requestAnimationFrame(frame);
            });
        }""")
        for second in range(1, 31):
            submit(address, [dict(observed, channel_records=[1000 * second] * len(edges))])
            tab.wait_for_timeout(1000)
        row("a graph of 2,000 operators, until it is drawn", "", f"{opening:.2f} s")
        row("its longest frame, while it changes", "", f"{tab.evaluate('longest'):.0f} ms")


with tempfile.TemporaryDirectory() as scratch:
    for part in [queries, idle, ingest, resync, expiry, engine, page, graph]:
        if part.__name__ in CHOSEN or not CHOSEN:
            part(scratch)
