// Builds elements, and updates the page in place. What comes from the data is always text.

/** @typedef {Node | string | null | false} Child */

/** How many characters at the end of a name stay in sight. */
const TAIL = 10;

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(id: string) => HTMLInputElement} */
const field = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** @type {(tag: string, attributes: Record<string, string>, ...children: Child[]) => HTMLElement} */
function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) if (child) element.append(child);
  return element;
}

/** Text that loses its middle when there is no room. @type {(text: string) => HTMLElement} */
function clipped(text) {
  const characters = [...text];
  const [head, tail] = [characters.slice(0, -TAIL).join(""), characters.slice(-TAIL).join("")];
  return make(
    "span",
    { class: "clipped", title: text },
    make("span", { class: "head" }, head),
    make("span", {}, tail),
  );
}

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
    node instanceof HTMLElement && node.dataset.key ? node.dataset.key : `${at} ${node.nodeName}`;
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
