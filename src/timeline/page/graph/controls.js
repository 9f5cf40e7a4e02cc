// What the pointer and the keyboard do in the graph.

/** @type {(address: string) => void} */
function seekOperator(address) {
  field("find").value = "";
  choose({ operator: address });
  state.graph?.seekChosen();
}

/** @returns {void} */
function listenToGraphChoices() {
  byId("colour").append(...COLOURS.map((colour) => make("option", {}, colour)));
  byId("colour").oninput = () => choose({ colour: field("colour").value });
  byId("find").oninput = () => state.graph?.draw();
  byId("find").onkeydown = ({ key }) => {
    const first = byId("operator").querySelector("[data-operator]");
    if (key === "Enter" && first instanceof HTMLElement) first.click();
  };
  byId("operator").onclick = (event) => {
    const scope = targetOf(event, "[data-fold]")?.dataset.fold;
    if (scope === undefined) return;
    state.graph?.press(scope);
    state.graph?.showChosen();
  };
  byId("detail").addEventListener("click", (event) => {
    const address = targetOf(event, "[data-operator]")?.dataset.operator;
    if (address === undefined) return;
    seekOperator(address);
    byId("graph").scrollIntoView({ block: "nearest" });
    // The button that was pressed may be gone.
    if (document.activeElement === document.body) byId("find").focus();
  });
  byId("graph-in").onclick = () => viewport.zoom(1.25);
  byId("graph-out").onclick = () => viewport.zoom(0.8);
  byId("graph-fit").onclick = () => viewport.fit();
}

/** @returns {void} */
function listenToCanvas() {
  const canvas = byId("canvas");
  const wasDragged = listenToDrags(canvas, "#sheet", (x, y) => canvas.scrollBy(-x, -y));
  canvas.onclick = (event) => {
    if (wasDragged(event)) return;
    const { part, end } = targetOf(event, "button")?.dataset ?? {};
    if (end) state.graph?.goTo(end);
    const operator = part ? state.graph?.press(part) : undefined;
    if (operator === undefined) return;
    field("find").value = "";
    choose({ operator });
    state.graph?.draw();
  };
  listenToZoom(canvas, (isIn, { clientX, clientY }) => {
    const { x, y } = canvas.getBoundingClientRect();
    viewport.zoom(isIn ? 1.25 : 0.8, { x: clientX - x, y: clientY - y });
  });
  canvas.onkeydown = (event) => {
    const step = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1 }[event.key];
    const focused = targetOf(event, "button");
    if (!step || !focused || event.altKey) return;
    event.preventDefault();
    const parts = [...canvas.querySelectorAll("button")]
      .map((button) => ({ button, box: button.getBoundingClientRect() }))
      .sort((a, b) => a.box.y - b.box.y || a.box.x - b.box.x);
    parts[parts.findIndex(({ button }) => button === focused) + step]?.button.focus();
  };
  // The margins around the picture follow the canvas's size, and would shift it.
  let last = { width: 0, height: 0 };
  new ResizeObserver(([{ contentRect }]) => {
    if (last.width && contentRect.width)
      canvas.scrollBy((contentRect.width - last.width) / 2, (contentRect.height - last.height) / 2);
    last = contentRect;
  }).observe(canvas);
}
