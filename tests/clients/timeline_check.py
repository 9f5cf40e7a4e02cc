"""Drives the timeline in Chromium.

Usage: timeline_check.py PAGE HTTP_ADDRESS TOKEN [SCREENSHOT_DIR]
"""

import json
import pathlib
import shutil
import sys
import urllib.request

from playwright.sync_api import expect, sync_playwright

path, address, token, *shots = sys.argv[1:]
MARKUP = "<img src=x onerror=document.title='run'>"

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1280, "height": 480})
    problems, requests = [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: requests.append(request.url))
    rows = page.locator("#rows .row")

    page.goto(pathlib.Path(path).resolve().as_uri())
    expect(rows).to_have_count(7)
    expect(page.locator(".mark[title=superseded]")).to_have_count(2)
    rows.nth(1).click()
    expect(page.locator("#detail")).to_contain_text("dropped, superseded")
    expect(page.locator("#detail tr")).to_have_count(3)
    for folder in shots:
        for scheme in ["light", "dark"]:
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=f"{folder}/timeline-{scheme}.png")
    page.select_option("#population", "transient")
    expect(rows).to_have_count(2)
    page.select_option("#population", "")
    page.fill("#text", "U2")
    expect(rows).to_have_count(2)
    ticks = page.locator("#axis").inner_text()
    page.click("#zoom-in")
    assert page.locator("#axis").inner_text() != ticks
    assert len(requests) == 1, requests

    page.goto(f"http://{address}/")
    page.fill("#token", token)
    page.click("#login button")
    expect(page.locator("#status")).to_have_text("0 episodes")
    event = dict(
        export_id=MARKUP,
        replica=MARKUP,
        dataflow_id=1,
        worker_id=0,
        event="installed",
        occurred_at="2026-03-01T09:00:00Z",
        details={"note": MARKUP},
    )
    headers = {"Content-Type": "application/x-ndjson", "Authorization": f"Bearer {token}"}
    urllib.request.urlopen(
        urllib.request.Request(f"http://{address}/v1/events", json.dumps(event).encode(), headers)
    )
    expect(rows).to_contain_text([MARKUP], timeout=30_000)
    rows.first.click()
    expect(page.locator("#detail")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0 and not problems, problems
