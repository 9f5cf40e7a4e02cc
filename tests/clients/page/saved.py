"""A saved file needs no network."""

from harness import *

sample, saved = "tests/fixtures/restart.jsonl", folder / "sample.html"
subprocess.run([binary, "timeline", "--events", sample, "-o", saved], check=True)
page.goto(saved.as_uri())
expect(rows).to_have_count(7)
expect(page.locator(".mark[title=superseded]")).to_have_count(2)
page.click("[data-sort=installed]")
rows.nth(1).click()
expect(detail).to_contain_text("dropped, superseded")
expect(detail.locator("tr")).to_have_count(3)
page.keyboard.press("Escape")
page.select_option("#population", "transient")
expect(rows).to_have_count(2)
page.select_option("#population", "")
page.fill("#text", "U2")
expect(rows).to_have_count(2)
ticks = page.locator("#axis").inner_text()
page.click("#zoom-in")
assert page.locator("#axis").inner_text() != ticks
assert len(requests) == 1, requests

page.goto(save())
expect(page.locator("#empty")).to_have_text("This file holds no episodes.")
assert not errors, errors
