// The stretch of time that the chart shows, and its axis.

/** @typedef {[number, number]} View From and to. */

/** The least and the most that a view spans. */
const SPAN = [10, 1e17];
/** Round steps from a second up to a day. Others are decimal. */
const CLOCK_STEPS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 86400];

/** In pixels. */
const LABEL_GAP = 6;

/** The most that a label of so many characters takes. @type {(characters: number) => number} */
const labelPixels = (characters) => 10 + 8 * characters;

/**
 * An export that has been hydrated for days should not squeeze everything else into a corner.
 * @type {(episodes: Episode[]) => View}
 */
function fitting(episodes) {
  /** @type {(episode: Episode) => number} */
  const lastNews = (e) =>
    e.fate === "live" && ["hydrated", "written"].includes(e.stage) ? e.last_event_at : endOf(e);
  const from = Math.min(...episodes.map((episode) => episode.installed_at));
  const span = Math.max(Math.max(...episodes.map(lastNews)) - from, SPAN[0]);
  return [from - span * 0.01, from + span * 1.04];
}

/**
 * Scales it around the point `anchor` of the way across, then shifts it by `shift` of its width.
 * @type {(view: View, factor: number, anchor: number, shift: number) => View}
 */
function moved([from, to], factor, anchor, shift) {
  const span = Math.min(Math.max((to - from) * factor, SPAN[0]), SPAN[1]);
  const start = from + (to - from) * anchor - span * (anchor - shift);
  return [start, start + span];
}

/** @type {(view: View, at: number) => number} */
const percentOf = ([from, to], at) => ((at - from) / (to - from)) * 100;

/** The least round step of at least `least`. @type {(least: number) => number} */
function roundStep(least) {
  /** @type {(unit: number) => number} */
  const decimal = (unit) => {
    const power = unit * 10 ** Math.floor(Math.log10(Math.max(least / unit, 1)));
    return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  };
  if (least <= 1e6) return decimal(1);
  return CLOCK_STEPS.map((step) => step * 1e6).find((step) => step >= least) ?? decimal(864e8);
}

/**
 * The times since `origin` to label, on an axis of `pixels`, so that the labels do not touch.
 * @type {(view: View, origin: number, pixels: number) => number[]}
 */
function ticksOf([from, to], origin, pixels) {
  /** @type {(apart: number) => number[]} */
  const spaced = (apart) => {
    const step = roundStep(((to - from) * apart) / Math.max(pixels, apart));
    const first = Math.max(0, Math.ceil((from - origin) / step));
    const length = Math.ceil((to - origin) / step) - first;
    return Array.from({ length }, (_, at) => (first + at) * step);
  };
  const longest = Math.max(6, ...spaced(64).map((at) => exactDuration(at).length));
  return spaced(labelPixels(longest) + LABEL_GAP);
}

/**
 * A label that the axis's end would cut, and so turn into another value, is left out.
 * @type {(view: View, origin: number, pixels: number) => HTMLElement[]}
 */
function tickLabels(view, origin, pixels) {
  return ticksOf(view, origin, pixels).flatMap((at) => {
    const [left, label] = [percentOf(view, origin + at), exactDuration(at)];
    const fits = (left / 100) * pixels + labelPixels(label.length) <= pixels;
    return fits ? make("span", { class: "tick", style: `left:${left}%` }, label) : [];
  });
}
