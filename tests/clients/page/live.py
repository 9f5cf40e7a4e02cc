"""Updates disturb nothing, and the URL holds what was chosen."""

from harness import *

post(episode("orders", 1, [0, 0]) + episode("other", 2, [0, 0, 1]) + episode("totals", 3, [0, 0, 2]))
page.goto(home)
row("orders").click()
expect(page.locator("#why")).to_contain_text("orders has been hydrating")

page.evaluate("""() => {
    const text = document.querySelector("#why p").firstChild;
    getSelection().setBaseAndExtent(text, 0, text, 15);
}""")
close = detail.get_by_text("Close")
close.focus()
post(episode("orders", 1, [None, None, 5]))
expect(page.locator("#why")).to_contain_text("orders is ready")
expect(close).to_be_focused()
assert page.evaluate("getSelection().toString()").startswith("orders ")

# A click that lasts through updates, and a row that keeps the focus while it changes place.
close.hover()
page.mouse.down()
refreshes(2)
page.mouse.up()
expect(detail).to_be_hidden()
row("other").focus()
post(episode("other", 2, [None] * 6 + [9]) + episode("late", 4, [10]))
expect(rows.first).to_contain_text("late")
expect(row("other")).to_be_focused()

page.uncheck("#live")
requests.clear()
page.evaluate("""() => {
    const input = document.getElementById("text");
    for (const key of " OrD ") { input.value += key; input.dispatchEvent(new Event("input")); }
}""")
expect(rows).to_have_count(1)
asked = [url for url in requests if "text=&" not in url]
assert len(asked) == 1 and "text=OrD&" in asked[0], asked

page.click("[data-sort=took]")
page.click("[data-sort=took]")
page.select_option("#health", "ready")
rows.first.click()
shared = browser.new_page()
shared.goto(page.url)
expect(shared.locator("#detail h2")).to_have_text("orders #1")
expect(shared.locator("#text")).to_have_value("OrD")
expect(shared.locator("#health")).to_have_value("ready")
expect(shared.locator("[aria-pressed=true]")).to_have_text("hydrated in ▴")

page.goto(home + '#sort=__proto__&page=900&open=["default","1","gone","7"]&health=')
expect(detail).to_contain_text("no longer recorded")
expect(rows).to_have_count(4)
page.goto(home + '#open={"a":&page=-1&population=x')
expect(detail).to_be_hidden()
expect(rows).to_have_count(4)
assert not errors, errors
