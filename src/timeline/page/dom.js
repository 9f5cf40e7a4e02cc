// Builds elements, and updates the page in place. What comes from the data is always text.

/** @typedef {Node | string | null | false} Child */

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(id: string) => HTMLInputElement} */
const field = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** @type {<E extends Element>(element: E, attributes: Record<string, string>, children: Child[]) => E} */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @type {(tag: string, attributes: Record<string, string>, ...children: Child[]) => HTMLElement} */
const make = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes: Record<string, string>, ...children: Child[]) => SVGElement} */
const makeSvg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A row of a table. @type {(tag: string, texts: string[]) => HTMLElement} */
const cells = (tag, texts) => make("tr", {}, ...texts.map((text) => make(tag, {}, text)));

/** @type {(id: string, title: string, ...children: Child[]) => HTMLElement} */
const section = (id, title, ...children) =>
  make("section", { id, "data-key": id }, make("h3", {}, title), ...children);

/**
 * Makes the children of `parent` look like `children`, keeping each node that it can: by
 * `data-key`, or else by position. Focus, selected text and a click in progress then survive.
 * @type {(parent: Element, children: Child[]) => void}
 */
function patch(parent, children) {
  const focused = document.activeElement;
  patchChildren(parent, [...make("div", {}, ...children).childNodes]);
  // A node that has been moved loses the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement)
    focused.focus({ preventScroll: true });
}

/** @type {(parent: Element, wanted: ChildNode[]) => void} */
function patchChildren(parent, wanted) {
  /** @type {(node: Node, at: number) => string} */
  const identity = (node, at) =>
    (node instanceof Element && node.getAttribute("data-key")) || `${at} ${node.nodeName}`;
  const old = new Map([...parent.childNodes].map((node, at) => [identity(node, at), node]));
  const nodes = wanted.map((node, at) => patchNode(old.get(identity(node, at)), node));
  const kept = new Set(nodes);
  for (const node of old.values()) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @type {(old: ChildNode | undefined, wanted: ChildNode) => ChildNode} */
function patchNode(old, wanted) {
  if (old instanceof Text && wanted instanceof Text) patchText(old, wanted.data);
  if (old instanceof Element && wanted instanceof Element) {
    for (const name of old.getAttributeNames())
      if (!wanted.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of wanted.attributes)
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    patchChildren(old, [...wanted.childNodes]);
  }
  return old ?? wanted;
}

/** Replaces only what differs, so the rest stays selected. @type {(node: Text, text: string) => void} */
function patchText(node, text) {
  const old = node.data;
  if (old === text) return;
  const shared = Math.min(old.length, text.length);
  let [before, after] = [0, 0];
  while (before < shared && old[before] === text[before]) before++;
  while (before + after < shared && old.at(-1 - after) === text.at(-1 - after)) after++;
  node.replaceData(before, old.length - before - after, text.slice(before, text.length - after));
}
