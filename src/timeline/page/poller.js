// Asks again and again, gently, and notices when there is no answer.

/** In milliseconds: the wait between two answers, and for one. */
const PAUSE = { least: 1000, most: 30_000 };
const SILENCE = { noticed: 4000, givenUp: 60_000 };
/** The pause is this many times an answer's time, so a page takes 5% of the server's. */
const THRIFT = 20;

class Poller {
  /** Why the last answer is out of date, until there is a new one. @type {?Error} */
  failure = null;
  #request = new AbortController();
  #timer = 0;
  #watchdog = 0;
  #previousCost = 0;
  #ask;
  #isDue;
  #changed;

  /**
   * @param {(signal: AbortSignal) => Promise<void>} ask Fetches an answer, and keeps it.
   * @param {() => boolean} isDue Whether to ask again after a pause.
   * @param {() => void} changed Called after an answer or a failure.
   */
  constructor(ask, isDue, changed) {
    this.#ask = ask;
    this.#isDue = isDue;
    this.#changed = changed;
  }

  /** Asks now, in place of any request in progress. @returns {Promise<void>} */
  async restart() {
    this.#request.abort();
    clearTimeout(this.#timer);
    const { signal } = (this.#request = new AbortController());
    // It runs on through a restart, so that using the page does not put off the notice.
    this.#watchdog ||= setTimeout(() => {
      this.failure = new Error("no answer");
      this.#changed();
    }, SILENCE.noticed);
    const began = performance.now();
    const answer = this.#ask(AbortSignal.any([signal, AbortSignal.timeout(SILENCE.givenUp)]));
    const failure = await answer.then(
      () => null,
      (/** @type {Error} */ error) => error,
    );
    if (signal.aborted) return;
    clearTimeout(this.#watchdog);
    [this.#watchdog, this.failure] = [0, failure];
    // One slow answer may be a server that was frozen; two are a server that has work to do.
    const cost = failure ? 0 : performance.now() - began;
    this.#pause(THRIFT * Math.min(cost, this.#previousCost));
    this.#previousCost = cost;
    this.#changed();
  }

  /** @param {number} milliseconds @returns {void} */
  #pause(milliseconds) {
    this.#timer = setTimeout(
      () => (this.#isDue() ? this.restart() : this.#pause(0)),
      Math.min(Math.max(milliseconds, PAUSE.least), PAUSE.most),
    );
  }
}
