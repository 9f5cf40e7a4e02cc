"""A browser and a server for the scripts beside this one.

Each takes: BINARY SQL_URL HTTP_ADDRESS SERVER_PID FOLDER. The folder is for its files.
"""

import atexit
import json
import os
import pathlib
import re
import shutil
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from datetime import datetime, timezone

from playwright.sync_api import expect, sync_playwright

binary, sql_url, address, pid, folder = sys.argv[1:]
home, folder, server_pid = f"http://{address}/", pathlib.Path(folder), int(pid)
token = os.environ.get("HYDRALOG_HTTP_TOKEN", "")
# Events count their seconds from an hour ago.
ZERO = int(time.time()) - 3600

expect.set_options(timeout=60_000)
playwright = sync_playwright().start()
atexit.register(playwright.stop)
browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
page = browser.new_page(viewport={"width": 1280, "height": 720})
rows, detail, notice, status = map(page.locator, ["#rows .row", "#detail", "#notice", "#status"])
errors, requests = [], []
page.on("pageerror", lambda error: errors.append(error))
page.on("request", lambda request: requests.append(request.url))


def at(seconds):
    return datetime.fromtimestamp(ZERO + seconds, timezone.utc).isoformat()


def episode(export_id, dataflow_id, times, on=(0,), **fields):
    """Its events on the workers `on`, with the seconds of each stage in `times`."""
    key = dict(export_id=export_id, dataflow_id=dataflow_id, workers=len(on), run=1) | fields
    stages = ["installed", "started", "hydrated", "write_blocked", "write_unblocked", "written", "dropped"]
    return [
        dict(key, worker_id=worker, event=stage, occurred_at=at(seconds))
        for stage, seconds in zip(stages, times)
        for worker in on
        if seconds is not None
    ]


def observation(export_id, dataflow_id, worker_id, seconds, run=1, **facts):
    key = dict(export_id=export_id, dataflow_id=dataflow_id, worker_id=worker_id, run=run)
    return [dict(key, event="observation", occurred_at=at(seconds), **facts)]


def post(events):
    headers = {"Content-Type": "application/x-ndjson", "Authorization": f"Bearer {token}".encode()}
    body = "\n".join(map(json.dumps, events)).encode()
    reply = json.load(urllib.request.urlopen(urllib.request.Request(f"{home}v1/events", body, headers)))
    assert reply["refused"] == 0, reply


def hydralog(command, *args):
    done = subprocess.run([binary, command, "--url", sql_url, *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def save(*args):
    """The address of the page as a file."""
    hydralog("timeline", "-o", str(folder / "saved.html"), *args)
    return (folder / "saved.html").as_uri()


def row(export_id, run=1):
    return page.locator(f"""#rows .row[data-key*='"{run}","{export_id}"']""")


def listed():
    """The replica and the id of each row."""
    keys = map(json.loads, rows.evaluate_all("rows => rows.map(row => row.dataset.key)"))
    return [(key[0], key[2]) for key in keys]


def refreshes(count):
    """Waits until the live page has been drawn anew so many times."""
    for _ in range(count):
        expect(page.locator("#as-of")).not_to_have_text(page.locator("#as-of").inner_text())


def wired(*ends):
    """The facts for channels, each given as (from, to, records). An end is (address, name) or (address, name, port)."""
    fields = lambda side, end: dict(zip([f"{side}_address", f"{side}_operator", f"{side}_port"], end))
    channels = [dict(number=n, **fields("from", a), **fields("to", b)) for n, (a, b, _) in enumerate(ends)]
    return dict(channels=channels, channel_records=[records for _, _, records in ends])


def named(end, **figures):
    return dict(address=end[0], operator=end[1], **figures)


def part(address):
    return page.locator(f'[data-part="at {address}"]')


def laid_out():
    expect(page.locator("#graph")).to_have_attribute("aria-busy", "false")


def visit(address):
    """Loads it afresh, also if only its fragment differs."""
    page.goto("about:blank")
    page.goto(address)


def chosen_in_address(name):
    return dict(urllib.parse.parse_qsl(page.url.partition("#")[2])).get(name)


def is_within(inner, outer):
    a, b = inner.bounding_box(), outer.bounding_box()
    return all(b[at] - 1 <= a[at] and a[at] + a[size] <= b[at] + b[size] + 1 for at, size in [("x", "width"), ("y", "height")])


def positions():
    """Where each drawn part is on the screen."""
    script = "all => all.map(it => [it.dataset.part, it.getBoundingClientRect().toJSON()])"
    return dict(page.locator("[data-part]").evaluate_all(script))
