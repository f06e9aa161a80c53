/** Repeats a task while the tab is visible, one run at a time. */
export class Poller {
  #task;
  #intervalMs;
  #run = new AbortController();
  #timer = 0;

  /**
   * @param {(signal: AbortSignal) => Promise<void>} task
   * @param {number} intervalMs From the end of one run to the start of the next.
   */
  constructor(task, intervalMs) {
    this.#task = task;
    this.#intervalMs = intervalMs;
    document.addEventListener("visibilitychange", () => this.restart());
  }

  /** Abandons the run in progress, so that a late reply cannot replace a newer one. */
  async restart() {
    clearTimeout(this.#timer);
    this.#run.abort();
    if (document.hidden) return;
    this.#run = new AbortController();
    const { signal } = this.#run;
    try {
      await this.#task(signal);
    } finally {
      if (!signal.aborted) this.#timer = setTimeout(() => this.restart(), this.#intervalMs);
    }
  }
}
