// The graph of the opened episode: what is unfolded and chosen, and when to lay it out again.

/** More parts than this would make each update slow. */
const MOST_DRAWN = 500;

const [layouter, viewport] = [new Layouter(), new Viewport()];

/** There is a new one for each episode that is opened. */
class GraphView {
  /** The ids of the unfolded parts, the earliest first. @type {Set<string>} */
  #unfolded;
  /** Those of them that were unfolded only to show a chosen operator. @type {Set<string>} */
  #unfoldedForChoice = new Set();
  /** The plan that was last asked for, as text. */
  #asked = "";
  /** The layout of that plan; null until it has come. @type {?Layout} */
  #layout = null;
  /** The layout that is on the screen. @type {?Layout} */
  #shown = null;
  /** The id of the part that is to keep its place through the next layout. */
  #anchor = "";
  /** Whether the chosen operator is yet to be brought into sight. */
  #owesSight = true;
  /** @type {Episode} */
  #episode;
  /** @type {Graph} */
  #graph;
  /** @type {Structure} */
  #structure;
  #address = "";
  #colour = "";

  /** @param {Episode} episode @param {Graph} graph */
  constructor(episode, graph) {
    [this.#episode, this.#graph, this.#structure] = [episode, graph, structureOf(graph)];
    this.#unfolded = new Set(firstUnfolded(this.#structure.top));
    field("find").value = "";
    patch(byId("picture"), []);
  }

  /** What to show if the reader has not chosen. @returns {{operator: string, colour: string}} */
  defaults() {
    const colour = tellingColour(this.#graph, this.#episode);
    const operators = this.#graph.operators.filter(
      ({ address }) => this.#structure.parts.get(partId(address))?.kind === "operator",
    );
    const largest = byAmount(operators, measureOf(this.#graph, colour))[0];
    return { operator: this.#episode.explanation?.interior?.focus ?? largest.address, colour };
  }

  /** @param {Episode} episode @param {Graph} graph @param {Query} query @returns {void} */
  show(episode, graph, { operator, colour }) {
    if (episode === this.#episode && operator === this.#address && colour === this.#colour) return;
    if (graph !== this.#graph) this.#structure = structureOf(graph);
    const isNewChoice = operator !== this.#address;
    [this.#episode, this.#graph, this.#address, this.#colour] = [episode, graph, operator, colour];
    if (isNewChoice) this.#unfoldToChosen();
    this.draw();
  }

  /** Unfolds what hides the chosen operator, and shows it. @returns {void} */
  seekChosen() {
    this.#unfoldToChosen();
    this.showChosen();
  }

  /** Brings it, or what hides it, into sight at a size that can be read. @returns {void} */
  showChosen() {
    this.#owesSight = true;
    this.draw();
  }

  /** Folds or unfolds a part. Of an operator, gives the address. @param {string} id @returns {string | undefined} */
  press(id) {
    const part = this.#structure.parts.get(id);
    if (!part?.children.length) return part?.operator?.address;
    if (!this.#unfolded.delete(id)) this.#unfolded.add(id);
    for (const touched of [part, ...around(part)]) this.#unfoldedForChoice.delete(touched.id);
    this.#makeRoomFor(part);
    this.#anchor = id;
    this.draw();
  }

  /** Brings a part that is drawn to the middle. @param {string} id @returns {void} */
  goTo(id) {
    const box = this.#shown?.boxes.get(id);
    if (box) viewport.centre(box);
    focusPart(id);
  }

  /** @returns {void} */
  draw() {
    const measure = measureOf(this.#graph, this.#colour);
    const drawn = withStubs(drawnOf(this.#structure, this.#unfolded));
    const { total, key } = totalOf(this.#graph, measure);
    field("colour").value = this.#colour;
    patch(byId("meaning"), [key]);
    this.#drawCard(measure);
    this.#layOut(planOf(drawn));
    if (!this.#layout) return;
    const chosen = this.#chosen();
    const emphasis = {
      measure,
      total,
      chosen: chosen && standIn(chosen, this.#unfolded),
      path: chosen ? pathToOutputs(this.#structure, chosen) : new Set(),
      tags: this.#tags(),
    };
    patch(byId("picture"), pictureOf(drawn, this.#layout, emphasis));
    this.#settle(this.#layout, emphasis.chosen?.id ?? "");
  }

  /** @returns {?Part} */
  #chosen() {
    return this.#structure.parts.get(partId(this.#address)) ?? null;
  }

  /** If it is hidden, what was unfolded for the last choice folds again, or searches would add up. @returns {void} */
  #unfoldToChosen() {
    const chosen = this.#chosen();
    const needed = chosen ? [chosen, ...around(chosen)].filter((part) => part.children.length) : [];
    if (needed.every((part) => this.#unfolded.has(part.id))) return;
    for (const id of this.#unfoldedForChoice) this.#unfolded.delete(id);
    const ids = needed.map((part) => part.id).filter((id) => !this.#unfolded.has(id));
    this.#unfoldedForChoice = new Set(ids);
    for (const id of ids) this.#unfolded.add(id);
    this.#makeRoomFor(needed[0]);
  }

  /** While too much is drawn, folds what was unfolded earliest, and hides neither this part nor the chosen one. @param {Part} part @returns {void} */
  #makeRoomFor(part) {
    const kept = [part, this.#chosen() ?? part]
      .flatMap((it) => [it, ...around(it)])
      .map((it) => it.id);
    for (const id of this.#unfolded) {
      if (drawnOf(this.#structure, this.#unfolded).leaves.length <= MOST_DRAWN) return;
      if (!kept.includes(id)) this.#unfolded.delete(id);
    }
  }

  /** @param {Measure} measure @returns {void} */
  #drawCard(measure) {
    const [text, { operators }] = [field("find").value.trim(), this.#graph];
    const chosen = this.#chosen()?.operator ?? operators.find((it) => it.address === this.#address);
    let card = /** @type {Child[]} */ ([make("p", {}, "This dataflow has no such operator.")]);
    if (text) card = matchList(search(byAmount(operators, measure), text), measure);
    else if (chosen) {
      const [part, findings] = [this.#chosen(), this.#episode.explanation?.findings ?? []];
      const scopes = part ? around(part).filter((outer) => outer.kind === "scope") : [];
      card = [
        ...cardOf(chosen, this.#graph, findings, measure),
        ...scopeList(scopes, this.#unfolded),
      ];
    }
    patch(byId("operator"), [make("div", { "data-key": text || this.#address }, ...card)]);
  }

  /** A blocker's word comes before a finding's. @returns {Map<Part, string>} */
  #tags() {
    const held = this.#graph.operators.filter((operator) => operator.holds);
    const marked = [
      ...held.map(({ address }) => ({ address, kind: "blocker" })),
      ...(this.#episode.explanation?.findings ?? []),
    ];
    const tags = new Map();
    for (const { address, kind } of marked.toReversed()) {
      const part = this.#structure.parts.get(partId(address ?? ""));
      if (part) tags.set(standIn(part, this.#unfolded), kindInWords(kind));
    }
    return tags;
  }

  /** Asks for a layout, if the plan is a new one. @param {Plan} plan @returns {Promise<void>} */
  async #layOut(plan) {
    const asked = JSON.stringify(plan);
    if (asked === this.#asked) return;
    [this.#asked, this.#layout] = [asked, null];
    byId("graph").setAttribute("aria-busy", "true");
    patch(byId("progress"), ["Laying it out…"]);
    try {
      this.#layout = await layouter.layOut(plan);
    } catch (error) {
      return patch(byId("progress"), [`It could not be laid out. ${error}`]);
    }
    this.draw();
    byId("graph").setAttribute("aria-busy", "false");
  }

  /** Keeps the reader's place through a new layout. @param {Layout} layout @param {string} chosen @returns {void} */
  #settle(layout, chosen) {
    /** A frame keeps its heading where its folded box was. @type {(box: Box) => Point} */
    const corner = ({ x, y, width, height }) => ({ x: x - width / 2, y: y - height / 2 });
    if (layout !== this.#shown) {
      const id = this.#anchor || chosen;
      const [before, after] = [this.#shown?.boxes.get(id), layout.boxes.get(id)];
      const target = before && viewport.onCanvas(corner(before));
      viewport.resize(layout);
      if (target && after) viewport.bring(corner(after), target);
      // Its button is a new one, if it has been folded or unfolded.
      if (this.#anchor && document.activeElement === document.body) focusPart(this.#anchor);
      [this.#shown, this.#anchor] = [layout, ""];
    }
    if (this.#owesSight) {
      const box = layout.boxes.get(chosen);
      const { width, height } = SIZES.box;
      const heading = box && corner(box);
      const point = heading
        ? { x: heading.x + width / 2, y: heading.y + height / 2 }
        : { x: 0, y: 0 };
      viewport.openOn(point);
      this.#owesSight = false;
    }
  }
}

/** @type {(id: string) => void} */
function focusPart(id) {
  const button = byId("picture").querySelector(`[data-part="${CSS.escape(id)}"]`);
  if (button instanceof HTMLElement) button.focus({ preventScroll: true });
}
