"""The graph opens on what matters, folds, colours and finds, live and in a saved file."""

from harness import *

BOTH = (0, 1)
ORDERS, USERS, LOOP = ("[1, 1]", "Input"), ("[1, 2]", "Input"), ("[1, 3]", "Iterate")
JOIN, FILTER, AUDIT = ("[1, 3, 1]", "Join"), ("[1, 3, 2]", "Filter"), ("[1, 3, 3]", "Audit")
OUTPUT, LOG = ("[1, 4]", "Probe"), ("[1, 5]", "Log")
# The loop has two exits, of which the join leads to one.
GRAPH = wired(
    (ORDERS, LOOP + (0,), 300), (USERS, LOOP + (1,), 20), (LOOP + (0,), JOIN, 300), (LOOP + (1,), JOIN, 20),
    (LOOP + (1,), AUDIT, 20), (JOIN, FILTER, 456_000), (FILTER, LOOP + (0,), 7), (AUDIT, LOOP + (1,), 20),
    (LOOP + (0,), OUTPUT, 7), (LOOP + (1,), LOG, 20),
)
STACKS = {JOIN: "src/plan.rs:88\nsrc/main.rs:12", FILTER: "src/plan.rs:8", AUDIT: "src/audit.rs:5\nsrc/plan.rs:880"}
SITES = [dict(address=end[0], stack=stack) for end, stack in STACKS.items()]


def work(export_id, seconds, join_micros):
    lines = []
    for worker in BOTH:
        now = [
            named(JOIN, busy_micros=join_micros * (1 + worker), records_in=160, records_out=228_000, bytes=10**6),
            named(AUDIT, busy_micros=1000, records_in=10, bytes=450 * 10**6),
        ]
        # One worker lists the filter, and the other has it among the rest.
        now.append([named(FILTER, busy_micros=4000), dict(operator="(other)", busy_micros=94_000)][worker])
        activity = dict(period_micros=10**7, by_operator=now)
        costs = [named(FILTER, busy_micros=70_000, peak_bytes=2000), named(JOIN, busy_micros=10, peak_bytes=9 * 10**6)]
        lines += observation(export_id, 1, worker, seconds, activity=activity, operators=costs, sites=SITES, **GRAPH)
    return lines


def heats():
    heat = lambda end: float(part(end[0]).evaluate("node => node.style.getPropertyValue('--heat')"))
    return {end[1]: heat(end) for end in [JOIN, FILTER, AUDIT]}


def path():
    edges = page.locator(".edge.on-path").evaluate_all("all => all.map(edge => JSON.parse(edge.dataset.edge))")
    return sorted(" > ".join(edge) for edge in edges)


def edge(kind, a, b):
    return page.locator(f"""{kind}[data-edge='["at {a[0]}","at {b[0]}"]']""")


post(episode("blowing", 1, [0, 0, 1], BOTH) + work("blowing", 20, 100_000))
post(episode("stuck", 1, [0, 0], BOTH) + work("stuck", 20, 100_000))
held = named(AUDIT, cause="capability", explanation="it keeps <b>time</b> 0")
post(observation("stuck", 1, 1, 21, blockers=[held]))
# A ready export waits for its input. That is no fault, and must not hide its finding.
post([line for worker in BOTH for line in observation("blowing", 1, worker, 21, blockers=[named(ORDERS, cause="input")])])
post(episode("bare", 2, [0, 0, 30], BOTH))
card = page.locator("#operator")

for address in [save(), home]:
    visit(address)
    expect(status).to_have_text("3 episodes, 1 in trouble, 2 with a finding")
    assert [export_id for _, export_id in listed()] == ["stuck", "blowing", "bare"]
    expect(rows.locator(".finding")).to_have_text(["amplifying"] * 2)

    row("stuck").click()
    laid_out()
    expect(page.locator("[aria-current=true]")).to_contain_text("Audit")
    expect(card).to_contain_text("Blocker, capability on worker 1: it keeps <b>time</b> 0")
    assert path() == ["at [1, 3, 3] > exit 1 at [1, 3]", "exit 1 at [1, 3] > at [1, 5]"]
    row("bare").click()
    expect(page.locator("#why")).to_contain_text("bare is ready")
    expect(page.locator("#graph")).to_be_hidden()

    row("blowing").click()
    laid_out()
    expect(detail.locator("section").first).to_contain_text("Use a finer key")
    expect(page.locator("#why")).not_to_contain_text("Use a finer key")
    assert chosen_in_address("operator") == JOIN[0] and is_within(part(JOIN[0]), page.locator("#canvas"))
    assert path() == [
        "at [1, 3, 1] > at [1, 3, 2]", "at [1, 3, 2] > exit 0 at [1, 3]", "exit 0 at [1, 3] > at [1, 4]",
    ]
    assert is_within(part(JOIN[0]), page.locator(".frame")) and not is_within(part(OUTPUT[0]), page.locator(".frame"))
    expect(part(JOIN[0])).to_have_text("Join300mssrc/plan.rs:88amplifying")
    expect(part(FILTER[0]).locator(".amount")).to_have_text("≥4ms")
    expect(page.locator("#meaning")).to_contain_text(": 400ms, 94ms of it in operators with no figure")
    expect(card.locator(".location, li")).to_have_text(["src/plan.rs:88", "src/main.rs:12"])
    expect(card).to_contain_text("read 320 records and wrote 456,000")
    expect(card.locator("td")).to_have_text("0|100ms|160|228K|1.0 MB|1|200ms|160|228K|1.0 MB".split("|"))
    expect(edge("text", JOIN, FILTER)).to_have_text("912K")
    widths = page.locator(".edge").evaluate_all("all => all.map(edge => +edge.getAttribute('stroke-width'))")
    assert float(edge("path", JOIN, FILTER).get_attribute("stroke-width")) > 5 * sorted(widths)[-2]

    for colour, hottest, amount in [
        ("memory now", AUDIT, "900 MB"),
        ("time in hydration", FILTER, "140ms"),
        ("memory in hydration", JOIN, "18 MB"),
        ("time now", JOIN, "300ms"),
    ]:
        page.select_option("#colour", colour)
        expect(part(hottest[0]).locator(".amount")).to_have_text(amount)
        assert max(heats(), key=heats().get) == hottest[1] and chosen_in_address("colour") == colour

    # A folded scope stands for what is inside it, and stays where its heading was.
    corner = page.locator(".frame").bounding_box()
    part(LOOP[0]).dispatch_event("click")
    expect(part(JOIN[0])).to_have_count(0)
    expect(part(LOOP[0])).to_have_text("▸ Iterate≥306ms3 operators, [1, 3]amplifying")
    assert all(abs(part(LOOP[0]).bounding_box()[at] - corner[at]) < 2 for at in "xy")
    assert path() == ["at [1, 3] > at [1, 4]"]
    for is_unfolded in ["true", "false"]:
        card.get_by_role("button", name="Iterate").click()
        expect(part(LOOP[0])).to_have_attribute("aria-expanded", is_unfolded)

    for text, found in [
        ("plan.rs:8", ["Filter"]),
        ("/home/ann/shop/src/plan.rs:88:17", ["Join"]),
        ("plan.rs", ["Join", "Filter", "Audit"]),
        ("main.rs:12", ["Join"]),
        ("Join [1, 3, 1]", ["Join"]),
        ("lan.rs:88", []),
        (" aUdit ", ["Audit"]),
    ]:
        page.fill("#find", text)
        expect(card.locator(".match b")).to_have_text(found)
    page.press("#find", "Enter")
    expect(part(AUDIT[0])).to_have_attribute("aria-current", "true")
    assert is_within(part(AUDIT[0]), page.locator("#canvas"))

    visit(page.url)
    expect(part(AUDIT[0])).to_have_attribute("aria-current", "true")
    detail.get_by_text("Show in the graph").click()
    expect(card.locator("h4")).to_have_text("Join [1, 3, 1]")
    part(JOIN[0]).focus()
    for _ in range(len(STACKS)):
        if not part(FILTER[0]).evaluate("node => node === document.activeElement"):
            page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    assert chosen_in_address("operator") == FILTER[0]
    visit(page.url.replace("operator=", "operator=nowhere"))
    expect(card).to_have_text("This dataflow has no such operator.")

# News changes the figures and the findings, and moves nothing.
visit(home)
row("blowing").click()
laid_out()
page.click("#graph-in")
before = part(JOIN[0]).bounding_box()
page.mouse.move(before["x"] + 9, before["y"] + 9)
page.mouse.down()
page.mouse.move(before["x"] + 49, before["y"] + 39, steps=4)
page.mouse.up()
assert [round(part(JOIN[0]).bounding_box()[at] - before[at]) for at in "xy"] == [40, 30]
before = positions()
post(work("blowing", 30, 9_000_000) + observation("blowing", 1, 1, 31, blockers=[held]))
expect(part(JOIN[0])).to_contain_text("27s")
expect(part(AUDIT[0]).locator(".tag")).to_have_text("blocker")
assert positions() == before and chosen_in_address("operator") == JOIN[0]

for width in [375, 900, 1600]:
    page.set_viewport_size({"width": width, "height": 720})
    visit(page.url)
    laid_out()
    assert detail.evaluate("panel => panel.scrollWidth <= panel.clientWidth"), width
    assert is_within(part(JOIN[0]), page.locator("#canvas")), width
height = page.locator("#canvas").bounding_box()["height"]
detail.get_by_text("Expand").click()
assert page.locator("#canvas").bounding_box()["height"] > height + 150
page.click("#graph-fit")
assert all(is_within(node, page.locator("#canvas")) for node in page.locator(".node").all())
assert all(url.startswith((home, "file:", "blob:")) for url in requests), requests
assert not errors, errors
