"""An opened episode says why, live, in a saved file and in a trace."""

from harness import *

BOTH = (0, 1)


def costs(run, seconds, *micros):
    operators = lambda busy: [
        dict(operator="Join", operator_id=1, address="[1, 4]", busy_micros=busy),
        dict(operator="Map", operator_id=2, address="[1, 2]", busy_micros=1000),
    ]
    return [
        line
        for worker, busy in enumerate(micros)
        for line in observation("orders", 1, worker, seconds, run, operators=operators(busy))
    ]


def orders(run, start, took, *micros):
    events = episode("orders", 1, [start, start, start + took], BOTH, run=run)
    return events[:4] + costs(run, start + took, *micros) + events[4:]


post(orders(1, 0, 9, 4_000_000, 4_000_000))
# It hydrates for 17 minutes after its last event, and is lost.
post(episode("backfill", 2, [10, 14], BOTH))
post([dict(event="heartbeat", run=1, occurred_at=at(14 + 17 * 60))])
post(orders(2, 1200, 30, 6_000_000, 24_000_000))
post(episode("quick", 2, [1200, 1200, 1201], BOTH, run=2))
# One worker says nothing of each of these.
post(episode("half", 0, [1199, 1199, 1200], (1,), run=2, workers=2))
post(episode("totals", 3, [1200, 1200], (0,), run=2, workers=2))
held = [dict(cause="capability", operator="Enrich", address="[3, 7]", time="0", since=at(1230))]
post(observation("totals", 3, 0, 1231, 2, blockers=held, depends_on=[dict(export_id="orders")]))

for address in [home, save()]:
    page.goto(address)
    row("half", 2).click()
    expect(page.locator("#why")).to_contain_text("Nothing has been heard of it from worker 0:")
    expect(row("backfill").locator(".took")).to_have_text("at least 17m")
    # The view spans the hour to now, and a little.
    width = lambda part: row("backfill").locator(part).bounding_box()["width"]
    assert 0.22 < width(".hydrating") / width(".track") < 0.29

    row("totals", 2).click()
    expect(page.locator("#why")).to_contain_text("by the operator Enrich [3, 7] on worker 0")
    expect(page.locator("#workers tr")).to_have_text(
        ["workerinstalledstarted", "1silent: it has said nothing of this episode", "000"]
    )
    page.locator("#reads").get_by_role("link", name="orders").click()
    expect(detail.locator("h2")).to_have_text("orders #1")
    explanation, _about_its_run = hydralog("why", "orders").split("\n  This is run ")
    expect(page.locator("#why p")).to_have_text(explanation.splitlines())
    expect(page.locator("#workers")).not_to_contain_text("silent")
    parts = page.locator("#operators .gauge").first.locator("[title]")
    assert [part.get_attribute("title") for part in parts.all()] == ["worker 0: 6s", "worker 1: 24s"]
    assert round(parts.last.bounding_box()["width"] / parts.first.bounding_box()["width"]) == 4
    expect(page.locator("#earlier .gauge > :last-child")).to_have_text(["9s"])
    page.click("#earlier a")
    expect(page.locator("#why")).to_contain_text("hydrated in 9s, and then it was last heard of")
    page.go_back()
    expect(page.locator("#why")).to_contain_text("it hydrated in 30s; it usually takes 9s")

    page.check("#path")
    for export_id, step in [("orders", "1"), ("totals", "2")]:
        expect(row(export_id, 2).locator(".step")).to_have_text(step)
    expect(row("quick", 2)).to_have_class("row aside")
    page.select_option("#health", "critical")
    expect(row("quick", 2)).to_have_count(0)
    expect(row("totals", 2)).to_have_class("row critical")

hydralog("timeline", "-o", str(folder / "trace.json"))
trace = json.loads((folder / "trace.json").read_text())["traceEvents"]
work = {
    (event["pid"], event["args"]["export_id"]): event for event in trace if event["name"] == "hydrating"
}
totals, orders = work[2, "totals"], work[2, "orders"]
assert "Enrich [3, 7]" in totals["args"]["why"] and totals["args"]["depends_on"] == ["orders"]
assert (totals["args"]["critical_step"], totals["args"]["silent_workers"]) == (2, [1])
assert orders["args"]["operators"][0]["workers"] == [[0, 6_000_000], [1, 24_000_000]]
assert [earlier["took_micros"] for earlier in orders["args"]["earlier"]] == [9_000_000]
arrow = [(event["ph"], event["tid"], event["ts"]) for event in trace if event["name"] == "dependency"]
assert arrow == [("s", orders["tid"], orders["ts"]), ("f", totals["tid"], totals["ts"])]
assert not errors, errors
