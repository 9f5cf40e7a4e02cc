// The opened episode: why it is as it is, what it reads, what it cost, and its workers.

/** How many colours tell workers apart, before they repeat. */
const WORKER_COLOURS = 4;

/** @type {(id: string, title: string, ...children: Child[]) => HTMLElement} */
const section = (id, title, ...children) =>
  make("section", { id, "data-key": id }, make("h3", {}, title), ...children);

/** A link that opens another episode. @type {(query: Query, key: Key, text: string) => HTMLElement} */
const episodeLink = (query, key, text) =>
  make("a", { href: fragmentOf({ ...query, open: keyOf(key) }) }, text);

/** A bar beside a label. @type {(label: Child, micros: number, parts: Child[]) => HTMLElement} */
const gauge = (label, micros, parts) =>
  make(
    "div",
    { class: "gauge" },
    make("span", {}, label),
    make("div", { class: "parts" }, ...parts),
    make("span", { class: "faint" }, duration(micros)),
  );

/** @type {(micros: number, most: number) => string} */
const widthOf = (micros, most) => `width:${(100 * micros) / Math.max(most, 1)}%`;

/** @type {(operators: Operator[]) => HTMLElement[]} */
function operatorBars(operators) {
  return operators.map(({ operator, address, location, busy_micros, workers }) => {
    const parts = workers.map(([id, micros]) => {
      const title = `worker ${id}: ${duration(micros)}`;
      const style = widthOf(micros, operators[0].busy_micros);
      return make("span", { class: `worker-${id % WORKER_COLOURS}`, title, style }, `${id}`);
    });
    return gauge(`${operator} ${location ?? address ?? ""}`, busy_micros, parts);
  });
}

/** @type {(earlier: Hydration[], query: Query) => HTMLElement[]} */
function earlierBars(earlier, query) {
  const most = Math.max(...earlier.map((hydration) => hydration.took_micros));
  return earlier.map(({ episode, hydrated_at, took_micros }) =>
    gauge(episodeLink(query, episode, `${dateTime(hydrated_at)} UTC`), took_micros, [
      make("span", { class: "worker-0", style: widthOf(took_micros, most) }),
    ]),
  );
}

/** @type {(explanation: Explanation, query: Query) => Child[]} */
function explained({ why, dependencies, operators, earlier }, query) {
  const links = dependencies.map(({ export_id, episode }) =>
    make(
      "li",
      {},
      episode ? episodeLink(query, episode, export_id) : `${export_id} (not recorded)`,
    ),
  );
  return [
    section("why", "Why", ...why.map((line) => make("p", {}, line))),
    operators.length > 0 &&
      section("operators", "Costliest operators, split by worker", ...operatorBars(operators)),
    links.length > 0 && section("reads", "It reads", make("ul", {}, ...links)),
    earlier.length > 0 && section("earlier", "Earlier hydrations", ...earlierBars(earlier, query)),
  ];
}

/** The silent ones come first. @type {(episode: Episode) => HTMLElement} */
function workerTable({ workers, silent_workers, installed_at }) {
  const stages = [...STAGES.keys()].filter((stage) => workers.some(([, at]) => at[stage] !== null));
  /** @type {(tag: string, texts: string[]) => HTMLElement} */
  const cells = (tag, texts) => make("tr", {}, ...texts.map((text) => make(tag, {}, text)));
  /** @type {(at: ?number) => string} */
  const since = (at) => (at === null ? "–" : duration(at - installed_at));
  const silent = silent_workers.map((id) =>
    make(
      "tr",
      { class: "trouble" },
      make("td", {}, `${id}`),
      make("td", { colspan: `${stages.length}` }, "silent: it has said nothing of this episode"),
    ),
  );
  return make(
    "table",
    {},
    cells("th", ["worker", ...stages.map((stage) => STAGES[stage])]),
    ...silent,
    ...workers.map(([id, at]) =>
      cells("td", [`${id}`, ...stages.map((stage) => since(at[stage]))]),
    ),
  );
}

/** @type {(episode: Episode) => HTMLElement} */
function factList(episode) {
  const facts = [
    ["replica", episode.replica],
    ["run", `began ${dateTime(episode.run_began_at)} UTC; number ${episode.run}`],
    ["population", episode.population],
    ["stage", episode.stage],
    ["fate", episode.fate + (episode.superseded ? ", superseded" : "")],
    ["cause", episode.cause],
    ["installed", `${dateTime(episode.installed_at)} UTC`],
    ...episode.phases.map((phase) => [`time ${phase.name}`, phaseLength(episode, phase)]),
    ["details", episode.details],
  ];
  const known = facts.filter(([, value]) => value !== null);
  return make(
    "dl",
    {},
    ...known.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]),
  );
}

/**
 * The panel for `query.open`. Until it is explained, `instead` says why it is not.
 * @type {(query: Query, episode: ?Episode, instead: string) => HTMLElement}
 */
function panel(query, episode, instead) {
  const key = episode ?? parseKey(query.open);
  const names = [key?.export_id, episode?.name].flatMap((name) =>
    name ? [clipped(name), " "] : [],
  );
  return make(
    "div",
    { "data-key": query.open },
    make(
      "div",
      { class: "title" },
      make("h2", { class: "label" }, ...names, `#${key?.dataflow_id}`),
      make("button", { "data-action": "zoom", ...(episode ? {} : { disabled: "" }) }, "Zoom to it"),
      make("button", { "data-action": "close" }, "Close"),
    ),
    make(
      "div",
      { class: "sections" },
      ...(episode?.explanation
        ? explained(episode.explanation, query)
        : [section("why", "Why", make("p", { class: "faint" }, instead))]),
      episode &&
        section("workers", "Each worker's time since the first install", workerTable(episode)),
      episode && section("facts", "Facts", factList(episode)),
    ),
  );
}
