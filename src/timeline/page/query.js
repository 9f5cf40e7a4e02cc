// What the reader has chosen. It lives in the URL's fragment, so that a link can be shared.

/**
 * `open` is an episode's `keyOf`, or empty. The rest are about its panel: `operator` is an address.
 * @typedef {{text: string, health: string, replica: string, population: string, sort: string,
 *   reverse: boolean, page: number, path: boolean, open: string, operator: string, colour: string,
 *   span: string, expanded: boolean}} Query
 */

const PAGE_ROWS = 100;
const NO_FILTER = { text: "", health: "", replica: "", population: "" };
/** With these, an episode opens on what matters in it. */
const NO_VIEW = { operator: "", colour: "", span: "" };
/** @type {Query} */
const DEFAULT_QUERY = {
  ...NO_FILTER,
  sort: "health",
  reverse: false,
  page: 1,
  path: false,
  open: "",
  ...NO_VIEW,
  expanded: false,
};

/**
 * The orders of `Sort` in `filter.rs`, for a saved file.
 * @type {Record<string, (episode: Episode) => (string | number | bigint)[]>}
 */
const SORTS = {
  export: (episode) => [episode.export_id],
  replica: (episode) => [episode.replica, BigInt(episode.run)],
  health: (episode) => [episode.trouble, -(episode.took ?? -1)],
  installed: (episode) => [episode.installed_at],
  took: (episode) => [-(episode.took ?? -1)],
};

/** Null unless `text` is some episode's `keyOf`. @type {(text: string) => ?Key} */
function parseKey(text) {
  try {
    const [replica, run, export_id, dataflow_id] = JSON.parse(text).map(String);
    const key = { replica, run, export_id, dataflow_id };
    return keyOf(key) === text && /^\d{1,19} \d{1,19}$/.test(`${run} ${dataflow_id}`) ? key : null;
  } catch {
    return null;
  }
}

/** What is missing or makes no sense has its default. @type {(fragment: string) => Query} */
function parseQuery(fragment) {
  const given = new URLSearchParams(fragment.slice(1));
  /** @type {(name: string) => string} */
  const get = (name) => given.get(name) ?? "";
  return {
    text: get("text").trim(),
    health: get("health"),
    replica: get("replica"),
    population: ["user", "transient"].includes(get("population")) ? get("population") : "",
    sort: Object.hasOwn(SORTS, get("sort")) ? get("sort") : DEFAULT_QUERY.sort,
    reverse: get("reverse") === "true",
    page: /^[1-9]\d{0,6}$/.test(get("page")) ? Number(get("page")) : 1,
    path: get("path") === "true",
    open: parseKey(get("open")) ? get("open") : "",
    operator: get("operator"),
    colour: get("colour"),
    span: get("span"),
    expanded: get("expanded") === "true",
  };
}

/** @type {(query: Query) => string} */
function fragmentOf(query) {
  const usual = new Map(Object.entries(DEFAULT_QUERY));
  const chosen = Object.entries(query).filter(([name, value]) => value !== usual.get(name));
  return `#${new URLSearchParams(chosen.map(([name, value]) => [name, String(value)]))}`;
}

/** @type {(query: Query) => boolean} */
const isFiltered = (query) => fragmentOf(query) !== fragmentOf({ ...query, ...NO_FILTER });

/** The part of a query that chooses the rows. @type {(query: Query) => string} */
const rowsOf = (query) => fragmentOf({ ...query, ...NO_VIEW, open: "", expanded: false });
