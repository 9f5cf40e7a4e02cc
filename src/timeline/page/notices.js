// What the page says in place of rows, or above them: that it needs a token, has no answer, or has nothing to show.

/** How many wrong clocks are named. */
const CLOCKS_NAMED = 3;

/** @type {(failure: ?Error) => boolean} */
const needsToken = (failure) => failure instanceof Refusal && failure.status === 401;

/** @type {(failure: Error) => string} */
function failureInWords(failure) {
  if (!(failure instanceof Refusal)) return "The server does not answer.";
  if (failure.status !== 401) return `The server failed to answer: ${failure.message}.`;
  if (failure.token !== currentToken()) return "Checking the token…";
  if (UNSENDABLE.test(failure.token)) return "That token has a control character in it.";
  return failure.token ? "The server refused that token." : "Enter the server's HTTP token.";
}

/** @type {(failure: ?Error, page: ?Timeline) => void} */
function drawNotice(failure, page) {
  const age = page ? ` What you see is from ${dateTime(page.now)} UTC.` : "";
  patch(byId("notice"), [failure && failureInWords(failure) + age]);
  byId("notice").hidden = !failure;
  const wasHidden = byId("login").hidden;
  byId("login").hidden = !needsToken(failure);
  if (wasHidden && needsToken(failure)) byId("token").focus();
  document.body.classList.toggle("stale", Boolean(failure));
}

/** Names the replicas of these episodes whose clocks are wrong. @type {(episodes: Episode[]) => void} */
function drawClocks(episodes) {
  const wrong = new Map(
    episodes.flatMap((e) => (e.clock_offset ? [[e.replica, e.clock_offset]] : [])),
  );
  const named = [...wrong].slice(0, CLOCKS_NAMED).map(([replica, offset]) => {
    const way = offset > 0 ? "ahead of" : "behind";
    return `The clock of ${replica} is about ${roughly(Math.abs(offset))} ${way} the server's, and so are its times here.`;
  });
  const more =
    wrong.size > named.length ? [`${wrong.size - named.length} more are wrong too.`] : [];
  patch(byId("clocks"), [sentence([...named, ...more].join(" "))]);
  byId("clocks").hidden = !wrong.size;
}

/** @type {(page: Timeline & {query: Query}, isSaved: boolean) => Child[]} */
function emptyPage(page, isSaved) {
  if (page.replicas.length && isFiltered(page.query))
    return [
      make("p", {}, "No episode matches these filters."),
      make("button", { "data-action": "clear" }, "Clear the filters"),
    ];
  if (isSaved) return [make("p", {}, "This file holds no episodes.")];
  if (page.has_expired)
    return [
      make("p", {}, "Every episode that was recorded here has ended, and has expired since."),
      make(
        "p",
        {},
        "A server keeps history if it is started with ",
        make("code", {}, "--data-dir"),
        ".",
      ),
    ];
  const collector = new URL(".", location.href).href.slice(0, -1);
  return [
    make("p", {}, "Nothing has been recorded yet. Have a timely program report here:"),
    make(
      "pre",
      {},
      `let hydralog = hydralog::Hydralog::to_collector("${collector}")?;\n` +
        "hydralog.watch_all::<u64>(worker); // on each worker",
    ),
    make("p", {}, "Or see an example. It takes free ports, and prints the address of its page:"),
    make("pre", {}, "hydralog demo --serve --sql-addr 127.0.0.1:0 --http-addr 127.0.0.1:0"),
  ];
}
