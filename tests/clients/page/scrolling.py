"""The list and the panel each keep their place, and the axis is never misread."""

from harness import *

WORKERS = range(40)
links = [dict(export_id=f"u{number}") for number in range(5)]
for number in range(150):
    post(episode(f"u{number}", number, [0, 0, 200 - number], WORKERS))
    post(observation(f"u{number}", number, 0, 1, depends_on=links))

for address in [home, save()]:
    visit(address)
    row("u70").click()
    expect(page.locator("#reads a")).to_have_count(5)
    detail.focus()
    place = row("u70").bounding_box()
    for _ in range(6):
        page.keyboard.press("Tab")
        assert row("u70").bounding_box() == place
    for control in ["#text", "#health", "#next", "#page", "#axis"]:
        expect(page.locator(control)).to_be_in_viewport(ratio=1)

    detail.evaluate("panel => panel.scrollTo(0, 300)")
    assert detail.evaluate("panel => panel.scrollTop") == 300
    row("u69").click()
    expect(page.locator("#why")).to_contain_text("u69 is ready")
    assert detail.evaluate("panel => panel.scrollTop") == 0

    visit(page.url)
    expect(page.locator("#why")).to_contain_text("u69 is ready")
    assert is_within(row("u69"), page.locator("#chart"))
    # That is once: the reader may then scroll away.
    page.locator("#chart").evaluate("chart => chart.scrollTo(0, 0)")
    page.set_viewport_size({"width": 1270, "height": 720})
    page.click("#zoom-in")
    expect(row("u69")).not_to_be_in_viewport()

page.keyboard.press("Escape")
row("u0").focus()
for key in "++++++++++--" * 3:
    page.keyboard.press(key)
    page.keyboard.press("ArrowLeft")
    assert all(is_within(tick, page.locator("#axis .track")) for tick in page.locator("#axis .tick").all())

# Fit shows the end of a host that was killed long after it had hydrated.
hydralog("query", "ALTER SYSTEM SET replica_heartbeat_timeout = '1s'")
post(episode("killed", 1, [0, 0, 1], replica="blue"))
post([dict(event="heartbeat", replica="blue", run=1, occurred_at=at(900))])
visit(home + "#replica=blue")
assert is_within(row("killed").locator(".mark[title=lost]"), row("killed").locator(".track"))
assert not errors, errors
