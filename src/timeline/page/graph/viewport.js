// Which part of the picture is in sight, and how large.

/** The least and the most that the picture is scaled by, and the least at which it opens. */
const SCALE = { least: 0.02, most: 2, readable: 0.8 };

class Viewport {
  #scale = 1;
  #size = { width: 0, height: 0 };

  /** The picture has a new size. @param {{width: number, height: number}} size @returns {void} */
  resize({ width, height }) {
    this.#size = { width, height };
    this.#setScale(this.#scale);
  }

  /** Where a point of the picture is, from the canvas's corner. @param {Point} point @returns {Point} */
  onCanvas({ x, y }) {
    const [canvas, picture] = ["canvas", "picture"].map((id) => byId(id).getBoundingClientRect());
    return {
      x: picture.x - canvas.x + x * this.#scale,
      y: picture.y - canvas.y + y * this.#scale,
    };
  }

  /** Scrolls a point of the picture to there. @param {Point} point @param {Point} target @returns {void} */
  bring(point, target) {
    const now = this.onCanvas(point);
    byId("canvas").scrollBy(now.x - target.x, now.y - target.y);
  }

  /** As near the middle as leaves no side empty. @param {Point} point @returns {void} */
  centre(point) {
    const middle = this.#middle();
    /** @type {(at: number, length: number, half: number) => number} */
    const within = (at, length, half) =>
      length < 2 * half ? length / 2 : Math.min(Math.max(at, half), length - half);
    const x = within(point.x, this.#size.width, middle.x / this.#scale);
    const y = within(point.y, this.#size.height, middle.y / this.#scale);
    this.bring({ x, y }, middle);
  }

  /** Shows as much as can be read around this point. @param {Point} point @returns {void} */
  openOn(point) {
    this.#setScale(Math.max(this.#fitting(), SCALE.readable));
    this.centre(point);
  }

  /** @returns {void} */
  fit() {
    this.#setScale(this.#fitting());
    this.centre({ x: 0, y: 0 });
  }

  /** @param {number} factor @param {Point} fixed The point of the canvas that stays. @returns {void} */
  zoom(factor, fixed = this.#middle()) {
    const origin = this.onCanvas({ x: 0, y: 0 });
    const point = { x: (fixed.x - origin.x) / this.#scale, y: (fixed.y - origin.y) / this.#scale };
    this.#setScale(this.#scale * factor);
    this.bring(point, fixed);
  }

  /** @returns {Point} */
  #middle() {
    return { x: byId("canvas").clientWidth / 2, y: byId("canvas").clientHeight / 2 };
  }

  /** @returns {number} */
  #fitting() {
    const { x, y } = this.#middle();
    return Math.min(1, (2 * x) / this.#size.width, (2 * y) / this.#size.height);
  }

  /** @param {number} scale @returns {void} */
  #setScale(scale) {
    this.#scale = Math.min(Math.max(scale, SCALE.least), SCALE.most);
    const [width, height] = [this.#size.width * this.#scale, this.#size.height * this.#scale];
    byId("sheet").style.cssText = `width:${width}px;height:${height}px`;
    byId("picture").style.transform = `scale(${this.#scale})`;
  }
}
