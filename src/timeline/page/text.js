// Shows users' text in any script: on one line, in its own order, and with no character cut in two.

/** How many columns at the end of a name stay in sight, and the least before them that is worth cutting. */
const NAME_COLUMNS = { tail: 10, head: 6 };
/** A stretch of the scripts that run from right to left, or of the marks that turn text so. */
const RIGHT_TO_LEFT = (() => {
  const letter =
    "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}\u200f";
  return new RegExp(`([${letter}](?:[${letter}\\s_\u200c\u200d]*[${letter}])?)`, "u");
})();
/** Characters that take two columns. */
const WIDE =
  /[\u1100-\u115f\u2e80-\ud7a3\uf900-\ufaff\uff00-\uff60\p{Emoji_Presentation}\p{sc=Han}]/u;
const GRAPHEMES = new Intl.Segmenter();

/** Shows what would break the line, or reorder its neighbours. @type {(text: string) => string} */
const visible = (text) =>
  text.replace(/[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu, (character) =>
    character < " " ? String.fromCharCode(0x2400 + character.charCodeAt(0)) : "\ufffd",
  );

/** Our words around users' names, which must not take ours along. @type {(text: string) => DocumentFragment} */
function sentence(text) {
  const stretches = visible(text).split(RIGHT_TO_LEFT);
  const fragment = document.createDocumentFragment();
  fragment.append(...stretches.map((words, at) => (at % 2 ? make("bdi", {}, words) : words)));
  return fragment;
}

/**
 * A name that loses its middle when there is no room. One that runs from right to left loses its
 * end, since two pieces would be neither ordered nor joined as one.
 * @type {(name: string) => HTMLElement}
 */
function clipped(name) {
  const text = visible(name);
  const head = [...GRAPHEMES.segment(text)].map(({ segment }) => segment);
  /** @type {(characters: string[]) => number} */
  const columns = (characters) => characters.length + characters.filter((c) => WIDE.test(c)).length;
  if (columns(head) < NAME_COLUMNS.tail + NAME_COLUMNS.head)
    return make("bdi", { class: "clipped short", title: name }, text);
  if (RIGHT_TO_LEFT.test(text)) return make("bdi", { class: "clipped whole", title: name }, text);
  const tail = [];
  while (columns(tail) < NAME_COLUMNS.tail) tail.unshift(head.pop() ?? "");
  return make(
    "bdi",
    { class: "clipped", title: name },
    make("span", { class: "head" }, head.join("")),
    make("span", { class: "tail" }, tail.join("")),
  );
}
