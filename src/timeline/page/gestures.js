// Dragging, and zooming with the wheel, as both the chart and the graph have them.

/** How far the pointer moves, in pixels, before a click becomes a drag. */
const DRAG_DISTANCE = 4;

/** @type {(event: Event, selector: string) => ?HTMLElement} */
const targetOf = (event, selector) =>
  event.target instanceof Element ? event.target.closest(selector) : null;

/**
 * Tells `moved` of each step of a drag that began on `selector`. The function that it returns says
 * whether a click is only the end of one.
 * @type {(area: HTMLElement, selector: string, moved: (x: number, y: number) => void) =>
 *   (click: MouseEvent) => boolean}
 */
function listenToDrags(area, selector, moved) {
  /** Where the pointer was last, while it is down. @type {?PointerEvent} */
  let held = null;
  let isDrag = false;
  area.onpointerdown = (event) => {
    [held, isDrag] = [event.button === 0 && targetOf(event, selector) ? event : null, false];
  };
  window.addEventListener("pointermove", (event) => {
    if (!held) return;
    // Scrolling drops fractions of a pixel, which would add up.
    const x = Math.round(event.clientX) - Math.round(held.clientX);
    const y = Math.round(event.clientY) - Math.round(held.clientY);
    if (!isDrag && Math.hypot(x, y) < DRAG_DISTANCE) return;
    moved(x, y);
    [held, isDrag] = [event, true];
  });
  for (const end of ["pointerup", "pointercancel"])
    window.addEventListener(end, () => (held = null));
  // A click that a key has made counts no presses.
  return (click) => isDrag && click.detail > 0;
}

/** For the wheel with Ctrl, which a pinch is too. @type {(area: HTMLElement, zoom: (isIn: boolean, event: WheelEvent) => void) => void} */
function listenToZoom(area, zoom) {
  /** @type {(event: WheelEvent) => void} */
  const wheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(event.deltaY < 0, event);
  };
  area.addEventListener("wheel", wheel, { passive: false });
}
