// The chart: its heading, and a row for each episode.

/** @type {Record<string, string>} */
const MARKS = { dropped: "■", lost: "✕", superseded: "↻" };

/** @type {(name: string) => string} */
const phaseClass = (name) => `phase ${name.replace("write ", "")}`;

/** @type {(kind: string) => HTMLElement} */
const findingMark = (kind) => make("b", { class: "finding" }, kindInWords(kind));

/** The gravest, and how many more. @type {(kinds: string[]) => Child} */
function rowMark([first, ...more]) {
  if (!first) return false;
  const mark = findingMark(more.length ? `${first} +${more.length}` : first);
  mark.title = `Findings: ${[first, ...more].map(kindInWords).join(", ")}`;
  return mark;
}

/** @returns {HTMLElement[]} */
function legend() {
  const phases = ["queued", "hydrating", "hydrated", "write blocked", "written"];
  return [
    ...phases.map((name) => make("span", {}, make("span", { class: phaseClass(name) }), name)),
    ...Object.entries(MARKS).map(([name, mark]) => make("span", {}, `${mark} ${name}`)),
  ];
}

/**
 * Each column's button sorts by it. Times on the axis count from `origin`.
 * @type {(query: Query, view: View, origin: number, pixels: number) => HTMLElement[]}
 */
function heading(query, view, origin, pixels) {
  /** @type {(sort: string, label: string) => HTMLElement} */
  const sorter = (sort, label) =>
    make(
      "button",
      { "data-sort": sort, "aria-pressed": String(sort === query.sort) },
      label + (sort !== query.sort ? "" : query.reverse ? " ▴" : " ▾"),
    );
  return [
    make("div", { class: "label" }, sorter("export", "export")),
    make("div", { class: "run" }, sorter("replica", "replica, and its start")),
    make("div", { class: "health" }, sorter("health", "health")),
    make(
      "div",
      { class: "times" },
      sorter("installed", `installed; 0 is ${dateTime(origin)} UTC`),
      make("div", { class: "track" }, ...tickLabels(view, origin, pixels)),
    ),
    make("div", { class: "took" }, sorter("took", "hydrated in")),
  ];
}

/** @type {(episode: Episode, view: View) => HTMLElement} */
function track(episode, view) {
  const phases = episode.phases.map((phase) => {
    const left = Math.max(percentOf(view, phase.from), -1);
    const right = Math.min(percentOf(view, phase.to), 101);
    const title = `${phase.name}: ${phaseLength(episode, phase)}`;
    const style = `left:${left}%;width:${right - left}%`;
    return right >= left && make("div", { class: phaseClass(phase.name), title, style });
  });
  const fates = [episode.fate, episode.superseded ? "superseded" : ""].filter(
    (fate) => fate in MARKS,
  );
  const marks = fates.map((title, at) => {
    const style = `left:calc(${percentOf(view, endOf(episode))}% + ${9 + 14 * at}px)`;
    return make("span", { class: "mark", title, style }, MARKS[title]);
  });
  return make("div", { class: "track times" }, ...phases, ...marks);
}

/**
 * Only the row that `isCursor` is a stop for Tab. The arrow keys reach the rest.
 * @type {(episode: Episode, query: Query, view: View, isCursor: boolean) => HTMLElement}
 */
function row(episode, query, view, isCursor) {
  const names = [episode.export_id, episode.name].filter((name) => name !== null);
  const condition = [episode.health, ...episode.findings.map(kindInWords), tookInWords(episode)];
  const step = query.path ? episode.critical_step : null;
  return make(
    "div",
    {
      class: query.path ? (step ? "row critical" : "row aside") : "row",
      role: "option",
      tabindex: isCursor ? "0" : "-1",
      "data-key": keyOf(episode),
      "aria-label": [...names, `on ${episode.replica}`, ...condition].join(", "),
      "aria-selected": String(keyOf(episode) === query.open),
    },
    make(
      "div",
      { class: "label" },
      step !== null &&
        make("b", { class: "step", title: "its step on the critical path" }, `${step}`),
      ...names.map(clipped),
      make("small", {}, `#${episode.dataflow_id}`),
      rowMark(episode.findings),
    ),
    make(
      "div",
      { class: "run" },
      clipped(episode.replica),
      make("small", { title: `run ${episode.run}` }, dateTime(episode.run_began_at)),
    ),
    make("div", { class: episode.is_in_trouble ? "health trouble" : "health" }, episode.health),
    track(episode, view),
    make("div", { class: "took" }, tookInWords(episode)),
  );
}
