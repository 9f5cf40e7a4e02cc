// The opened episode in words and tables: its findings, why it is as it is, what it cost, and its workers.

/** How many colours tell workers apart, before they repeat. */
const WORKER_COLOURS = 4;

/** A link that opens another episode. @type {(query: Query, key: Key, text: string) => HTMLElement} */
const episodeLink = (query, key, text) =>
  make("a", { href: fragmentOf({ ...query, ...NO_VIEW, open: keyOf(key) }) }, sentence(text));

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
    return gauge(sentence(`${operator} ${location ?? address ?? ""}`), busy_micros, parts);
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

/** @type {(finding: Finding, graph: ?Graph) => HTMLElement} */
function findingItem({ kind, address, explanation, advice }, graph) {
  const isDrawn = graph?.operators.some((operator) => operator.address === address);
  return make(
    "li",
    { "data-key": `${kind} ${address}` },
    make("p", {}, findingMark(kind), " ", sentence(explanation)),
    make(
      "p",
      { class: "advice" },
      sentence(`${advice} `),
      Boolean(isDrawn) && make("button", { "data-operator": address ?? "" }, "Show in the graph"),
    ),
  );
}

/** @type {(explanation: Explanation) => Child} */
function findingList({ findings, interior }) {
  const items = findings.map((finding) => findingItem(finding, interior?.graph ?? null));
  return items.length > 0 && section("findings", "Findings", make("ol", {}, ...items));
}

/** What `why` says, less the findings, which have a section of their own. @type {(explanation: Explanation) => HTMLElement[]} */
function whyLines({ why, findings }) {
  /** @type {(line: string) => boolean} */
  const isOfFinding = (line) =>
    findings.some(
      ({ explanation, advice }) => line.endsWith(explanation) || line.trim() === advice,
    );
  return why
    .filter((line) => !isOfFinding(line))
    .map((line) => {
      const indent = line.length - line.trimStart().length;
      return make("p", { style: `--indent:${indent}` }, sentence(line.trimStart()));
    });
}

/** `unknown` is said of a dependency that has no episode. @type {(explanation: Explanation, query: Query, unknown: string) => Child[]} */
function background({ dependencies, operators, earlier }, query, unknown) {
  const links = dependencies.map(({ export_id, episode }) =>
    make(
      "li",
      {},
      episode ? episodeLink(query, episode, export_id) : sentence(`${export_id} (${unknown})`),
    ),
  );
  return [
    operators.length > 0 &&
      section(
        "operators",
        "Hydration's costliest operators, by worker",
        ...operatorBars(operators),
      ),
    links.length > 0 && section("reads", "It reads", make("ul", {}, ...links)),
    earlier.length > 0 && section("earlier", "Earlier hydrations", ...earlierBars(earlier, query)),
  ];
}

/** The silent ones come first. @type {(episode: Episode) => HTMLElement} */
function workerTable({ workers, silent_workers, installed_at }) {
  const stages = [...STAGES.keys()].filter((stage) => workers.some(([, at]) => at[stage] !== null));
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
    ...known.flatMap(([name, value]) => [
      make("dt", {}, name),
      make("dd", {}, sentence(value ?? "")),
    ]),
  );
}

/** @type {(query: Query, episode: ?Episode) => Child[]} */
function panelTitle(query, episode) {
  const key = episode ?? parseKey(query.open);
  const names = [key?.export_id, episode?.name].flatMap((name) =>
    name ? [clipped(name), " "] : [],
  );
  const canZoom = episode && !query.expanded;
  return [
    make("h2", { class: "label" }, ...names, `#${key?.dataflow_id}`),
    make("button", { "data-action": "zoom", ...(canZoom ? {} : { disabled: "" }) }, "Zoom to it"),
    make("button", { "data-action": "expand" }, query.expanded ? "Shrink" : "Expand"),
    make("button", { "data-action": "close" }, "Close"),
  ];
}

/**
 * Draws all of the panel but its graph. Until the episode is explained, `instead` says why it is not.
 * @type {(query: Query, episode: ?Episode, instead: string, isSaved: boolean) => void}
 */
function drawPanel(query, episode, instead, isSaved) {
  const explanation = episode?.explanation;
  const samples = explanation?.interior?.samples ?? [];
  const noRoom =
    "This file had no room for its graph and its samples. Save it alone, with --filter.";
  const unknown = isSaved ? "not in this file" : "not recorded";
  patch(byId("title"), panelTitle(query, episode));
  const findings = explanation ? findingList(explanation) : null;
  const lines = explanation ? whyLines(explanation) : [make("p", { class: "faint" }, instead)];
  const why = section("why", "Why", ...lines);
  patch(byId("lead"), [findings || why]);
  const pixels = byId("lead").children[0].clientWidth;
  patch(byId("rest"), [
    explanation?.interior === null && section("course", "Graph", make("p", {}, noRoom)),
    episode && samples.length > 0 && course(episode, samples, query.span, pixels),
    findings && why,
    ...(explanation ? background(explanation, query, unknown) : []),
    episode &&
      section("workers", "Each worker's time since the first install", workerTable(episode)),
    episode && section("facts", "Facts", factList(episode)),
  ]);
}
