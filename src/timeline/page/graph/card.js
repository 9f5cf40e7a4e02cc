// What is said of the chosen operator: its line, its callers, what is wrong with it, and each worker's share.

/** @type {(title: string, places: string[]) => Child[]} */
const placeList = (title, places) =>
  places.length
    ? [make("h3", {}, title), make("ol", {}, ...places.map((it) => make("li", {}, sentence(it))))]
    : [];

/** Those that read alike are given once. @type {(holds: Hold[]) => Child[]} */
function holdsOf(holds) {
  const alike = Map.groupBy(holds, ({ worker: _, ...rest }) => JSON.stringify(rest));
  return [...alike.values()].flatMap((same) => {
    const [{ cause, explanation, worker_at }] = same;
    const workers = same.flatMap((hold) => hold.worker ?? []).sort((a, b) => a - b);
    const where = workers.length ? ` on worker${workers.length > 1 ? "s" : ""} ` : "";
    const words = where + workers.join(", ") + (explanation ? `: ${explanation}` : "");
    return [
      make("p", {}, make("b", { class: "trouble" }, `Blocker, ${cause}`), sentence(words)),
      ...placeList("The worker is at", worker_at),
    ];
  });
}

/** @type {(shares: Share[], measure: Measure) => HTMLElement} */
function shareTable(shares, measure) {
  const most = Math.max(1, ...shares.map((share) => share[measure.field] ?? 0));
  /** @type {(amount: ?number, inWords: (amount: number) => string) => string} */
  const known = (amount, inWords) => (amount === null ? "–" : inWords(amount));
  const rows = shares.map((share) => {
    const { worker, busy_micros, records_in, records_out, records, bytes } = share;
    const isInBytes = bytes !== null && measure.field !== "records";
    const held = isInBytes ? inBytes(bytes) : known(records, inShort);
    const flow = [inShort(records_in), known(records_out, inShort)];
    const row = cells("td", [`${worker}`, roughly(busy_micros), ...flow, held]);
    row.style.setProperty("--share", `${(100 * (share[measure.field] ?? 0)) / most}%`);
    return row;
  });
  const held = measure.period === "now" ? "holds" : "peak";
  return make("table", {}, cells("th", ["worker", "time", "read", "wrote", held]), ...rows);
}

/** @type {(operator: GraphOperator, graph: Graph, findings: Finding[], measure: Measure) => Child[]} */
function cardOf(operator, graph, findings, measure) {
  const { address, location, context, callers = [], holds = [] } = operator;
  const shares = operator[measure.period] ?? [];
  const when = measure.period === "now" ? "lately" : "during hydration";
  const hasLines = graph.operators.some((other) => other.location);
  const remedy = hasLines ? "" : " A timely program gets lines from hydralog::Tracking.";
  const unlisted = "No worker lists it among the operators that did or held most.";
  return [
    make("h4", {}, sentence(operator.operator), " ", make("small", {}, sentence(address))),
    location
      ? make("p", { class: "location" }, sentence(location))
      : make("p", { class: "faint" }, `Its line is not known.${remedy}`),
    context !== undefined && !callers.length && make("p", { class: "faint" }, sentence(context)),
    ...placeList("Called from", callers),
    ...holdsOf(holds),
    ...findings
      .filter((finding) => finding.address === address)
      .map(({ kind, explanation }) => make("p", {}, findingMark(kind), " ", sentence(explanation))),
    make("h3", {}, `By worker, ${when}`),
    shares.length ? shareTable(shares, measure) : make("p", { class: "faint" }, unlisted),
  ];
}

/** A scope's heading may be far out of sight, so it can be folded from here too. @type {(scopes: Part[], unfolded: Set<string>) => Child[]} */
function scopeList(scopes, unfolded) {
  const buttons = scopes
    .toReversed()
    .map((scope) =>
      make(
        "button",
        { "data-fold": scope.id, title: "Fold or unfold it" },
        unfolded.has(scope.id) ? "▾ " : "▸ ",
        sentence(captionOf(scope)[0]),
      ),
    );
  return buttons.length
    ? [make("h3", {}, "Inside"), make("p", { class: "scopes" }, ...buttons)]
    : [];
}
