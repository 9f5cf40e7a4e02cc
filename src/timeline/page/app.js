// The page's state, and drawing all of it from that.

const HEALTHS = [
  ...["degraded", "unknown", "waiting", "hydrating", "writing", "lagging", "ready"],
  ...["superseded", "dropped", "lost"],
];

/** The data of a saved file; null on the live page. @type {?Timeline} */
const saved = JSON.parse(byId("data").textContent ?? "null");
const source = saved ? savedSource(saved) : SERVER;

const state = {
  query: parseQuery(location.hash),
  /** The last answer, and the query that it answers. @type {(Timeline & {query: Query}) | null} */
  page: null,
  /** The opened episode; null if it is not recorded. @type {Episode | null | undefined} */
  opened: undefined,
  /** Null while the chart fits its rows. @type {?View} */
  view: null,
  /** The key of the row that Tab reaches. */
  cursor: "",
};

/** @type {(matching: number) => number} */
const pageCount = (matching) => Math.max(1, Math.ceil(matching / PAGE_ROWS));

/** @type {() => boolean} */
const isLive = () => !saved && field("live").checked && !document.hidden;

/** @type {(signal: AbortSignal) => Promise<void>} */
async function loadPage(signal) {
  const query = state.query;
  const page = await source.page(query, signal);
  signal.throwIfAborted();
  if (query.page > pageCount(page.matching)) choose({ page: pageCount(page.matching) });
  else state.page = { ...page, query };
}

/** @type {(signal: AbortSignal) => Promise<void>} */
async function loadOpened(signal) {
  const opened = state.query.open ? await source.episode(state.query.open, signal) : undefined;
  signal.throwIfAborted();
  state.opened = opened;
}

const pagePoller = new Poller(loadPage, isLive, draw);
const openedPoller = new Poller(loadOpened, () => isLive() && state.query.open !== "", draw);

/** Changes the query and the URL, and fetches what that needs. @type {(changes: Partial<Query>) => void} */
function choose(changes) {
  const [before, after] = [state.query, { ...state.query, ...changes }];
  state.query = after;
  history.replaceState(null, "", fragmentOf(after));
  if (fragmentOf({ ...before, open: after.open }) !== fragmentOf(after)) {
    if (before.path === after.path) state.view = null;
    pagePoller.restart();
  }
  if (before.open !== after.open) {
    [state.opened, state.cursor] = [undefined, after.open || state.cursor];
    openedPoller.restart();
  }
  draw();
}

/** The page's episodes, after the opened one if that is not among them. @type {() => Episode[]} */
function shown() {
  const episodes = state.page?.episodes ?? [];
  const isListed = episodes.some((episode) => keyOf(episode) === state.query.open);
  return state.opened && !isListed ? [state.opened, ...episodes] : episodes;
}

/** @type {() => ?Episode} */
const openedEpisode = () =>
  state.opened ?? shown().find((e) => keyOf(e) === state.query.open) ?? null;

/** @type {() => DOMRect} */
const axisBox = () =>
  (byId("axis").querySelector(".track") ?? byId("axis")).getBoundingClientRect();

/** @returns {void} */
function draw() {
  drawNotice();
  drawChoices();
  drawChart();
  drawEmpty();
  const gone = saved ? "This episode is not in this file." : "This episode is no longer recorded.";
  const instead =
    state.opened === null ? gone : saved ? "This file has no explanations." : "Asking…";
  byId("detail").hidden = !state.query.open;
  patch(byId("detail"), state.query.open ? [panel(state.query, openedEpisode(), instead)] : []);
}

/** @returns {void} */
function drawNotice() {
  const failure = pagePoller.failure ?? openedPoller.failure;
  const needsToken = failure instanceof Refusal && failure.status === 401;
  let notice = "The server does not answer.";
  if (needsToken)
    notice = storage[TOKEN] ? "The server refused that token." : "Enter the server's HTTP token.";
  else if (failure instanceof Refusal) notice = `The server failed to answer: ${failure.message}.`;
  const age = state.page ? ` What you see is from ${dateTime(state.page.now)} UTC.` : "";
  patch(byId("notice"), [failure && notice + age]);
  byId("notice").hidden = !failure;
  byId("login").hidden = !needsToken;
  document.body.classList.toggle("stale", Boolean(failure));
}

/** @type {(id: "health" | "replica", options: string[][]) => void} */
function drawOptions(id, options) {
  const chosen = state.query[id];
  if (!options.some(([value]) => value === chosen)) options.push([chosen, chosen]);
  patch(
    byId(id),
    options.map(([value, label]) => make("option", { value, "data-key": `=${value}` }, label)),
  );
  field(id).value = chosen;
}

/** @returns {void} */
function drawChoices() {
  const { page, query } = state;
  /** @type {(health: string) => number} */
  const count = (health) => page?.healths[health] ?? 0;
  drawOptions("health", [
    ["", "any health"],
    ["trouble", `in trouble (${grouped(count("trouble"))})`],
    ...HEALTHS.filter(count).map((health) => [health, `${health} (${grouped(count(health))})`]),
    ["critical", "on a critical path"],
  ]);
  drawOptions("replica", [
    ["", "all replicas"],
    ...(page?.replicas ?? []).map((own) => [own, own]),
  ]);
  field("population").value = query.population;
  field("path").checked = query.path;
  const pages = pageCount(page?.matching ?? 0);
  byId("pager").hidden = pages === 1;
  patch(byId("pages"), [grouped(pages)]);
  if (document.activeElement !== byId("page")) field("page").value = `${query.page}`;
  if (!page) return;
  const leftOut = saved ? saved.matching - saved.episodes.length : 0;
  patch(byId("status"), [
    `${grouped(page.matching)} episode${page.matching === 1 ? "" : "s"}`,
    !page.query.health && count("trouble") > 0 && `, ${grouped(count("trouble"))} in trouble`,
    leftOut > 0 && `; ${grouped(leftOut)} more were left out of this file by --limit`,
  ]);
  patch(byId("as-of"), [page.now > 0 && `as of ${dateTime(page.now)} UTC`]);
}

/** @returns {void} */
function drawChart() {
  const episodes = shown();
  byId("axis").hidden = !episodes.length;
  if (!episodes.length) return patch(byId("rows"), []);
  const view = state.view ?? fitting(episodes);
  const origin = Math.min(...episodes.map((episode) => episode.installed_at));
  // The axis has its width only once it has been drawn.
  if (!byId("axis").firstChild) patch(byId("axis"), heading(state.query, view, origin, 0));
  patch(byId("axis"), heading(state.query, view, origin, axisBox().width));
  const cursor = episodes.find((episode) => keyOf(episode) === state.cursor) ?? episodes[0];
  const rows = episodes.map((episode) => row(episode, state.query, view, episode === cursor));
  if (episodes !== state.page?.episodes) {
    rows[0].classList.add("guest");
    rows[0].title = "Opened, but not among the rows of this page";
  }
  patch(byId("rows"), rows);
}

/** @returns {void} */
function drawEmpty() {
  byId("empty").hidden = state.page?.matching !== 0;
  if (state.page?.replicas.length && isFiltered(state.page.query))
    return patch(byId("empty"), [
      make("p", {}, "No episode matches these filters."),
      make("button", { "data-action": "clear" }, "Clear the filters"),
    ]);
  if (saved) return patch(byId("empty"), [make("p", {}, "This file holds no episodes.")]);
  const collector = new URL(".", location.href).href.slice(0, -1);
  patch(byId("empty"), [
    make("p", {}, "Nothing has been recorded yet. Have a timely program report here:"),
    make(
      "pre",
      {},
      `let hydralog = hydralog::Hydralog::to_collector("${collector}")?;\n` +
        "hydralog.watch_all::<u64>(worker); // on each worker",
    ),
    make("p", {}, "Or see an example, with ", make("code", {}, "hydralog demo --serve"), "."),
  ]);
}
