// Has dagre place what is drawn, on another thread: some hundreds of operators take it a second.

/**
 * A box is given by its centre.
 * @typedef {{x: number, y: number}} Point
 * @typedef {Point & {width: number, height: number}} Box
 * @typedef {{nodes: {id: string, parent?: string, width?: number, height?: number}[],
 *   edges: {id: string, from: string, to: string, width: number, height: number}[]}} Plan
 * @typedef {{width: number, height: number, boxes: Map<string, Box>,
 *   routes: Map<string, Point & {points: Point[]}>}} Layout A route's own point is its label's.
 */

/** In pixels. No size depends on a text, so new figures move nothing. */
const SIZES = {
  box: { width: 184, height: 40 },
  port: { width: 8, height: 8 },
  stub: { width: 150, height: 20 },
  label: { width: 44, height: 12 },
};

/** @type {(drawn: Drawn) => Plan} */
function planOf({ leaves, frames, edges }) {
  /** @type {(part: Part) => {id: string, parent?: string}} */
  const node = (part) => ({ id: part.id, parent: around(part)[0]?.id });
  /** @type {(part: Part) => {width: number, height: number}} */
  const size = ({ kind }) => SIZES[kind === "port" || kind === "stub" ? kind : "box"];
  return {
    nodes: [...frames.map(node), ...leaves.map((part) => ({ ...node(part), ...size(part) }))],
    edges: edges.map(({ id, from, to }) => ({ id, from: from.id, to: to.id, ...SIZES.label })),
  };
}

/** It runs in the worker, and so can use nothing else of the page. @type {(dagre: any, plan: Plan) => Layout} */
function place(dagre, { nodes, edges }) {
  const graph = new dagre.graphlib.Graph({ compound: nodes.some((node) => node.parent) });
  graph.setGraph({ ranksep: 24, nodesep: 24, edgesep: 14, marginx: 12, marginy: 12 });
  for (const { id, parent, width, height } of nodes) {
    graph.setNode(id, width ? { width, height } : {});
    if (parent) graph.setParent(id, parent);
  }
  for (const { from, to, width, height } of edges)
    graph.setEdge(from, to, { width, height, labelpos: "c" });
  dagre.layout(graph);
  return {
    width: graph.graph().width,
    height: graph.graph().height,
    boxes: new Map(nodes.map(({ id }) => [id, graph.node(id)])),
    routes: new Map(edges.map(({ id, from, to }) => [id, graph.edge(from, to)])),
  };
}

class Layouter {
  /** @type {?Worker} */
  #worker = null;
  #isBusy = false;
  #script = "";

  /** The promise for an earlier plan that is not yet placed never settles. @param {Plan} plan @returns {Promise<Layout>} */
  layOut(plan) {
    this.cancel();
    const program = `\n${place}\nonmessage = ({ data }) => postMessage(place(dagre, data));`;
    this.#script ||= URL.createObjectURL(
      new Blob([byId("dagre").textContent ?? "", program], { type: "text/javascript" }),
    );
    const worker = (this.#worker ??= new Worker(this.#script));
    this.#isBusy = true;
    worker.postMessage(plan);
    return new Promise((resolve, reject) => {
      worker.onmessage = ({ data }) => {
        this.#isBusy = false;
        resolve(data);
      };
      worker.onerror = (event) => {
        event.preventDefault();
        reject(new Error(event.message));
      };
    });
  }

  /** Stops any layout in progress. @returns {void} */
  cancel() {
    if (!this.#isBusy) return;
    this.#worker?.terminate();
    [this.#worker, this.#isBusy] = [null, false];
  }
}
