// Where episodes come from: the server, or the data in a saved file.

/**
 * `page` gives its episodes in order. `episode` gives one explained, or null if there is none.
 * @typedef {{page: (query: Query, signal: AbortSignal) => Promise<Timeline>,
 *   episode: (key: string, signal: AbortSignal) => Promise<?Episode>}} Source
 */

/** The tab's own storage keeps the token through a reload, and out of links. */
const TOKEN = "hydralog token";

/** It may be blocked, and the token then lasts as long as the page. @type {Record<string, string>} */
let storage = {};
try {
  storage = sessionStorage;
} catch {}

/** The server answered, but with an error. */
class Refusal extends Error {
  /** @param {number} status @param {string} reason */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/** @type {(path: string, parameters: object, signal: AbortSignal) => Promise<Timeline>} */
async function fetchTimeline(path, parameters, signal) {
  // A header holds bytes, which `fetch` takes as one character each.
  const token = String.fromCharCode(...new TextEncoder().encode(storage[TOKEN] ?? ""));
  const response = await fetch(`${path}?${new URLSearchParams(Object.entries(parameters))}`, {
    headers: token ? { authorization: `Bearer ${token}` } : {},
    signal,
  });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({}));
  throw new Refusal(response.status, body.error ?? `status ${response.status}`);
}

/** @type {Source} */
const SERVER = {
  async page({ page, path, open: _, ...filter }, signal) {
    const rest = { critical_path: path, limit: PAGE_ROWS, offset: (page - 1) * PAGE_ROWS };
    const timeline = await fetchTimeline("timeline.json", { ...filter, ...rest }, signal);
    timeline.episodes.sort((a, b) => a.place - b.place);
    return timeline;
  },
  async episode(key, signal) {
    return (await fetchTimeline("episode.json", parseKey(key) ?? {}, signal)).episodes[0] ?? null;
  },
};

/** The values of the health filter that let it through. @type {(episode: Episode) => string[]} */
const healthsOf = (episode) => [
  episode.health,
  ...(episode.is_in_trouble ? ["trouble"] : []),
  ...(episode.critical_step === null ? [] : ["critical"]),
];

/** @type {(episodes: Episode[], query: Query) => Episode[]} */
function sorted(episodes, { sort, reverse }) {
  const ranked = episodes.map((episode) => ({ episode, rank: SORTS[sort](episode) }));
  ranked.sort((a, b) => {
    const at = a.rank.findIndex((value, at) => value !== b.rank[at]);
    return at < 0 ? 0 : a.rank[at] < b.rank[at] === reverse ? 1 : -1;
  });
  return ranked.map(({ episode }) => episode);
}

/** Does in the browser what the server does in SQL. @type {(saved: Timeline) => Source} */
const savedSource = (saved) => ({
  async page(query) {
    const chosen = saved.episodes.filter(
      (e) =>
        ["", e.replica].includes(query.replica) &&
        ["", e.population].includes(query.population) &&
        `${e.export_id} ${e.name ?? ""}`.toLowerCase().includes(query.text.toLowerCase()),
    );
    /** @type {Record<string, number>} */
    const healths = {};
    for (const health of chosen.flatMap(healthsOf)) healths[health] = (healths[health] ?? 0) + 1;
    const matching = chosen.filter((e) => ["", ...healthsOf(e)].includes(query.health));
    const end = query.page * PAGE_ROWS;
    const episodes = sorted(matching, query).slice(end - PAGE_ROWS, end);
    return { ...saved, matching: matching.length, healths, episodes };
  },
  async episode(key) {
    return saved.episodes.find((episode) => keyOf(episode) === key) ?? null;
  },
});
