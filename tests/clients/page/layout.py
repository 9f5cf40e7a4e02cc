"""The chart, the names and the panel fit any screen."""

from harness import *

LONG = "analytics.customer_lifetime_value_by_region_and_product_category_"
RUN = ZERO * 10**6
times = [0, 1.2345, 62.345, 123.45, 184.56, 245.67, 306.78]
for number, end in enumerate(["v1", "v2"]):
    post(episode(f"u{number}", 1234 + number, times, range(4), name=LONG + end, run=RUN))

for width in [375, 600, 900, 1280]:
    page.set_viewport_size({"width": width, "height": 720})
    page.goto("about:blank")
    page.goto(home)
    expect(rows).to_have_count(2)
    closed = rows.first.locator(".track").bounding_box()["width"]
    rows.first.click()
    expect(page.locator("#why")).to_contain_text("hydrated in")
    assert rows.first.locator(".track").bounding_box()["width"] == closed > min(width * 0.8, 400), width
    assert rows.first.bounding_box()["y"] + rows.first.bounding_box()["height"] <= detail.bounding_box()["y"] + 1
    assert page.evaluate("document.documentElement.scrollWidth") == width
    for number, end in enumerate(["v1", "v2"]):
        label = row(f"u{number}", RUN).locator(".label")
        edge = label.bounding_box()["x"] + label.bounding_box()["width"]
        for part in [label.get_by_text(f"tegory_{end}"), label.get_by_text(f"#{1234 + number}")]:
            box = part.bounding_box()
            assert box["width"] > 20 and box["x"] + box["width"] <= edge + 1, (width, box)
            assert part.evaluate("own => own.scrollWidth <= own.clientWidth"), width
    expect(rows.first.locator(".run")).to_have_text("default" + at(0)[:19].replace("T", " "))
    page.screenshot(path=folder / f"{width}.png")

assert page.locator("#workers th").count() == 8
assert page.locator("#workers").evaluate("own => own.scrollWidth <= own.clientWidth")
assert not errors, errors
