// The dataflow as a tree of parts that fold, and the links between its leaves.

/**
 * A `group` is a run of operators in a scope that has too many to draw. A `port` is where channels
 * cross a scope's edge. A `stub` stands for the far `ends` of the edges that are `cut` there. `size`
 * counts the operators in a part.
 * @typedef {{id: string, kind: "operator" | "scope" | "group" | "port" | "stub", operator: ?GraphOperator,
 *   parent: ?Part, children: Part[], size: number, cut?: Edge[], ends?: Part[]}} Part
 * @typedef {{from: Part, to: Part, records: ?number, isCopy: boolean}} Link
 * @typedef {{top: Part, parts: Map<string, Part>, links: Link[]}} Structure
 * @typedef {{id: string, from: Part, to: Part, links: Link[]}} Edge The links between two drawn parts.
 * @typedef {{leaves: Part[], frames: Part[], edges: Edge[]}} Drawn
 */

/** A scope with more parts than this has them in groups. */
const UNGROUPED = 60;
/** At first, scopes are unfolded while no more parts than this are drawn. */
const FIRST_DRAWN = 40;

/** @type {(address: string) => string} */
const partId = (address) => `at ${address}`;

/** Empty unless it is like `[3, 7]`. @type {(address: string) => number[]} */
const pathOf = (address) =>
  /^\[\d+(, \d+)*\]$/.test(address) ? address.slice(1, -1).split(", ").map(Number) : [];

/** @type {(id: string, kind: Part["kind"], parent: ?Part, operator?: GraphOperator) => Part} */
function newPart(id, kind, parent, operator) {
  /** @type {Part} */
  const part = { id, kind, operator: operator ?? null, parent, children: [], size: 0 };
  parent?.children.push(part);
  return part;
}

/** The innermost first, and without the top. @type {(part: Part) => Part[]} */
const around = (part) => (part.parent?.parent ? [part.parent, ...around(part.parent)] : []);

/**
 * Only what is on a channel is a part, so that the picture does not depend on which operators are
 * listed with figures.
 * @type {(graph: Graph) => Structure}
 */
function structureOf(graph) {
  const [top, parts] = [newPart("top", "scope", null), new Map()];
  const byAddress = new Map(graph.operators.map((operator) => [operator.address, operator]));
  /** @type {(address: string) => Part} */
  const partAt = (address) => {
    if (!parts.has(partId(address))) {
      // The first number of a path is the dataflow itself.
      const scope = pathOf(address).slice(0, -1);
      const parent = scope.length > 1 ? partAt(`[${scope.join(", ")}]`) : top;
      const operator = byAddress.get(address) ?? { operator: "Scope", address };
      parent.kind = "scope";
      parts.set(partId(address), newPart(partId(address), "operator", parent, operator));
    }
    return parts.get(partId(address));
  };
  const ends = graph.channels.map(({ from, to }) =>
    [from, to].map((end) => partAt(graph.operators[end].address)),
  );
  for (const scope of [top, ...parts.values()]) group(scope, parts);

  /** @type {(part: Part, side: string, port?: number) => Part} */
  const portOf = (part, side, port) => {
    if (part.kind !== "scope") return part;
    const id = `${side} ${port} ${part.id}`;
    if (!parts.has(id)) parts.set(id, newPart(id, "port", part));
    return parts.get(id);
  };
  const links = graph.channels.map(({ from_port, to_port, records }, number) => {
    const [from, to] = ends[number];
    return {
      from: portOf(from, [to, ...around(to)].includes(from) ? "entrance" : "exit", from_port),
      to: portOf(to, [from, ...around(from)].includes(to) ? "exit" : "entrance", to_port),
      records,
      isCopy: from.kind === "scope" && from_port !== undefined,
    };
  });
  for (const part of parts.values())
    if (part.kind === "operator") for (const outer of [part, ...around(part)]) outer.size++;
  return { top, parts, links };
}

/**
 * Operators that were built one after another mostly feed one another, so they fold well together.
 * @type {(scope: Part, parts: Map<string, Part>) => void}
 */
function group(scope, parts) {
  /** @type {(part: Part) => number} */
  const number = (part) => pathOf(part.operator?.address ?? "").at(-1) ?? 0;
  const all = scope.children.sort((a, b) => number(a) - number(b));
  if (all.length <= UNGROUPED) return;
  const length = Math.max(UNGROUPED / 2, Math.ceil(Math.sqrt(all.length)));
  scope.children = [];
  for (let first = 0; first < all.length; first += length) {
    const part = newPart(`group ${first} ${scope.id}`, "group", scope);
    part.children = all.slice(first, first + length);
    for (const child of part.children) child.parent = part;
    parts.set(part.id, part);
  }
}

/** The ids of the outermost scopes that can be unfolded together. @type {(top: Part) => string[]} */
function firstUnfolded(top) {
  const [unfolded, candidates] = [/** @type {string[]} */ ([]), [...top.children]];
  for (const part of candidates) {
    const drawn = candidates.length - unfolded.length + part.children.length - 1;
    if (!part.children.length || drawn > FIRST_DRAWN) continue;
    unfolded.push(part.id);
    candidates.push(...part.children);
  }
  return unfolded;
}

/** The part itself, or the folded one that hides it. @type {(part: Part, unfolded: Set<string>) => Part} */
const standIn = (part, unfolded) =>
  around(part).findLast((outer) => !unfolded.has(outer.id)) ?? part;

/** A frame comes before those in it. @type {(structure: Structure, unfolded: Set<string>) => Drawn} */
function drawnOf({ top, links }, unfolded) {
  /** @type {Drawn} */
  const drawn = { leaves: [], frames: [], edges: [] };
  /** @type {(part: Part) => void} */
  const add = (part) => {
    const isFrame = part.children.length > 0 && unfolded.has(part.id);
    (isFrame ? drawn.frames : drawn.leaves).push(part);
    if (isFrame) part.children.forEach(add);
  };
  top.children.forEach(add);
  /** @type {Map<string, Edge>} */
  const edges = new Map();
  for (const link of links) {
    const [from, to] = [standIn(link.from, unfolded), standIn(link.to, unfolded)];
    const id = JSON.stringify([from.id, to.id]);
    if (from === to) continue;
    if (!edges.has(id)) edges.set(id, { id, from, to, links: [] });
    edges.get(id)?.links.push(link);
  }
  return { ...drawn, edges: [...edges.values()] };
}

/**
 * The links on the shortest way from `start` to each output, which is an operator that nothing reads.
 * @type {(structure: Structure, start: Part) => Set<Link>}
 */
function pathToOutputs({ links }, start) {
  /** @type {Map<Part, Link[]>} */
  const leaving = new Map();
  for (const link of links) leaving.get(link.from)?.push(link) ?? leaving.set(link.from, [link]);
  const exits = start.children.filter((part) => part.id.startsWith("exit"));
  /** Each part that is reached, and the link by which. @type {Map<Part, ?Link>} */
  const reached = new Map([start, ...exits].map((part) => [part, null]));
  const path = new Set();
  for (const part of reached.keys()) {
    for (const link of leaving.get(part) ?? [])
      if (!reached.has(link.to)) reached.set(link.to, link);
    if (leaving.has(part) || part.kind !== "operator") continue;
    for (let link = reached.get(part); link && !path.has(link); link = reached.get(link.from))
      path.add(link);
  }
  return path;
}
