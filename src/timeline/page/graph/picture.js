// Draws parts and edges where the layout has put them.

/**
 * `chosen` is the drawn part that is, or hides, the chosen operator. `tags` has a word for each
 * drawn part that is or hides a blocker or a finding.
 * @typedef {{measure: Measure, total: number, chosen: ?Part, path: Set<Link>,
 *   tags: Map<Part, string>}} Emphasis
 */

/** In pixels. */
const EDGE_WIDTH = { least: 1, most: 10 };

/** @type {(box: Box) => string} */
const boxStyle = ({ x, y, width, height }) =>
  `left:${x - width / 2}px;top:${y - height / 2}px;width:${width}px;height:${height}px`;

/** What a part is called, and where it was built. @type {(part: Part) => [string, string]} */
function captionOf({ kind, operator, children, size }) {
  const operators = `${grouped(size)} operator${size === 1 ? "" : "s"}`;
  if (operator) {
    const place = operator.location ?? operator.address;
    return [operator.operator, kind === "scope" ? `${operators}, ${place}` : place];
  }
  return [operators, `from ${children[0] && captionOf(children[0])[1]}`];
}

/** The attributes of a part's button. @type {(part: Part, emphasis: Emphasis, isFrame: boolean) => Record<string, string>} */
function partAttributes(part, { chosen }, isFrame) {
  return {
    "data-part": part.id,
    title: captionOf(part).join("\n"),
    tabindex: part === chosen ? "0" : "-1",
    "aria-current": String(part === chosen),
    ...(part.children.length ? { "aria-expanded": String(isFrame) } : {}),
  };
}

/** @type {(part: Part, emphasis: Emphasis) => Child} */
const tagOf = (part, { tags }) =>
  tags.has(part) && make("span", { class: "tag" }, tags.get(part) ?? "");

/** @type {(part: Part, box: Box, emphasis: Emphasis) => HTMLElement} */
function frameOf(part, box, emphasis) {
  const [name, place] = captionOf(part);
  return make(
    "div",
    { class: "frame", "data-key": `frame ${part.id}`, style: boxStyle(box) },
    make(
      "button",
      partAttributes(part, emphasis, true),
      "▾ ",
      make("bdi", {}, name),
      " ",
      make("small", {}, part.kind === "scope" ? (part.operator?.location ?? "") : place),
    ),
    tagOf(part, emphasis),
  );
}

/** @type {(part: Part, box: Box, emphasis: Emphasis) => HTMLElement} */
function nodeOf(part, box, emphasis) {
  if (part.kind === "stub") return stubOf(part, box, emphasis.path);
  if (part.kind === "port")
    return make("div", { class: "port", "data-key": part.id, style: boxStyle(box) });
  const [[name, place], amount] = [captionOf(part), amountIn(part, emphasis.measure)];
  // The root lets a tenth of the total be seen beside nine tenths.
  const heat = Math.sqrt((amount ?? 0) / Math.max(emphasis.total, 1));
  return make(
    "button",
    {
      ...partAttributes(part, emphasis, false),
      class: "node",
      "data-key": part.id,
      style: `${boxStyle(box)};--heat:${heat.toFixed(2)}`,
    },
    make("b", { dir: "auto" }, part.children.length ? `▸ ${name}` : name),
    make(
      "span",
      { class: "amount" },
      amount !== null &&
        amountInWords(amount, part.children.length ? null : part.operator, emphasis.measure),
    ),
    make("small", { class: "label" }, clipped(place)),
    tagOf(part, emphasis),
  );
}

/** A curve that is guided by the points between its ends. @type {(points: Point[]) => string} */
function curveThrough(points) {
  const bends = points.slice(1, -1).map(({ x, y }, at) => {
    const next = points[at + 2];
    return `Q${x} ${y} ${(x + next.x) / 2} ${(y + next.y) / 2}`;
  });
  return `M${points[0].x} ${points[0].y}${bends.join("")}L${points.at(-1)?.x} ${points.at(-1)?.y}`;
}

/** The lines, and then their labels. @type {(edges: Edge[], layout: Layout, path: Set<Link>) => SVGElement[]} */
function edgesOf(edges, { routes }, path) {
  // Several far readers each get the same records, and each has its own count.
  const counts = edges.map(({ to, links }) =>
    to.ends?.[1] ? null : sumOfKnown(links.map((link) => link.records)),
  );
  const most = counts.reduce((/** @type {number} */ most, count) => Math.max(most, count ?? 0), 1);
  const [lines, labels] = [makeSvg("g", {}), makeSvg("g", {})];
  edges.forEach(({ id, from, links }, at) => {
    const [route, count] = [routes.get(id), counts[at]];
    if (!route) return;
    const { least, most: widest } = EDGE_WIDTH;
    const width = least + (widest - least) * Math.sqrt((count ?? 0) / most);
    const attributes = {
      class: links.some((link) => path.has(link)) ? "edge on-path" : "edge",
      d: curveThrough(route.points),
      "stroke-width": width.toFixed(1),
      "data-edge": id,
    };
    const title = count === null ? "" : `${grouped(count)} records so far`;
    lines.append(makeSvg("path", attributes, makeSvg("title", {}, title)));
    // What leaves a port has just been given, where it came in.
    if (count === null || (from.kind === "port" && links[0].isCopy)) return;
    const position = { x: `${route.x}`, y: `${route.y}`, "data-edge": id };
    labels.append(makeSvg("text", position, inShort(count)));
  });
  const size = { markerUnits: "userSpaceOnUse", markerWidth: "8", markerHeight: "8" };
  const arrow = { id: "arrow", ...size, refX: "8", refY: "4", orient: "auto" };
  return [makeSvg("marker", arrow, makeSvg("path", { d: "M0 0L8 4L0 8z" })), lines, labels];
}

/** Parts come in the order in which they are read. @type {(drawn: Drawn, layout: Layout, emphasis: Emphasis) => Child[]} */
function pictureOf({ leaves, frames, edges }, layout, emphasis) {
  /** @type {(part: Part) => Box} */
  const box = (part) => /** @type {Box} */ (layout.boxes.get(part.id));
  const size = { width: `${layout.width}`, height: `${layout.height}`, "data-key": "edges" };
  return [
    ...frames.map((part) => frameOf(part, box(part), emphasis)),
    makeSvg("svg", size, ...edgesOf(edges, layout, emphasis.path)),
    ...leaves
      .toSorted((a, b) => box(a).y - box(b).y || box(a).x - box(b).x)
      .map((part) => nodeOf(part, box(part), emphasis)),
  ];
}
