"""Among thousands of exports the troubled come first, and every other can be found."""

from harness import *

events = []
for number in range(2000):
    replica, took = "abc"[number % 3], {7: 95}.get(number, 0.1 + number % 50 / 100)
    times = [number / 10, number / 10] + ([] if number == 11 else [number / 10 + took])
    events += episode(f"u{number}", number, times, replica=replica)
post(events)


def starts_with(*ids):
    for place, export_id in enumerate(ids):
        expect(rows.nth(place).locator(".label .clipped")).to_have_text(export_id)


for address in [home, save()]:
    page.goto(address)
    starts_with("u11", "u7")
    expect(status).to_have_text("2,000 episodes, 1 in trouble")
    expect(rows).to_have_count(100)
    expect(rows.nth(0)).to_contain_text("hydrating")
    expect(rows.nth(1).locator(".took")).to_have_text("1m 35s")
    expect(rows.nth(1)).to_be_in_viewport()

    for sort, first, last in [
        ("export", ["u0", "u1", "u10"], ["u999", "u998"]),
        ("replica", ["u0", "u3"], ["u2", "u5"]),
        ("installed", ["u0", "u1", "u2"], ["u1999", "u1998"]),
        ("took", ["u11", "u7", "u49"], ["u0", "u50"]),
        ("health", ["u11", "u7", "u49"], ["u0", "u50"]),
    ]:
        for ids in [first, last]:
            page.click(f"[data-sort={sort}]")
            starts_with(*ids)

    page.click("[data-sort=installed]")
    seen = []
    for number in range(20):
        starts_with(f"u{100 * number}", f"u{100 * number + 1}")
        seen += listed()
        page.click("#next")
    assert seen == [("abc"[number % 3], f"u{number}") for number in range(2000)]

    page.select_option("#health", label="in trouble (1)")
    expect(rows).to_have_count(1)
    starts_with("u11")
    page.select_option("#health", label="ready (1,999)")
    page.select_option("#replica", "c")
    expect(status).to_have_text("665 episodes")
    page.fill("#page", "99")
    page.press("#page", "Enter")
    expect(rows).to_have_count(65)

page.goto("about:blank")
page.goto(save("--limit", "2"))
starts_with("u11", "u7")
expect(status).to_contain_text("1,998 more were left out")
post([event for number in range(5) for event in episode(f"held{number}", 3000 + number, [0])])
visit(save("--limit", "3"))
expect(status).to_have_text("3 episodes, 3 of the 6 in trouble; 2,002 more were left out of this file by --limit")
assert not errors, errors
