// Finds operators by name, by address, or by file and line.

/** How many are listed. */
const MATCHES_LISTED = 30;

/**
 * A line must be that very line. It may have a column and a longer path, as an editor copies it.
 * @type {(place: string, text: string) => boolean}
 */
function isAtPlace(place, text) {
  const line = text.replaceAll("\\", "/").match(/^(.*?:\d+)(:\d+)?$/)?.[1];
  if (!line) return place.includes(text);
  return `/${place}`.endsWith(/^[/:]/.test(line) ? line : `/${line}`) || line.endsWith(`/${place}`);
}

/** Those that only a caller matches come last. @type {(operators: GraphOperator[], text: string) => GraphOperator[]} */
function search(operators, text) {
  text = text.toLowerCase();
  /** @type {(place: string | undefined) => boolean} */
  const isAt = (place) => place !== undefined && isAtPlace(place.toLowerCase(), text);
  const direct = operators.filter(
    ({ operator, address, location }) =>
      `${operator} ${address}`.toLowerCase().includes(text) || isAt(location),
  );
  return [...new Set([...direct, ...operators.filter(({ callers }) => callers?.some(isAt))])];
}

/** @type {(matches: GraphOperator[], measure: Measure) => Child[]} */
function matchList(matches, measure) {
  const items = matches.slice(0, MATCHES_LISTED).map((match) => {
    const amount = amountOf(match, measure);
    return make(
      "button",
      { class: "match", "data-operator": match.address, "data-key": match.address },
      make("b", {}, sentence(match.operator)),
      amount !== null && ` ${amountInWords(amount, match, measure)}`,
      make("small", {}, sentence(`${match.address} ${match.location ?? ""}`)),
    );
  });
  const count = `${grouped(matches.length)} operator${matches.length === 1 ? "" : "s"}`;
  const listed = matches.length > items.length ? `; the first ${items.length}` : "";
  return [make("h3", {}, matches.length ? count + listed : "No operator matches"), ...items];
}
