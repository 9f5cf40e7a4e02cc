// The page's state, and drawing all of it from that.

const HEALTHS = [
  ...["degraded", "unknown", "waiting", "hydrating", "writing", "lagging", "ready"],
  ...["superseded", "dropped", "lost"],
];

/** The data of a saved file; null on the live page. @type {?Timeline} */
const saved = JSON.parse(byId("data").textContent ?? "null");
const source = saved ? savedSource(saved) : askServer;
/** A file of events is replayed up to its last event, and its host may have lived on after that. */
const savedAt = saved?.episodes.reduce(
  (at, e) => Math.max(at, e.clock_offset ? 0 : endOf(e)),
  saved.now,
);

const state = {
  query: parseQuery(location.hash),
  /** The last answer, and the query that it answers. @type {(Timeline & {query: Query}) | null} */
  page: null,
  /** The opened episode's graph, if it has one. @type {?GraphView} */
  graph: null,
  /** Null while the chart fits its rows. @type {?View} */
  view: null,
  /** The key of the row that Tab reaches. */
  cursor: "",
  /** Whether the opened episode's row is yet to be scrolled into sight. */
  owesRow: true,
};

/** @type {(matching: number) => number} */
const pageCount = (matching) => Math.max(1, Math.ceil(matching / PAGE_ROWS));

/** @type {() => boolean} */
const isLive = () => !saved && field("live").checked && !document.hidden;

/** @type {(signal: AbortSignal) => Promise<void>} */
async function loadPage(signal) {
  const query = state.query;
  const page = await source(query, signal);
  signal.throwIfAborted();
  if (query.page > pageCount(page.matching)) choose({ page: pageCount(page.matching) });
  else state.page = { ...page, query };
}

const poller = new Poller(loadPage, isLive, draw);

/** @type {(changes: Partial<Query>) => void} */
function setQuery(changes) {
  state.query = { ...state.query, ...changes };
  history.replaceState(null, "", fragmentOf(state.query));
}

/** Changes the query and the URL, and fetches what that needs. @type {(changes: Partial<Query>) => void} */
function choose(changes) {
  const before = state.query;
  const opens = changes.open !== undefined && changes.open !== before.open;
  setQuery(opens ? { ...NO_VIEW, ...changes } : changes);
  const after = state.query;
  if (rowsOf({ ...before, path: after.path }) !== rowsOf(after)) {
    state.view = null;
    byId("chart").scrollTo(0, 0);
  }
  if (opens) {
    [state.cursor, state.owesRow] = [after.open || state.cursor, true];
    closeGraph();
    byId("detail").scrollTo(0, 0);
  }
  if (rowsOf(before) !== rowsOf(after) || (opens && after.open)) poller.restart();
  draw();
}

/** Explained; null if it is not recorded, and undefined until that is known. @type {() => Episode | null | undefined} */
const opened = () =>
  state.query.open && state.page?.query.open === state.query.open
    ? (state.page.opened ?? null)
    : undefined;

/** The page's episodes, after the opened one if that is not among them. @type {() => Episode[]} */
function shown() {
  const [episodes, guest] = [state.page?.episodes ?? [], opened()];
  const isListed = episodes.some((episode) => keyOf(episode) === state.query.open);
  return guest && !isListed ? [guest, ...episodes] : episodes;
}

/** @type {() => ?Episode} */
const openedEpisode = () => opened() ?? shown().find((e) => keyOf(e) === state.query.open) ?? null;

/** @type {(key: string) => Element | undefined} */
const rowOf = (key) =>
  [...byId("rows").children].find((row) => row.getAttribute("data-key") === key);

/** Scrolls it clear of the heading. @type {(row: Element | undefined) => void} */
function reveal(row) {
  byId("chart").style.scrollPaddingTop = `${byId("axis").offsetHeight}px`;
  row?.scrollIntoView({ block: "nearest" });
}

/** @type {() => DOMRect} */
const axisBox = () =>
  (byId("axis").querySelector(".track") ?? byId("axis")).getBoundingClientRect();

/** @returns {void} */
function draw() {
  const { page, query } = state;
  const isOpen = query.open !== "" && (page !== null || !needsToken(poller.failure));
  byId("detail").hidden = !isOpen;
  document.body.classList.toggle("expanded", isOpen && query.expanded);
  drawNotice(poller.failure, page);
  drawClocks(shown());
  drawChoices();
  drawChart();
  byId("empty").hidden = page?.matching !== 0;
  patch(byId("empty"), page?.matching === 0 ? emptyPage(page, Boolean(saved)) : []);
  if (isOpen) drawOpened();
  if (state.owesRow && page && rowOf(query.open)) reveal(rowOf(query.open));
  state.owesRow &&= !rowOf(query.open) || opened() === undefined;
}

/** @returns {void} */
function drawOpened() {
  const episode = openedEpisode();
  const graph = episode?.explanation?.interior?.graph;
  const gone = saved ? "This episode is not in this file." : "This episode is no longer recorded.";
  byId("graph").hidden = !graph;
  drawPanel(state.query, episode, opened() === null ? gone : "Asking…", Boolean(saved));
  if (!graph) return closeGraph();
  state.graph ??= new GraphView(episode, graph);
  // From then on they are the reader's, so that news does not move them.
  const { operator, colour } = state.query;
  if (!operator || !COLOURS.includes(colour)) {
    const telling = state.graph.defaults();
    setQuery({
      operator: operator || telling.operator,
      colour: COLOURS.includes(colour) ? colour : telling.colour,
    });
  }
  state.graph.show(episode, graph, state.query);
}

/** @returns {void} */
function closeGraph() {
  layouter.cancel();
  state.graph = null;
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
    ["finding", `with a finding (${grouped(count("finding"))})`],
    ...HEALTHS.filter(count).map((health) => [health, `${health} (${grouped(count(health))})`]),
    ["critical", "on a critical path"],
  ]);
  drawOptions("replica", [
    ["", "all replicas"],
    ...(page?.replicas ?? []).map((name) => [name, visible(name)]),
  ]);
  field("population").value = query.population;
  field("path").checked = query.path;
  const pages = pageCount(page?.matching ?? 0);
  byId("pager").hidden = pages === 1;
  patch(byId("pages"), [grouped(pages)]);
  if (document.activeElement !== byId("page")) field("page").value = `${query.page}`;
  if (!page) return;
  const leftOut = saved ? saved.matching - saved.episodes.length : 0;
  /** Of a file's episodes, `--limit` may have left some out. @type {(health: string, words: string) => Child} */
  const counted = (health, words) => {
    const all = saved && !isFiltered(page.query) ? (saved.healths[health] ?? 0) : count(health);
    const ofAll = all > count(health) ? ` of the ${grouped(all)}` : "";
    return !page.query.health && all > 0 && `, ${grouped(count(health))}${ofAll} ${words}`;
  };
  patch(byId("status"), [
    `${grouped(page.matching)} episode${page.matching === 1 ? "" : "s"}`,
    counted("trouble", "in trouble"),
    counted("finding", "with a finding"),
    leftOut > 0 && `; ${grouped(leftOut)} more were left out of this file by --limit`,
  ]);
  patch(byId("as-of"), [page.now > 0 && `as of ${dateTime(savedAt ?? page.now)} UTC`]);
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
