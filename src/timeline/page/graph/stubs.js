// Cuts the edges that would run far, as from an arrangement that many operators share. Nobody can
// follow one, and a few hundred would make the layout slow.

/** An edge that would pass more rows than this is drawn as a stub at each end. */
const FAR_ROWS = 24;

/**
 * About the row in which each part will be: just above its nearest reader.
 * @type {(drawn: Drawn) => Map<Part, number>}
 */
function estimatedRows({ leaves, edges }) {
  const leaving = Map.groupBy(edges, (edge) => edge.from);
  /** @type {(part: Part) => Part[]} */
  const readers = (part) => (leaving.get(part) ?? []).map((edge) => edge.to);
  /** Each comes after its readers, except where a loop closes. @type {Map<Part, number>} */
  const finished = new Map();
  const seen = new Set();
  for (const first of leaves) {
    for (const open = [first]; open.length;) {
      const part = open[open.length - 1];
      seen.add(part);
      const next = readers(part).find((reader) => !seen.has(reader));
      if (next) open.push(next);
      else open.pop();
      if (!next && !finished.has(part)) finished.set(part, finished.size);
    }
  }
  /** @type {(part: Part) => Part[]} */
  const below = (part) =>
    readers(part).filter((reader) => (finished.get(reader) ?? 0) < (finished.get(part) ?? 0));
  const rows = new Map(leaves.map((part) => [part, 0]));
  /** @type {(part: Part) => number} */
  const row = (part) => rows.get(part) ?? 0;
  const upwards = [...finished.keys()];
  for (const part of upwards.toReversed())
    for (const reader of below(part)) rows.set(reader, Math.max(row(reader), row(part) + 1));
  for (const part of upwards)
    if (below(part).length) rows.set(part, Math.min(...below(part).map(row)) - 1);
  return rows;
}

/** Each far edge has a stub at its reader. Those of one writer share a stub there. @type {(drawn: Drawn) => Drawn} */
function withStubs(drawn) {
  const rows = estimatedRows(drawn);
  /** @type {(edge: Edge) => boolean} */
  const isFar = ({ from, to }) => Math.abs((rows.get(to) ?? 0) - (rows.get(from) ?? 0)) > FAR_ROWS;
  const [leaves, edges] = [[...drawn.leaves], drawn.edges.filter((edge) => !isFar(edge))];
  /** @type {(id: string, beside: Part, cut: Edge[]) => Part} */
  const stub = (id, beside, cut) => {
    const ends = cut.map(({ from, to }) => (from === beside ? to : from));
    leaves.push({ ...newPart(id, "stub", null), parent: beside.parent, cut, ends });
    return leaves[leaves.length - 1];
  };
  for (const [writer, cut] of Map.groupBy(drawn.edges.filter(isFar), (edge) => edge.from)) {
    const [id, links] = [`to ${writer.id}`, cut.flatMap((edge) => edge.links)];
    edges.push({ id, from: writer, to: stub(id, writer, cut), links });
    for (const edge of cut) edges.push({ ...edge, from: stub(`from ${edge.id}`, edge.to, [edge]) });
  }
  return { ...drawn, leaves, edges };
}

/** A button that leads to the other end; of several, to one on the path. @type {(stub: Part, box: Box, path: Set<Link>) => HTMLElement} */
function stubOf({ id, cut = [], ends = [] }, box, path) {
  const onPath = cut.findIndex((edge) => edge.links.some((link) => path.has(link)));
  const end = ends[Math.max(onPath, 0)];
  const [name, place] = captionOf(end.kind === "port" && end.parent ? end.parent : end);
  const way = end === cut[0].from ? "from" : "to";
  const more = ends.length > 1 ? ` and ${grouped(ends.length - 1)} more` : "";
  const attributes = { class: "stub", title: `${way} ${name}${more}\n${place}`, tabindex: "-1" };
  return make(
    "button",
    { ...attributes, "data-key": id, "data-end": end.id, style: boxStyle(box) },
    sentence(`${way} ${name}${more}`),
  );
}
