// Draws the chart. Whatever comes from the data is set as text, never as markup.

const byId = (id) => document.getElementById(id);
const embedded = JSON.parse(byId("data").textContent);
const state = {
  data: null,
  episodes: [],
  view: null,
  open: null,
  token: "",
  request: 0,
  dragged: false,
};

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

function button(label, action) {
  return Object.assign(make("button", "", label), { onclick: action });
}

function visible() {
  const [replica, population, text] = ["replica", "population", "text"].map((id) => byId(id).value);
  return state.episodes.filter(
    (e) =>
      (!replica || e.replica === replica) &&
      (!population || e.population === population) &&
      `${e.export_id} ${e.name ?? ""}`.toLowerCase().includes(text.toLowerCase()),
  );
}

// An export that has been hydrated for days should not squeeze everything else into a corner.
function fit(episodes) {
  const isBusy = (e) => e.fate === "live" && !["hydrated", "written"].includes(e.stage);
  const from = episodes.reduce((least, e) => Math.min(least, e.start), Infinity);
  const to = episodes.reduce((most, e) => Math.max(most, isBusy(e) ? e.end : e.last), -Infinity);
  const span = Math.max(to - from, 10);
  return [from - span * 0.01, to + span * 0.04];
}

function bar(episode, percent) {
  const track = make("div", "track");
  for (const { name, from, to } of episode.phases) {
    const [left, right] = [Math.max(percent(from), -1), Math.min(percent(to), 101)];
    if (right < left) continue;
    const phase = make("div", `phase ${name}`);
    Object.assign(phase.style, { left: `${left}%`, width: `${right - left}%` });
    phase.title = `${name}: ${duration(to - from)}`;
    track.append(phase);
  }
  const marks = [episode.fate, episode.superseded && "superseded"].filter((name) => name in MARKS);
  marks.forEach((name, at) => {
    const mark = Object.assign(make("span", "mark", MARKS[name]), { title: name });
    mark.style.left = `calc(${percent(episode.end)}% + ${9 + 14 * at}px)`;
    track.append(mark);
  });
  const hydrating = episode.phases.find((phase) => phase.name === "hydrating");
  const took =
    episode.hydrated_at === null
      ? episode.fate === "live"
        ? "not yet"
        : "never"
      : duration(hydrating.to - hydrating.from);
  const label = make(
    "div",
    "label",
    episode.export_id,
    " ",
    make("small", "", `${episode.name ?? ""} #${episode.dataflow_id}`),
  );
  const row = make(
    "div",
    keyOf(episode) === state.open ? "row open" : "row",
    label,
    track,
    make("div", "took", took),
  );
  Object.assign(row, {
    tabIndex: 0,
    title: `${episode.export_id}: ${episode.stage}, ${episode.fate}`,
  });
  row.dataset.key = keyOf(episode);
  return row;
}

function draw() {
  const episodes = visible();
  const {
    matching,
    episodes: { length: loaded },
  } = state.data;
  const omitted =
    matching > loaded
      ? `; ${(matching - loaded).toLocaleString("en")} more left out (user and notable ones come first)`
      : "";
  byId("status").textContent =
    `${episodes.length.toLocaleString("en")} episode${episodes.length === 1 ? "" : "s"}${omitted}`;
  const focused = document.activeElement?.dataset?.key;
  const [from, to] = state.view ?? fit(episodes);
  const percent = (at) => ((at - from) / (to - from)) * 100;
  const origin = episodes.reduce((least, e) => Math.min(least, e.start), Infinity);
  const ticks = make("div", "track");
  const step = episodes.length ? tickStep(to - from) : 0;
  for (
    let at = Math.max(0, Math.ceil((from - origin) / step)) * step;
    origin + at < to;
    at += step
  ) {
    const tick = make("span", "tick", duration(at));
    tick.style.left = `${percent(origin + at)}%`;
    ticks.append(tick);
  }
  byId("axis").replaceChildren(
    make("div", "label", episodes.length ? `0 is ${isoTime(origin)}` : ""),
    ticks,
    make("div", "took", "hydrated in"),
  );
  const runs = new Map();
  for (const episode of episodes) {
    const run = `${episode.replica} · run ${episode.run}`;
    if (!runs.has(run)) runs.set(run, [make("h3", "", run)]);
    runs.get(run).push(bar(episode, percent));
  }
  const rows = document.createDocumentFragment();
  for (const row of [...runs.values()].flat()) rows.append(row);
  byId("rows").replaceChildren(episodes.length ? rows : make("h3", "", "No episodes to show."));
  if (focused)
    [...byId("rows").children]
      .find((row) => row.dataset.key === focused)
      ?.focus({ preventScroll: true });
  drawDetail(state.episodes.find((episode) => keyOf(episode) === state.open));
}

function drawDetail(episode) {
  byId("detail").hidden = !episode;
  if (!episode) return;
  const facts = [
    ["replica", `${episode.replica}, run ${episode.run}`],
    ["dataflow", episode.dataflow_id],
    ["population", episode.population],
    ["stage", episode.stage],
    ["fate", episode.fate + (episode.superseded ? ", superseded" : "")],
    ["cause", episode.cause],
    ["installed", isoTime(episode.start)],
    ...episode.phases.map(({ name, from, to }) => [`time ${name}`, duration(to - from)]),
    ["details", episode.details],
  ].filter(([, value]) => value !== null);
  const stages = [...STAGES.keys()].filter((stage) =>
    episode.workers.some(([, at]) => at[stage] !== null),
  );
  const cells = (tag, texts) => make("tr", "", ...texts.map((text) => make(tag, "", String(text))));
  const workers = episode.workers.map(([id, at]) =>
    cells("td", [
      id,
      ...stages.map((stage) => (at[stage] === null ? "–" : duration(at[stage] - episode.start))),
    ]),
  );
  byId("detail").replaceChildren(
    button("Close", () => open(null)),
    button("Zoom to it", () => {
      state.view = fit([episode]);
      draw();
    }),
    make("h2", "", `${episode.export_id} ${episode.name ?? ""}`),
    make(
      "dl",
      "",
      ...facts.flatMap(([name, value]) => [make("dt", "", name), make("dd", "", value)]),
    ),
    make(
      "table",
      "",
      make("caption", "", "Time since the first install"),
      cells("th", ["worker", ...stages.map((s) => STAGES[s])]),
      ...workers,
    ),
  );
}

function open(key) {
  state.open = key;
  draw();
}

// Scales the view around the point `anchor` of the way across, then shifts it by `shift` views.
function zoom(factor, anchor = 0.5, shift = 0) {
  if (!visible().length) return;
  const [from, to] = state.view ?? fit(visible());
  const span = Math.min(Math.max((to - from) * factor, 10), 1e17);
  const start = from + (to - from) * anchor - span * (anchor - shift);
  state.view = [start, start + span];
  draw();
}

function load(data) {
  Object.assign(state, {
    data,
    episodes: data.episodes.map((episode) => measure(episode, data.now)),
  });
  const known = new Set([...byId("replica").options].map((option) => option.value));
  for (const replica of data.replicas)
    if (!known.has(replica)) byId("replica").add(new Option(replica, replica));
  draw();
}

async function refresh() {
  const request = ++state.request;
  const filter = new URLSearchParams(
    ["replica", "population", "text"].map((id) => [id, byId(id).value]),
  );
  try {
    const response = await fetch(`timeline.json?${filter}`, {
      headers: state.token ? { authorization: `Bearer ${state.token}` } : {},
    });
    const body = await response.json();
    if (request !== state.request) return;
    byId("login").hidden = response.status !== 401;
    if (response.ok) load(body);
    else
      byId("status").textContent =
        response.status === 401 ? "Enter the server's HTTP token." : body.error;
  } catch {
    byId("status").textContent = "The server does not answer; this is the last that it said.";
  }
}

async function follow() {
  const started = performance.now();
  if ((byId("live").checked && !document.hidden) || !state.data) await refresh();
  setTimeout(follow, Math.max(1000, 3 * (performance.now() - started)));
}

const legend = [
  ...PHASES.filter((name) => name !== "writing").map((name) => [
    make("span", `phase ${name}`),
    name,
  ]),
  ...Object.entries(MARKS).map(([name, mark]) => [`${mark} `, name]),
];
byId("legend").append(...legend.map((parts) => make("span", "", ...parts)));
for (const id of ["replica", "population", "text"]) {
  byId(id).oninput = () => {
    state.view = null;
    if (embedded) draw();
    else refresh();
  };
}
byId("zoom-in").onclick = () => zoom(0.5);
byId("zoom-out").onclick = () => zoom(2);
byId("zoom-fit").onclick = () => {
  state.view = null;
  draw();
};
byId("zoom-fit").title = "Drag the chart to pan; Ctrl and the wheel zoom";
byId("login").onsubmit = (event) => {
  event.preventDefault();
  state.token = byId("token").value;
  refresh();
};
const trackBox = () => byId("axis").children[1].getBoundingClientRect();
byId("chart").addEventListener(
  "wheel",
  (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(event.deltaY < 0 ? 0.8 : 1.25, (event.clientX - trackBox().left) / trackBox().width);
  },
  { passive: false },
);
byId("rows").onpointerdown = () => {
  state.dragged = false;
};
byId("rows").onpointermove = (event) => {
  if (event.buttons !== 1 || !state.view || !event.movementX) return;
  state.dragged = true;
  zoom(1, 0, -event.movementX / trackBox().width);
};
// On release, not on click: a live update may replace the row between the two.
byId("rows").onpointerup = (event) => {
  if (!state.dragged) open(event.target.closest(".row")?.dataset.key ?? state.open);
};
document.onkeydown = (event) => {
  if (event.key === "Escape" && state.data) open(null);
  if (event.key === "Enter" && event.target.dataset.key) open(event.target.dataset.key);
};
byId("live-label").hidden = Boolean(embedded);
if (embedded) load(embedded);
else follow();
