// What the colours stand for: time or memory, now or during hydration.

/**
 * @typedef {{period: "now" | "hydration", field: "busy_micros" | "bytes" | "records",
 *   inWords: (amount: number) => string, meaning: string, unlisted: Share[]}} Measure
 *   `unlisted` has, for each worker, the sum of the operators that it does not list.
 */

/** The values of `Query.colour`. */
const COLOURS = ["time now", "memory now", "time in hydration", "memory in hydration"];

/** Null if no amount is known. @type {(amounts: (?number)[]) => ?number} */
const sumOfKnown = (amounts) =>
  amounts.reduce((sum, amount) => (amount === null ? sum : (sum ?? 0) + amount), null);

/** Where no bytes are known, memory is in records. @type {(graph: Graph, colour: string) => Measure} */
function measureOf(graph, colour) {
  const period = colour.endsWith("now") ? "now" : "hydration";
  const common = /** @type {const} */ ({ period, unlisted: graph.unlisted[period] ?? [] });
  const { until, micros } = graph.period ?? { until: 0, micros: 0 };
  const moment = `${dateTime(until).slice(-8)} UTC`;
  if (colour.startsWith("time")) {
    const when =
      period === "now" ? `in the ${roughly(micros)} up to ${moment}` : "during hydration";
    return { ...common, field: "busy_micros", inWords: roughly, meaning: `Time ${when}` };
  }
  const shares = graph.operators.flatMap((operator) => operator[period] ?? []);
  const when = period === "now" ? `held at ${moment}` : "held at most, during hydration";
  return shares.some((share) => share.bytes !== null)
    ? { ...common, field: "bytes", inWords: inBytes, meaning: `Bytes ${when}` }
    : { ...common, field: "records", inWords: inShort, meaning: `Records ${when}` };
}

/** On all workers; null if it is not listed. @type {(operator: ?GraphOperator, measure: Measure) => ?number} */
const amountOf = (operator, { period, field }) =>
  sumOfKnown((operator?.[period] ?? []).map((share) => share[field]));

/** With all that is inside it. @type {(part: Part, measure: Measure) => ?number} */
const amountIn = (part, measure) =>
  sumOfKnown([
    amountOf(part.operator, measure),
    ...part.children.map((child) => amountIn(child, measure)),
  ]);

/**
 * It is only the least, where a worker may have counted some of it among the operators that it does
 * not list. Without an operator it is a sum of several.
 * @type {(amount: number, operator: ?GraphOperator, measure: Measure) => string}
 */
function amountInWords(amount, operator, { period, field, inWords, unlisted }) {
  /** @type {(rest: Share) => boolean} */
  const mayHide = (rest) =>
    Boolean(rest[field]) && !operator?.[period]?.some((share) => share.worker === rest.worker);
  return (unlisted.some(mayHide) ? "≥" : "") + inWords(amount);
}

/** The whole, and what the colours stand for. @type {(graph: Graph, measure: Measure) => {total: number, key: string}} */
function totalOf({ operators }, measure) {
  const rest = sumOfKnown(measure.unlisted.map((share) => share[measure.field]));
  const total = sumOfKnown([rest, ...operators.map((operator) => amountOf(operator, measure))]);
  if (total === null) return { total: 0, key: "No figures are known for that." };
  const unlisted = rest ? `, ${measure.inWords(rest)} of it in operators with no figure` : "";
  return { total, key: `${measure.meaning}: ${measure.inWords(total)}${unlisted}` };
}

/** The colour that shows the gravest finding, or else where the time goes. @type {(graph: Graph, episode: Episode) => string} */
function tellingColour(graph, episode) {
  const first = episode.explanation?.findings[0];
  if (first && ["out_of_memory", "growing"].includes(first.kind)) return "memory now";
  /** @type {(period: "now" | "hydration") => boolean} */
  const hasWork = (period) =>
    graph.operators.some((operator) => operator[period]?.some((share) => share.busy_micros > 0));
  const isHydration = first?.is_of_hydration || (!hasWork("now") && hasWork("hydration"));
  return isHydration ? "time in hydration" : "time now";
}

/** The largest first. @type {(operators: GraphOperator[], measure: Measure) => GraphOperator[]} */
const byAmount = (operators, measure) =>
  operators
    .map((operator) => ({ operator, amount: amountOf(operator, measure) ?? -1 }))
    .sort((a, b) => b.amount - a.amount)
    .map(({ operator }) => operator);
