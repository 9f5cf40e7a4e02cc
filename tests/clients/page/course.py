"""A killed run shows its climb against its limit, live, in a saved file and in a trace."""

from harness import *

MB, HOARD = 10**6, ("[1, 2]", "Arrange")


def record(export_id, run, sizes, limit):
    """`sizes` has the megabytes that it holds, by the second."""
    peak = lambda size: dict(
        bytes=size * MB, process_memory=(size + 50) * MB, memory_limit=limit * MB, busy_millicores=size, lag_millis=10 * size
    )
    samples = [{"from": at(second), "until": at(second), "peak": peak(size)} for second, size in sizes.items()]
    second, size = max(sizes.items())
    activity = dict(period_micros=10**7, by_operator=[named(HOARD, bytes=size * MB, location="src/plan.rs:88")])
    facts = dict(samples=samples, activity=activity, processes=[dict(resident=(size + 50) * MB, limit=limit * MB)])
    graph = wired((("[1, 1]", "Input"), HOARD, 5))
    post(episode(export_id, 1, [0, 0, 600], run=run, replica=export_id))
    post(observation(export_id, 1, 0, second, run, replica=export_id, **facts, **graph))
    post([dict(event="heartbeat", replica=export_id, run=run, occurred_at=at(second))] * (export_id == "killed"))


def line(plot, field):
    """The line's box, in hundredths of the plot."""
    path = page.locator(f"[data-plot={plot}] path.{field}")
    return path.evaluate("path => { const { x, y, width, height } = path.getBBox(); return { x, y, width, height } }")


climb = {second: 100 for second in range(0, 2940, 60)} | {2940 + n: 100 + 14 * n for n in range(61)}
hydralog("query", "ALTER SYSTEM SET replica_heartbeat_timeout = '1s'")
record("killed", 1, climb, 1000)
record("roomy", 1, {0: 10, 900: 20}, 64_000)
page.goto(home)
expect(row("killed").locator(".health")).to_have_text("lost")
# A restart hides neither the finding nor the climb.
post(episode("killed", 1, [3100, 3100, 3101], run=2, replica="killed"))
expect(row("killed", 2)).to_be_visible()

for address in [home, save()]:
    visit(address)
    expect(row("killed").locator(".finding")).to_have_text("out of memory")
    row("killed").click()
    expect(detail.locator("section").first).to_contain_text("The largest holder is Arrange [1, 2] (src/plan.rs:88)")
    expect(page.locator("#colour")).to_have_value("memory now")
    expect(page.locator("figcaption")).to_have_text(
        ["memoryprocess 990 MBits operators 940 MBlimit 1.0 GB", "workbusy 0.94 cores", "lagbehind its inputs 9.4s"]
    )
    expect(page.locator("[data-plot=memory] .plot")).to_be_in_viewport()
    expect(page.locator("#course [aria-pressed=true]")).to_have_text("last 10 minutes")
    process, limit = line("memory", "process_memory"), line("memory", "memory_limit")
    assert limit["height"] == 0 and 0 < process["y"] - limit["y"] < 2 and process["height"] > 70
    assert all(line(*it)["height"] > 70 for it in [("work", "busy_millicores"), ("lag", "lag_millis")])
    expect(page.locator(".moment span")).to_have_text(["lost"])

    detail.get_by_text("whole life").click()
    expect(page.locator(".moment span")).to_have_text(["hydrated", "lost"])
    lefts = page.locator("[data-plot=memory] .moment").evaluate_all("all => all.map(it => it.style.left)")
    assert lefts == ["20%", "100%"] and chosen_in_address("span") == "life"
    assert "its operators: 940 MB" in page.locator("[data-plot=memory] title").last.text_content()

    # A limit that is far off is named, and does not flatten the lines.
    row("roomy").click()
    expect(page.locator("[data-plot=memory] figcaption")).to_contain_text("limit 64 GB")
    expect(page.locator("path.memory_limit")).to_have_count(0)
    assert line("memory", "process_memory")["y"] < 10

hydralog("timeline", "--replica", "killed", "-o", str(folder / "trace.json"))
trace = json.loads((folder / "trace.json").read_text())["traceEvents"]
counted = lambda name: [(event["ts"], event["args"]) for event in trace if event["ph"] == "C" and event["name"] == name]
micros = lambda second: (ZERO + second) * 10**6
assert counted("killed #1 holds") == [(micros(second), dict(bytes=size * MB)) for second, size in climb.items()]
assert counted("process memory")[-1] == (micros(3000), dict(bytes=990 * MB, limit=1000 * MB))
assert not errors, errors
