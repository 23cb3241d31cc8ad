/** @file Navigation. The browser's Back button closes the topmost overlay before it leaves a view. */

/**
 * @typedef {object} Route
 * @property {string} view One of `View`.
 * @property {string} [path] An image of the open cluster.
 * @property {string} [query] The search text.
 * @property {string} [className] The open class, or the row of a confusion cell.
 * @property {string} [otherName] The column of a confusion cell.
 * @property {string} [source] The kind of confusion matrix.
 */

export const View = Object.freeze({
  ISSUES: "issues",
  CLUSTERS: "clusters",
  CLUSTER: "cluster",
  CLASSES: "classes",
  CLASS: "class",
  CONFUSION_CELL: "confusion-cell",
  QUESTIONS: "questions",
  SPOT_CHECKS: "spot-checks",
  MAP: "map",
  IMAGES: "images",
  ABOUT: "about",
});

export class Router {
  /** @type {Route | undefined} */
  route;
  #history;
  #onNavigate;
  #overlays = [];
  /** Whether the current history entry was pushed for an overlay. The entry outlives an overlay that Esc closed. */
  #isOverlayEntry = false;

  /**
   * @param {boolean} usesHistory False in a notebook, whose history belongs to the host page.
   * @param {(route: Route) => void} onNavigate Called after Back or Forward.
   */
  constructor(usesHistory, onNavigate) {
    this.#onNavigate = onNavigate;
    if (!usesHistory) return;
    this.#history = history;
    this.route = history.state?.route;
    this.#isOverlayEntry = Boolean(history.state?.isOverlay);
    addEventListener("popstate", (event) => this.#handlePopState(event.state));
  }

  /** @param {Route} route */
  push(route) {
    this.closeOverlays();
    const state = { route };
    if (this.#isOverlayEntry || !this.route || route.view === this.route.view) {
      this.#history?.replaceState(state, "");
    } else {
      this.#history?.pushState(state, "");
    }
    this.#isOverlayEntry = false;
    this.route = route;
  }

  /**
   * @param {() => void} close Closes the overlay, and calls the returned function.
   * @returns {() => void} Unregisters the overlay.
   */
  registerOverlay(close) {
    this.#overlays.push(close);
    this.#pushOverlayEntry();
    return () => {
      this.#overlays = this.#overlays.filter((other) => other !== close);
    };
  }

  closeOverlays() {
    for (const close of this.#overlays.toReversed()) close();
  }

  #pushOverlayEntry() {
    if (this.#isOverlayEntry) return;
    this.#history?.pushState({ route: this.route, isOverlay: true }, "");
    this.#isOverlayEntry = true;
  }

  #handlePopState(state) {
    const leftOverlayEntry = this.#isOverlayEntry;
    this.#isOverlayEntry = Boolean(state?.isOverlay);
    if (this.#overlays.length) {
      this.#overlays.at(-1)();
      if (this.#overlays.length) this.#pushOverlayEntry();
    } else if (leftOverlayEntry) {
      this.#history.back();
    } else if (state?.route) {
      this.route = state.route;
      this.#onNavigate(state.route);
    }
  }
}
