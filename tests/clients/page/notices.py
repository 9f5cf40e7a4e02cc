"""The page says what is going on: no token, a wrong one, nothing yet, no match, no answer."""

import signal

from harness import *

MARKUP = "<img src=x onerror=document.title='run'>"

page.goto(home)
expect(notice).to_have_text("Enter the server's HTTP token.")
for button in ["#zoom-fit", "#zoom-in", "#zoom-out"]:
    page.click(button)
for wrong in ["wrong", "пароль"]:
    page.fill("#token", wrong)
    with page.expect_response(lambda reply: "authorization" in reply.request.headers):
        page.click("#login button")
    expect(notice).to_have_text("The server refused that token.")
page.fill("#token", token)
page.click("#login button")
expect(page.locator("#empty")).to_contain_text(f'to_collector("http://{address}")')
expect(notice).to_be_hidden()

post(episode(MARKUP, 1, [0], replica=MARKUP, name=MARKUP, details={"note": MARKUP}))
post(observation(MARKUP, 1, 0, 1, replica=MARKUP, depends_on=[dict(export_id=MARKUP + "2")]))
rows.first.click()
expect(page.locator("#why")).to_contain_text(MARKUP)
expect(page.locator("#reads")).to_contain_text(MARKUP)
assert page.locator("img").count() == 0
page.keyboard.press("Escape")

page.reload()
expect(rows).to_have_count(1)
assert all("token" not in url and "%D" not in url for url in [page.url, *requests])
page.fill("#text", "nothing")
expect(page.locator("#empty")).to_contain_text("No episode matches")
page.get_by_role("button", name="Clear the filters").click()
expect(rows).to_have_count(1)

os.kill(server_pid, signal.SIGSTOP)
try:
    expect(notice).to_contain_text("The server does not answer. What you see is from")
    for click in [rows.first, detail.get_by_text("Close"), page.locator("[data-sort=took]")]:
        click.click()
        assert notice.is_visible()
    # The page's clock leaps, as if the server had been frozen for another 30 s.
    page.evaluate("() => { const now = performance.now.bind(performance); performance.now = () => now() + 30000 }")
    page.evaluate("() => { const set = setTimeout; pauses = []; setTimeout = (f, ms) => (pauses.push(ms), set(f, ms)) }")
finally:
    os.kill(server_pid, signal.SIGCONT)
expect(notice).to_be_hidden()
assert max(page.evaluate("pauses")) < 30_000

os.kill(server_pid, signal.SIGKILL)
expect(notice).to_contain_text("The server does not answer")
expect(rows).to_have_count(1)

assert not errors, errors
