"""A name in any script stays on its line, in its order, and shows where it has been cut."""

from harness import *

FAMILY = "👩‍👩‍👧‍👦"
HEBREW, ARABIC = "הזמנות לפי לקוח ואזור", "الطلبات_حسب_العميل_والمنطقة"
JAPANESE, EMOJI, BROKEN = "顧客別地域別商品分類別の生涯価値の集計結果その" * 2, "x" * 30 + FAMILY * 6 + "abc", "one\ntwo\r\n\u2028three\n\n\nfour"
NAMES = [HEBREW, ARABIC, JAPANESE, EMOJI, BROKEN, "safe\u202egnp.exe"]
for number, name in enumerate(NAMES):
    post(episode(name if name == JAPANESE else f"u{number}", number, [number, number], name=name))

CHARACTERS = """clipped => {
    const [walker, all] = [document.createTreeWalker(clipped, NodeFilter.SHOW_TEXT), []];
    for (let node; (node = walker.nextNode()); )
        for (let at = 0; at < node.length; at++) {
            const range = new Range();
            range.setStart(node, at), range.setEnd(node, at + 1);
            all.push(range.getBoundingClientRect().x);
        }
    return all;
}"""

for width in [375, 1280]:
    page.set_viewport_size({"width": width, "height": 900})
    visit(home)
    expect(rows).to_have_count(len(NAMES))
    name = lambda number: rows.nth(number).locator(".label .clipped").last
    for number, way in [(0, -1), (1, -1), (5, 1)]:
        lefts = [way * left for left in name(number).evaluate(CHARACTERS)]
        assert len(lefts) == len(NAMES[number]) and lefts == sorted(lefts), (width, number)
    for piece in rows.nth(2).locator(".label .clipped > *").all():
        # There is room for a character and an ellipsis, and nothing is pushed out.
        assert piece.bounding_box()["width"] >= 28 and is_within(piece, rows.nth(2).locator(".label")), width
    assert name(3).locator("> *").last.inner_text() == FAMILY * 4 + "abc"
    for each in rows.all():
        for piece in each.locator(".label .clipped, .label .clipped > *").all():
            assert piece.evaluate("piece => piece.getBoundingClientRect().height") < 24, width
    assert name(4).get_attribute("title") == BROKEN

# In a sentence, a name does not take the words after it along.
rows.first.click()
first = page.locator("#why p").first
expect(first).to_contain_text(f"u0 ({HEBREW}) has been")
expect(first.locator("bdi")).to_have_text([HEBREW])
assert not errors, errors
