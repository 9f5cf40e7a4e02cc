"""What is over is said to be, the list and the panel agree, and a wrong clock is named."""

from harness import *

health = lambda *key: row(*key).locator(".health")
page.goto(home)
expect(page.locator("#empty")).to_contain_text("Nothing has been recorded yet")
BRIEF = {"compute_lifecycle_retraction_delay": "0", "hydration_history_retention_period": "1s"}
hydralog("query", ";".join(f"ALTER SYSTEM SET {name} = '{value}'" for name, value in BRIEF.items()))
post(episode("brief", 1, [0, 0, 1, None, None, None, 2]))
expect(page.locator("#empty")).to_contain_text("Every episode that was recorded here has ended, and has expired")
hydralog("query", ";".join(f"ALTER SYSTEM RESET {name}" for name in BRIEF))

hydralog("query", "ALTER SYSTEM SET replica_heartbeat_timeout = '1s'")
for replica in ["retired", "restarted"]:
    post(episode(replica, 1, [3590, 3590], replica=replica))
    post([dict(event="heartbeat", replica=replica, run=1)])
expect(page.locator("#rows .health.trouble")).to_have_text(["lost", "lost"])
hydralog("query", "ALTER SYSTEM SET replica_heartbeat_timeout = '1h'")
hydralog("query", "ALTER SYSTEM RETIRE REPLICA 'retired'")
post(episode("restarted", 1, [3595, 3595, 3596], replica="restarted", run=2))
expect(status).to_have_text("3 episodes")

# Its sender no longer knows of one, and builds it again under its name's next id.
post(episode("orders", 1, [0, 0], replica="resynced"))
marks = [dict(event="sync_begin", worker_ids=[0]), dict(event="sync_end", through=1)]
post([dict(mark, replica="resynced", run=1) for mark in [dict(event="heartbeat"), *marks]])
expect(page.locator("#rows .health.trouble")).to_have_text(["lost"])
post(episode("orders#2", 2, [9, 9, 10], replica="resynced", name="orders"))
expect(status).to_have_text("5 episodes")

# With updates off, opening a row does not leave the list behind.
page.uncheck("#live")
page.wait_for_load_state("networkidle")
post(episode("restarted", 1, [3597, 3597], replica="restarted", run=3))
row("restarted", 2).click()
expect(page.locator("#why")).to_contain_text("was last heard of")
assert health("restarted", 2).inner_text() == "lost"
page.check("#live")

clocks = page.locator("#clocks")
expect(clocks).to_be_hidden()
post(episode("early", 1, [3 * 3600 + 30] * 3, replica="ahead"))
expect(clocks).to_contain_text(re.compile("^The clock of ahead is about (2h|1h 59m) ahead of the server's"))
post(episode("late", 1, [0, 0, 1], replica="behind") + [dict(event="heartbeat", replica="behind", run=1, occurred_at=at(1))])
expect(clocks).to_contain_text(re.compile("The clock of behind is about (1h|59m).* behind"))
visit(save("--replica", "ahead"))
expect(clocks).to_contain_text("The clock of ahead")
assert "behind" not in clocks.inner_text()
assert not errors, errors
