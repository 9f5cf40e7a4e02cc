"""Two thousand operators, in one scope or in many, are drawn few at a time, and each can be found."""

import itertools
import random

from harness import *

random.seed(1)


def fill(scope, count, inputs, ends, depth):
    """Adds about `count` operators to the scope, mostly in chains, and gives the last."""
    made, number = list(inputs), itertools.count(1)
    while count > 0:
        address = scope + [next(number)]
        read = [made[-1]] + random.choices(made, k=random.random() < 0.15)
        if depth and count > 30 and random.random() < 0.1:
            inner, size = (str(address), "Region"), random.randint(5, min(count, 200))
            ports = [inner + (port,) for port in range(len(read))]
            ends += [(source, port, random.randrange(10**6)) for source, port in zip(read, ports)]
            ends.append((fill(address, size, ports, ends, depth - 1), ports[0], 5))
            made.append(ports[0])
            count -= size
        else:
            made.append((str(address), "Map"))
            ends += [(source, made[-1], random.randrange(10**6)) for source in read]
            count -= 1
    # A loop.
    if len(made) > len(inputs) + 3 and len(made[-1]) == len(made[len(inputs)]) == 2:
        ends.append((made[-1], made[len(inputs)], 9))
    return made[-1]


def record(export_id, depth):
    ends = []
    last = fill([1], 2000, [("[1, 0]", "Input")], ends, depth)
    ends.append((last, ("[1, 9999]", "Probe"), 1))
    maps = list(dict.fromkeys(to for _, to, _ in ends if to[1] == "Map"))
    assert len(maps) == 2000
    facts = wired(*ends)
    sites = [dict(address=end[0], stack=f"src/rules.rs:{line}") for line, end in enumerate(maps, 1)]
    post(episode(export_id, 1, [0, 0]))
    for name, items in [("channels", facts.pop("channels")), ("sites", sites)]:
        for first in range(0, len(items), 300):
            post(observation(export_id, 1, 0, 1, **{name: items[first : first + 300]}))
    post(observation(export_id, 1, 0, 2, blockers=[named(maps[1234], cause="capability")], **facts))
    return maps


def assert_readable(operator):
    laid_out()
    expect(part(operator[0])).to_have_attribute("aria-current", "true")
    assert is_within(part(operator[0]), page.locator("#canvas"))
    assert part(operator[0]).bounding_box()["height"] >= 30
    boxes = page.locator(".node").evaluate_all("all => all.map(node => node.getBoundingClientRect().toJSON())")
    assert 5 < len(boxes) < 200, len(boxes)
    for a, b in itertools.combinations(boxes, 2):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]


for export_id, depth in [("flat", 0), ("nested", 3)]:
    maps = record(export_id, depth)
    visit(home)
    row(export_id).click()
    assert_readable(maps[1234])
    assert page.locator(".edge.on-path").count() > 1
    before = positions()
    refreshes(2)
    assert positions() == before
    for line in [1, 777, 2000]:
        page.fill("#find", f"rules.rs:{line}")
        page.press("#find", "Enter")
        assert_readable(maps[line - 1])
    for _ in range(5):
        random.choice(page.locator("[aria-expanded]").all()).dispatch_event("click")
        laid_out()

# An arrangement that 250 joins share has no edges down the whole picture, and unfolding has a bound.
SHARED, chain = ("[2, 1]", "Shared"), [(f"[2, {n}]", "Map" if n % 8 else "Join") for n in range(8, 2008)]
facts = wired(*[(a, b, 5) for a, b in zip(chain, chain[1:])], *[(SHARED, join, 77) for join in chain[::8]])
post(episode("shared", 2, [0, 0, 1]))
for first in range(0, len(facts["channels"]), 300):
    post(observation("shared", 2, 0, 1, channels=facts["channels"][first : first + 300]))
post(observation("shared", 2, 0, 2, channel_records=facts["channel_records"]))
shown = page.url
visit(home + '#open=["default","1","shared","2"]&operator=[2, 1000]')
laid_out()
page.locator("[aria-expanded=false]").evaluate_all("all => all.forEach(part => part.click())")
expect(part("[2, 2007]")).to_have_count(1)
assert 400 < page.locator(".node").count() <= 500
expect(part("[2, 1000]")).to_have_attribute("aria-current", "true")
expect(page.locator('#picture text[data-edge*="[2, 1000]"]')).to_have_text(["5", "5", "77"])
longest = page.locator(".edge").evaluate_all("all => Math.max(...all.map(edge => edge.getBBox().height))")
assert longest < page.locator("#picture svg").evaluate("svg => svg.getBBox().height") / 10
page.locator('.stub[data-key*="[2, 1000]"]').click()
writer = page.locator('[data-part="group 0 top"].node')
expect(writer).to_be_focused()
assert is_within(writer, page.locator("#canvas"))
visit(shown)
laid_out()

# The page goes on working while a layout is in progress, and drops one that is no longer wanted.
page.evaluate("""() => {
    for (const part of document.querySelectorAll("[aria-expanded=false]")) part.click();
    document.querySelector("#rows .row:not([aria-selected=true])").click();
}""")
expect(detail.locator("h2")).to_have_text("flat #1")
expect(page.locator("[aria-current=true]")).to_contain_text("rules.rs:1235")
assert not errors, errors
