// What the pointer and the keyboard do. This script starts the page.

/** How long the filter waits for the next key, in milliseconds. */
const TYPING_PAUSE = 300;
/** How far the pointer moves, in pixels, before a click becomes a drag. */
const DRAG_DISTANCE = 4;

/** @type {(event: Event, selector: string) => ?HTMLElement} */
const targetOf = (event, selector) =>
  event.target instanceof Element ? event.target.closest(selector) : null;

/** @type {(key: string) => Element | undefined} */
const rowOf = (key) =>
  [...byId("rows").children].find((own) => own.getAttribute("data-key") === key);

/** @type {(view: ?View) => void} */
function look(view) {
  state.view = view;
  draw();
}

/** As `moved`, for the chart's view. @type {(factor: number, anchor?: number, shift?: number) => void} */
function zoom(factor, anchor = 0.5, shift = 0) {
  if (shown().length) look(moved(state.view ?? fitting(shown()), factor, anchor, shift));
}

/** Scrolls it clear of the heading and the panel. @type {(element: Element | undefined) => void} */
function reveal(element) {
  const { style } = document.documentElement;
  style.scrollPaddingTop = `${byId("top").offsetHeight}px`;
  style.scrollPaddingBottom = `${byId("detail").offsetHeight}px`;
  element?.scrollIntoView({ block: "nearest" });
}

/** @type {(element: Element | null | undefined) => void} */
function focusRow(element) {
  if (!(element instanceof HTMLElement)) return;
  element.focus({ preventScroll: true });
  reveal(element);
}

/** @type {(key: string) => void} */
function openEpisode(key) {
  choose({ open: key });
  reveal(rowOf(key));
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
    choose({ open: "" });
    focusRow(byId("rows").querySelector("[tabindex='0']"));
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

/** What each key does on a row. @type {Record<string, (own: HTMLElement) => void>} */
const ROW_KEYS = {
  ArrowUp: (own) => focusRow(own.previousElementSibling),
  ArrowDown: (own) => focusRow(own.nextElementSibling),
  Home: () => focusRow(byId("rows").firstElementChild),
  End: () => focusRow(byId("rows").lastElementChild),
  ArrowLeft: () => zoom(1, 0, -0.1),
  ArrowRight: () => zoom(1, 0, 0.1),
  "+": () => zoom(0.5),
  "=": () => zoom(0.5),
  "-": () => zoom(2),
  0: () => look(null),
  Enter(own) {
    openEpisode(own.dataset.key ?? "");
    byId("detail").focus({ preventScroll: true });
  },
  " ": (own) => openEpisode(own.dataset.key ?? ""),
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
  document.onclick = (event) => ACTIONS[targetOf(event, "[data-action]")?.dataset.action ?? ""]?.();
  window.onhashchange = () => {
    const wasOpen = state.query.open;
    choose(parseQuery(location.hash));
    field("text").value = state.query.text;
    if (state.query.open !== wasOpen) byId("detail").focus({ preventScroll: true });
  };
}

/** @returns {void} */
function listenToPointer() {
  /** Where the pointer was last, while it is down on a track. @type {?number} */
  let held = null;
  let isDrag = false;
  byId("chart").onpointerdown = (event) => {
    [held, isDrag] = [
      event.button === 0 && targetOf(event, ".track") ? event.clientX : null,
      false,
    ];
  };
  window.onpointermove = ({ clientX }) => {
    if (held === null || (!isDrag && Math.abs(clientX - held) < DRAG_DISTANCE)) return;
    zoom(1, 0, (held - clientX) / axisBox().width);
    [held, isDrag] = [clientX, true];
  };
  window.onpointerup = window.onpointercancel = () => (held = null);
  byId("rows").onclick = (event) => {
    const key = targetOf(event, ".row")?.dataset.key;
    if (key && !isDrag) openEpisode(key);
  };
  /** @type {(event: WheelEvent) => void} */
  const wheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(event.deltaY < 0 ? 0.8 : 1.25, (event.clientX - axisBox().left) / axisBox().width);
  };
  byId("chart").addEventListener("wheel", wheel, { passive: false });
  byId("zoom-in").onclick = () => zoom(0.5);
  byId("zoom-out").onclick = () => zoom(2);
  byId("zoom-fit").onclick = () => look(null);
  window.onresize = draw;
}

/** @returns {void} */
function listenToKeys() {
  byId("rows").addEventListener("focusin", (event) => {
    state.cursor = targetOf(event, ".row")?.dataset.key ?? "";
    for (const own of byId("rows").children)
      own.setAttribute("tabindex", own === event.target ? "0" : "-1");
  });
  document.onkeydown = (event) => {
    const own = targetOf(event, "#rows .row");
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Escape" && state.query.open && !targetOf(event, "input")) ACTIONS.close();
    if (!own || !Object.hasOwn(ROW_KEYS, event.key)) return;
    event.preventDefault();
    ROW_KEYS[event.key](own);
  };
}

/** @returns {void} */
function refresh() {
  pagePoller.restart();
  openedPoller.restart();
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  storage[TOKEN] = field("token").value.trim();
  field("token").value = "";
  refresh();
};
byId("live").oninput = document.onvisibilitychange = () => isLive() && refresh();
byId("live-label").hidden = Boolean(saved);
byId("legend").append(...legend());
field("text").value = state.query.text;
listenToChoices();
listenToPointer();
listenToKeys();
draw();
refresh();
