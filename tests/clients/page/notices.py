"""The page says what is going on: no token, a wrong one, nothing yet, no match, no answer."""

import signal

from harness import *

MARKUP = "<img src=x onerror=document.title='run'>"

page.goto(home)
expect(notice).to_have_text("Enter the server's HTTP token.")
expect(page.locator("#token")).to_be_focused()
for button in ["#zoom-fit", "#zoom-in", "#zoom-out"]:
    page.click(button)
for wrong in ["wrong", "пароль"]:
    page.fill("#token", wrong)
    with page.expect_response(lambda reply: "authorization" in reply.request.headers):
        page.click("#login button")
    expect(notice).to_have_text("The server refused that token.")
page.fill("#token", "a\x01b")
page.click("#login button")
for _ in range(2):
    expect(notice).to_have_text("That token has a control character in it.")
    expect(page.locator("#token")).to_be_visible()
    page.reload()

# The right token is never said to be refused, also on a link that opens an episode.
visit(home + '#open=["default","1","u1","1"]')
expect(page.locator("#token")).to_be_focused()
page.evaluate("""() => {
    const notice = document.getElementById("notice");
    said = [];
    new MutationObserver(() => said.push(notice.textContent)).observe(notice, { subtree: true, characterData: true, childList: true });
}""")
page.keyboard.type(token)
page.keyboard.press("Enter")
expect(notice).to_be_hidden()
assert not any("refused" in text for text in page.evaluate("said"))
detail.get_by_text("Close").click()
expect(page.locator("#empty")).to_contain_text(f'to_collector("http://{address}")')
expect(notice).to_be_hidden()

# The demo that it suggests starts while the default ports are taken, as they are by most servers.
suggested = page.locator("#empty pre").last.inner_text().split()
assert suggested[:3] == ["hydralog", "demo", "--serve"] and suggested[4::2] == ["127.0.0.1:0"] * 2
command = ["timeout", "120", "env", "-u", "HYDRALOG_HTTP_TOKEN", binary, *suggested[1:]]
demo = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
try:
    shown = browser.new_page()
    shown.goto(next(line for line in demo.stderr if line.startswith("HTTP:")).split()[1])
    shown.locator("#rows .row", has=shown.get_by_text("amplifying")).click()
    expect(shown.locator("[aria-current=true]")).to_contain_text("Join")
    expect(shown.locator("#picture text", has_text="160K")).to_have_count(1)
    shown.close()
finally:
    demo.terminate()

post(episode(MARKUP, 1, [0], replica=MARKUP, name=MARKUP, details={"note": MARKUP}))
post(observation(MARKUP, 1, 0, 1, replica=MARKUP, depends_on=[dict(export_id=MARKUP + "2")]))
rows.first.click()
expect(page.locator("#why")).to_contain_text(MARKUP)
expect(page.locator("#reads")).to_contain_text(MARKUP)
assert page.locator("img").count() == 0
page.keyboard.press("Escape")

page.reload()
expect(rows).to_have_count(1)
assert all("token" not in url and "%CF" not in url for url in [page.url, *requests])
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
