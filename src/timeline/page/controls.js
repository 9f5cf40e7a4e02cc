// What the pointer and the keyboard do outside the graph. This script starts the page.

/** How long the filter waits for the next key, in milliseconds. */
const TYPING_PAUSE = 300;

/** @type {(view: ?View) => void} */
function look(view) {
  state.view = view;
  drawChart();
}

/** As `moved`, for the chart's view. @type {(factor: number, anchor?: number, shift?: number) => void} */
function zoom(factor, anchor = 0.5, shift = 0) {
  if (shown().length) look(moved(state.view ?? fitting(shown()), factor, anchor, shift));
}

/** @type {(element: Element | null | undefined) => void} */
function focusRow(element) {
  if (!(element instanceof HTMLElement)) return;
  element.focus({ preventScroll: true });
  reveal(element);
}

/** @type {(page: number) => void} */
function turnTo(page) {
  page = Math.min(Math.max(Math.round(page) || 1, 1), pageCount(state.page?.matching ?? 0));
  field("page").value = `${page}`;
  choose({ page });
}

/** What each `data-action` does. @type {Record<string, () => void>} */
const ACTIONS = {
  close() {
    choose({ open: "", expanded: false });
    focusRow(byId("rows").querySelector("[tabindex='0']"));
  },
  expand() {
    state.owesRow = true;
    choose({ expanded: !state.query.expanded });
    state.graph?.seekChosen();
  },
  zoom() {
    const episode = openedEpisode();
    if (episode) look(fitting([episode]));
    reveal(rowOf(state.query.open));
  },
  clear() {
    field("text").value = "";
    choose({ ...NO_FILTER, page: 1 });
  },
};

/** What each key does on a row. @type {Record<string, (row: HTMLElement) => void>} */
const ROW_KEYS = {
  ArrowUp: (row) => focusRow(row.previousElementSibling),
  ArrowDown: (row) => focusRow(row.nextElementSibling),
  Home: () => focusRow(byId("rows").firstElementChild),
  End: () => focusRow(byId("rows").lastElementChild),
  ArrowLeft: () => zoom(1, 0, -0.1),
  ArrowRight: () => zoom(1, 0, 0.1),
  "+": () => zoom(0.5),
  "=": () => zoom(0.5),
  "-": () => zoom(2),
  0: () => look(null),
  Enter(row) {
    choose({ open: row.dataset.key });
    byId("detail").focus({ preventScroll: true });
  },
  " ": (row) => choose({ open: row.dataset.key }),
};

/** @returns {void} */
function listenToChoices() {
  let typing = 0;
  byId("text").oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      const text = field("text").value.trim();
      if (text !== state.query.text) choose({ text, page: 1 });
    }, TYPING_PAUSE);
  };
  for (const id of ["health", "replica", "population"])
    byId(id).oninput = () => choose({ [id]: field(id).value, page: 1 });
  byId("path").oninput = () => choose({ path: field("path").checked });
  byId("previous").onclick = () => turnTo(state.query.page - 1);
  byId("next").onclick = () => turnTo(state.query.page + 1);
  byId("page").onchange = () => turnTo(Number(field("page").value));
  byId("axis").onclick = (event) => {
    const sort = targetOf(event, "[data-sort]")?.dataset.sort;
    if (sort) choose({ sort, reverse: sort === state.query.sort && !state.query.reverse, page: 1 });
  };
  document.onclick = (event) => {
    const span = targetOf(event, "[data-span]")?.dataset.span;
    if (span) choose({ span });
    ACTIONS[targetOf(event, "[data-action]")?.dataset.action ?? ""]?.();
  };
  window.onhashchange = () => {
    const before = state.query;
    choose(parseQuery(location.hash));
    field("text").value = state.query.text;
    if (state.query.open !== before.open) byId("detail").focus({ preventScroll: true });
    else if (state.query.operator !== before.operator) state.graph?.seekChosen();
  };
}

/** @returns {void} */
function listenToPointer() {
  const wasDragged = listenToDrags(byId("chart"), ".track", (x) =>
    zoom(1, 0, -x / axisBox().width),
  );
  byId("rows").onclick = (event) => {
    const open = targetOf(event, ".row")?.dataset.key;
    if (open && !wasDragged(event)) choose({ open });
  };
  listenToZoom(byId("chart"), (isIn, { clientX }) =>
    zoom(isIn ? 0.8 : 1.25, (clientX - axisBox().left) / axisBox().width),
  );
  byId("zoom-in").onclick = () => zoom(0.5);
  byId("zoom-out").onclick = () => zoom(2);
  byId("zoom-fit").onclick = () => look(null);
  window.onresize = draw;
}

/** @returns {void} */
function listenToKeys() {
  byId("rows").addEventListener("focusin", (event) => {
    state.cursor = targetOf(event, ".row")?.dataset.key ?? "";
    for (const row of byId("rows").children)
      row.setAttribute("tabindex", row === event.target ? "0" : "-1");
  });
  document.onkeydown = (event) => {
    const row = targetOf(event, "#rows .row");
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Escape" && state.query.open && !targetOf(event, "input")) ACTIONS.close();
    if (!row || !Object.hasOwn(ROW_KEYS, event.key)) return;
    event.preventDefault();
    ROW_KEYS[event.key](row);
  };
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  storage[TOKEN] = field("token").value.trim();
  field("token").value = "";
  poller.restart();
  draw();
};
byId("live").oninput = document.onvisibilitychange = () => isLive() && poller.restart();
byId("live-label").hidden = Boolean(saved);
byId("legend").append(...legend());
field("text").value = state.query.text;
listenToChoices();
listenToPointer();
listenToKeys();
listenToGraphChoices();
listenToCanvas();
state.cursor = state.query.open;
draw();
poller.restart();
