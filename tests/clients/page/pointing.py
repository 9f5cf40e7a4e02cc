"""The keyboard and the pointer reach every row and every moment."""

from harness import *

post([event for n in range(80) for event in episode(f"u{n}", n, [13 * n, 13 * n, 13 * n + 9])])
page.goto(home)
expect(rows).to_have_count(80)
press, ticks = page.keyboard.press, page.locator(".tick")
bar = lambda: row("u40").locator(".hydrating").bounding_box()

page.locator("[data-sort=took]").focus()
press("Tab")
expect(row("u0")).to_be_focused()
for key, export_id in [("ArrowDown", "u1"), ("End", "u79"), ("ArrowUp", "u78"), ("Home", "u0")]:
    press(key)
    expect(row(export_id)).to_be_focused()
    expect(row(export_id)).to_be_in_viewport()
press("ArrowDown")
press("Enter")
expect(detail).to_be_focused()
press("Shift+Tab")
expect(row("u1")).to_be_focused()
press("Tab")
press("Escape")
expect(detail).to_be_hidden()
expect(row("u1")).to_be_focused()

fitted = bar()
press("ArrowRight")
assert bar()["x"] < fitted["x"] - 20
press("ArrowLeft")
assert abs(bar()["x"] - fitted["x"]) < 1
for _ in range(30):
    press("+")
    labels = ticks.all_inner_texts()
    assert len(set(labels)) == len(labels) > 0, labels
    boxes = [tick.bounding_box() for tick in ticks.all()]
    assert all(a["x"] + a["width"] < b["x"] for a, b in zip(boxes, boxes[1:])), labels
assert labels[0].startswith("8m "), labels
press("0")

track = row("u3").locator(".track").bounding_box()
x, y = track["x"] + 100, track["y"] + 10
page.mouse.move(x, y)
page.mouse.down()
page.mouse.move(x + 60, y, steps=6)
page.mouse.up()
assert abs(bar()["x"] - fitted["x"] - 60) < 1
page.mouse.click(x, y, button="right")
assert detail.is_hidden()

page.mouse.click(x, y)
expect(detail.locator("h2")).to_have_text("u3 #3")
page.locator("#chart").evaluate("chart => chart.scrollTo(0, 1e6)")
expect(row("u3")).not_to_be_in_viewport()
detail.get_by_text("Zoom to it").click()
box = row("u3").locator(".hydrating").bounding_box()
assert box["width"] > 0.9 * track["width"]
middle = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).title", middle) == "hydrating: 9s"
assert not errors, errors
