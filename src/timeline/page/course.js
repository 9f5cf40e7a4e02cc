// The opened episode over time: its memory against its limit, its work, and its lag.

/**
 * A line that `lasts` holds its last value to the end, since an idle episode adds no samples.
 * @typedef {{field: Exclude<keyof Sample, "at">, name: string, lasts: boolean}} Line
 * @typedef {{id: string, inWords: (amount: number) => string, lines: Line[]}} Plot
 */

/** @type {Plot[]} */
const PLOTS = [
  {
    id: "memory",
    inWords: inBytes,
    lines: [
      { field: "process_memory", name: "process", lasts: false },
      { field: "bytes", name: "its operators", lasts: true },
      { field: "memory_limit", name: "limit", lasts: true },
    ],
  },
  { id: "records", inWords: inShort, lines: [{ field: "records", name: "held", lasts: true }] },
  {
    id: "work",
    inWords: (millicores) => `${Number((millicores / 1000).toFixed(2))} cores`,
    lines: [{ field: "busy_millicores", name: "busy", lasts: true }],
  },
  {
    id: "lag",
    inWords: (millis) => roughly(1000 * millis),
    lines: [{ field: "lag_millis", name: "behind its inputs", lasts: true }],
  },
];
/** The values of `Query.span`, in microseconds. @type {Record<string, number>} */
const SPANS = { minute: 6e7, "10 minutes": 6e8, hour: 36e8, day: 864e8, life: Infinity };
/** A limit that is more than this many times the peak would flatten the lines, and is only named. */
const FAR_LIMIT = 4;

/** A long life would make a wall of the climb that ended it. @type {(episode: Episode, samples: Sample[]) => string} */
function tellingSpan(episode, samples) {
  /** @type {(sample: Sample | undefined) => number} */
  const size = (sample) => sample?.process_memory ?? sample?.bytes ?? 0;
  const [least, last] = [Math.min(...samples.map(size)), size(samples.at(-1))];
  const foot = samples.findLast((sample) => size(sample) <= least + (last - least) / 2);
  if (episode.fate === "live" || !foot || last < 1.5 * least) return "life";
  const secondHalf = (samples.at(-1)?.at ?? 0) - foot.at;
  return Object.keys(SPANS).find((span) => SPANS[span] >= 8 * secondHalf) ?? "life";
}

/** @type {(samples: Sample[], line: Line) => number[]} */
const amountsOf = (samples, { field }) => samples.flatMap((sample) => sample[field] ?? []);

/** Steps, with a gap where the figure is unknown. @type {(samples: Sample[], line: Line, view: View, top: number) => string} */
function stepsOf(samples, { field, lasts }, view, top) {
  const steps = samples.map((sample, at) => {
    const amount = sample[field];
    if (amount === undefined) return "";
    const until = samples[at + 1]?.at ?? (lasts ? view[1] : sample.at);
    const [x, y] = [Math.max(percentOf(view, sample.at), 0), 100 - (100 * amount) / top];
    const start = samples[at - 1]?.[field] === undefined ? `M${x} ${y}` : `V${y}`;
    return `${start}H${percentOf(view, until)}`;
  });
  return steps.join("");
}

/** @type {(plot: Plot, samples: Sample[], view: View, marks: HTMLElement[]) => HTMLElement} */
function plotOf({ id, inWords, lines }, samples, view, marks) {
  /** @type {(line: Line) => number[]} */
  const amounts = (line) => amountsOf(samples, line);
  const known = lines.filter((line) => amounts(line).length);
  const peak = Math.max(
    1,
    ...known.filter((line) => line.field !== "memory_limit").flatMap(amounts),
  );
  const drawn = known.filter((line) => Math.min(...amounts(line)) <= FAR_LIMIT * peak);
  const top = 1.08 * Math.max(1, ...drawn.flatMap(amounts));
  const legend = known.map((line) => {
    const [last, most] = [amounts(line).at(-1) ?? 0, Math.max(...amounts(line))].map(inWords);
    const swatch = drawn.includes(line) && make("i", { class: line.field });
    return make("span", {}, swatch, `${line.name} ${last}`, most !== last && ` (peak ${most})`);
  });
  const readouts = samples.map((sample, at) => {
    const [x, end] = [sample.at, samples[at + 1]?.at ?? view[1]].map((it) => percentOf(view, it));
    const figures = known.flatMap(({ field, name }) =>
      sample[field] === undefined ? [] : `${name}: ${inWords(sample[field])}`,
    );
    const title = makeSvg("title", {}, [`${dateTime(sample.at)} UTC`, ...figures].join("\n"));
    return makeSvg("rect", { x: `${x}`, width: `${Math.max(end - x, 0)}`, height: "100" }, title);
  });
  const paths = drawn.map((line) =>
    makeSvg("path", { class: line.field, d: stepsOf(samples, line, view, top) }),
  );
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };
  return make(
    "figure",
    { "data-key": id, "data-plot": id },
    make("figcaption", {}, make("b", {}, id), ...legend),
    make("div", { class: "plot" }, makeSvg("svg", frame, ...paths, ...readouts), ...marks),
  );
}

/** `pixels` is about its width. @type {(episode: Episode, all: Sample[], span: string, pixels: number) => HTMLElement} */
function course(episode, all, span, pixels) {
  const origin = Math.min(episode.installed_at, all[0].at);
  const end = Math.max(endOf(episode), all.at(-1)?.at ?? 0, origin + SPAN[0]);
  const spans = Object.keys(SPANS).filter((name) => name === "life" || SPANS[name] < end - origin);
  span ||= tellingSpan(episode, all);
  if (!spans.includes(span)) span = "life";
  /** @type {View} */
  const view = [Math.max(origin, end - SPANS[span]), end];
  const samples = all.slice(
    Math.max(
      0,
      all.findLastIndex((sample) => sample.at <= view[0]),
    ),
  );
  const moments = [
    { name: "hydrated", at: episode.hydrated_at ?? -Infinity },
    { name: episode.fate, at: episode.fate === "live" ? -Infinity : end },
  ].filter(({ at }) => at >= view[0]);
  /** @type {(isNamed: boolean) => HTMLElement[]} */
  const marks = (isNamed) =>
    moments.map(({ name, at }) => {
      const left = percentOf(view, at);
      const kind = ["moment", left > 50 ? "late" : "", name === "hydrated" ? "" : "end"].join(" ");
      return make(
        "div",
        { class: kind, style: `left:${left}%` },
        isNamed && make("span", {}, name),
      );
    });
  const buttons = spans.map((name) =>
    make(
      "button",
      { "data-span": name, "data-key": name, "aria-pressed": String(name === span) },
      name === "life" ? "whole life" : `last ${name}`,
    ),
  );
  // Records stand in for bytes.
  const hasBytes = samples.some((sample) => sample.bytes !== undefined);
  const plots = PLOTS.filter(
    ({ id, lines }) =>
      (id !== "records" || !hasBytes) && lines.some((line) => amountsOf(samples, line).length),
  );
  return section(
    "course",
    "Over time, since it was installed",
    spans.length > 1 && make("div", { class: "spans" }, ...buttons),
    ...plots.map((plot, at) => plotOf(plot, samples, view, marks(at === 0))),
    make("div", { class: "track" }, ...tickLabels(view, origin, pixels)),
  );
}
