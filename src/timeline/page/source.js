// Where episodes come from: the server, or the data in a saved file.

/**
 * It gives a page of episodes in order, and from the same moment the opened one, explained.
 * @typedef {(query: Query, signal: AbortSignal) => Promise<Timeline>} Source
 */

/** The tab's own storage keeps the token through a reload, and out of links. */
const TOKEN = "hydralog token";

/** It may be blocked, and the token then lasts as long as the page. @type {Record<string, string>} */
let storage = {};
try {
  storage = sessionStorage;
} catch {}

/** @type {() => string} */
const currentToken = () => storage[TOKEN] ?? "";

/** What no header can hold. */
const UNSENDABLE = /[\0-\x08\n-\x1f\x7f]/;

/** The server answered, but with an error. */
class Refusal extends Error {
  /** @param {number} status @param {string} reason @param {string} token The one that was tried. */
  constructor(status, reason, token) {
    super(reason);
    this.status = status;
    this.token = token;
  }
}

/** @type {Source} */
async function askServer(query, signal) {
  const { text, health, replica, population, sort, reverse, page, path, open } = query;
  const parameters = {
    ...{ text, health, replica, population, sort, reverse: `${reverse}`, critical_path: `${path}` },
    ...{ limit: `${PAGE_ROWS}`, offset: `${(page - 1) * PAGE_ROWS}` },
    ...(open ? { open: JSON.stringify(parseKey(open)) } : {}),
  };
  const token = currentToken();
  if (UNSENDABLE.test(token)) throw new Refusal(401, "", token);
  // A header holds bytes, which `fetch` takes as one character each.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token));
  const response = await fetch(`timeline.json?${new URLSearchParams(parameters)}`, {
    headers: token ? { authorization: `Bearer ${bytes}` } : {},
    signal,
  });
  if (!response.ok) {
    const body = await response.json().catch(() => ({}));
    throw new Refusal(response.status, body.error ?? `status ${response.status}`, token);
  }
  /** @type {Timeline} */
  const timeline = await response.json();
  timeline.episodes.sort((a, b) => a.place - b.place);
  return timeline;
}

/** The values of the health filter that let it through. @type {(episode: Episode) => string[]} */
const healthsOf = (episode) => [
  episode.health,
  ...(episode.is_in_trouble ? ["trouble"] : []),
  ...(episode.has_current_finding ? ["finding"] : []),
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

/** Does in the browser what the server does. @type {(saved: Timeline) => Source} */
const savedSource = (saved) => async (query) => {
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
  const opened = saved.episodes.find((episode) => keyOf(episode) === query.open);
  return { ...saved, matching: matching.length, healths, episodes, opened };
};
