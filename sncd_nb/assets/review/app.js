/** @file The application: it owns the store, shows one view at a time, submits edits and dispatches keys. */
import { createAboutView } from "./about.js";
import { createClassesView, createClassView } from "./classes.js";
import { createClusterView } from "./cluster.js";
import { createClustersView } from "./clusters.js";
import { getFileName } from "./components.js";
import { createConfusionCellView } from "./confusion.js";
import { createButton, createElement, replaceChildren } from "./dom.js";
import { EditAction } from "./edits.js";
import { createFooter } from "./footer.js";
import { formatCount } from "./format.js";
import { createImagesView } from "./gallery.js";
import { createHeader } from "./header.js";
import { createIssuesView } from "./issues.js";
import { getKeyLabel } from "./keyboard.js";
import { createMapView } from "./map.js";
import { NONE_OF_THESE } from "./names.js";
import { createQuestionsView } from "./questions.js";
import { Router, View } from "./router.js";
import { createSpotChecksView } from "./spot-checks.js";
import { Store } from "./store.js";
import { createViewer } from "./viewer.js";

/**
 * @typedef {object} ViewController
 * @property {HTMLElement} element
 * @property {(highlightedIndices?: number[]) => void} enter Called after the element is attached.
 * @property {() => void} update Called when the snapshot changes.
 * @property {(key: string, event: KeyboardEvent) => boolean} [handleKey] Returns whether it handled the key.
 * @property {(index: number) => void} [revealImage] Shows an image whose answer was undone.
 */

/** These keep their state, such as a round in progress, while another view is shown. */
const PERSISTENT_VIEWS = {
  [View.ISSUES]: createIssuesView,
  [View.CLUSTERS]: createClustersView,
  [View.CLASSES]: createClassesView,
  [View.QUESTIONS]: createQuestionsView,
  [View.SPOT_CHECKS]: createSpotChecksView,
  [View.MAP]: createMapView,
  [View.ABOUT]: createAboutView,
};
const TRANSIENT_VIEWS = {
  [View.CLUSTER]: createClusterView,
  [View.CLASS]: createClassView,
  [View.CONFUSION_CELL]: createConfusionCellView,
  [View.IMAGES]: createImagesView,
};
const VIEW_SHORTCUTS = { "?": View.ABOUT, Q: View.QUESTIONS, Esc: View.CLUSTERS };

export class App {
  /** @type {string[]} The new class names that were typed last. */
  recentNames = [];
  settings = { sortOrder: "typicality", tileWidth: innerWidth < 600 ? 110 : 150 };
  /** @type {Promise<import("./store.js").EditResult> | undefined} Settles when the last submitted edit has been stored or refused. */
  lastEditResult;
  /** Whether keys are meant for this page. A notebook has other cells. */
  isActive;
  #isStandalone;
  #pathsHash;
  #persistentViews = new Map();
  #view;
  #viewer;
  #header;
  #footer;
  #main;
  #alert;

  /**
   * @param {HTMLElement} host Gets a shadow root.
   * @param {import("./store.js").Transport} transport
   * @param {boolean} isStandalone Whether the page is the whole document, and so owns the keyboard and the history.
   */
  constructor(host, transport, isStandalone) {
    this.#isStandalone = isStandalone;
    this.isActive = isStandalone;
    this.store = new Store(transport, () => this.render());
    this.router = new Router(isStandalone && window === top, (route) => this.#showRoute(route));
    this.#header = createHeader(this);
    this.#footer = createFooter(this);
    const loadingText = isStandalone ? "Loading…" : "Waiting for Python. If no cell is running, run this one again.";
    this.#main = createElement("main", {}, createElement("p.summary", {}, loadingText));
    this.#alert = createElement("div.alert", { role: "alert" });
    const parts = [this.#header.element, this.#main, this.#alert, this.#footer.element];
    this.element = createElement("div.app", { tabindex: -1 }, parts);
    host.attachShadow({ mode: "open" }).append(createElement("style", {}, STYLE_SHEET), this.element);
    (isStandalone ? document : this.element).addEventListener("keydown", (event) => this.#handleKey(event));
    this.refresh();
  }

  /** Fetch what another tab, cell or process has changed. */
  async refresh() {
    if (!this.store.pendingEdits.length) this.showError(await this.store.refresh());
  }

  /** @param {import("./router.js").Route} route */
  isAvailable({ view, path }) {
    const { snapshot, indexByPath } = this.store;
    if (view === View.ISSUES) return snapshot.issues !== null;
    if (view === View.QUESTIONS || view === View.SPOT_CHECKS) return snapshot.editable;
    if (view === View.MAP) return snapshot.hasMap;
    if (view === View.CLUSTER) return indexByPath.has(path);
    return Object.values(View).includes(view);
  }

  /**
   * @param {import("./router.js").Route} route
   * @param {number[]} [highlightedIndices]
   */
  navigate(route, highlightedIndices) {
    if (!this.store.snapshot || !this.isAvailable(route)) return;
    this.router.push(route);
    this.#showRoute(route, highlightedIndices);
  }

  /** @param {number} index An image of the cluster. */
  openCluster(index) {
    this.navigate({ view: View.CLUSTER, path: this.store.paths[index] });
  }

  /**
   * Enlarge an image over the current view.
   * @param {number[]} indices The images to step through.
   * @param {number} position Of the first to show.
   * @param {(lastPosition: number) => void} [onClose]
   */
  openViewer(indices, position, onClose) {
    const close = () => {
      unregister();
      viewer.element.remove();
      this.#viewer = undefined;
      this.#view.element.inert = false;
      onClose?.(viewer.getPosition());
      this.restoreFocus();
    };
    const viewer = createViewer(this, indices, position, close);
    const unregister = this.router.registerOverlay(close);
    this.#viewer = viewer;
    this.#view.element.inert = true;
    this.#main.append(viewer.element);
    viewer.enter();
    viewer.element.focus({ preventScroll: true });
  }

  /** @returns {boolean} False, with a status message, while a pending edit may yet change what is on the screen. */
  acceptsEdit() {
    const isBlocked = this.store.pendingEdits.some(({ action }) => action !== EditAction.NAME);
    if (isBlocked) this.showStatus("Not taken: the previous action is still being saved. Try again.");
    return !isBlocked;
  }

  /**
   * Send an edit, and show an error if it is refused.
   * @param {import("./edits.js").Edit} edit
   * @returns {Promise<boolean>} Whether it was stored. Only then may the caller confirm it.
   */
  async submitEdit(edit) {
    const isHistoryStep = edit.action === EditAction.UNDO || edit.action === EditAction.REDO;
    if (!isHistoryStep && !this.acceptsEdit()) return false;
    this.showStatus("");
    const result = this.store.sendEdit(edit);
    this.lastEditResult = result;
    const { error } = await result;
    if (error) this.showError(`Not saved: ${error}`);
    return !error;
  }

  /**
   * @param {number[]} indices
   * @param {string} name "" is "none of these".
   * @param {string} [remark] Appended to the confirmation.
   * @returns {Promise<boolean>} Whether the answer was stored.
   */
  async nameImages(indices, name, remark = "") {
    const paths = indices.map((index) => this.store.paths[index]);
    if (!(await this.submitEdit({ action: EditAction.NAME, paths, name }))) return false;
    // The run may spell the name as an existing class.
    const storedName = this.store.storedSnapshot.names[this.store.indexByPath.get(paths[0])];
    const subject = paths.length > 1 ? formatCount(paths.length, "image") : getFileName(paths[0]);
    this.showStatus(`${subject}: ${storedName || NONE_OF_THESE}.${remark}`);
    return true;
  }

  /** @param {string} action `EditAction.UNDO` or `EditAction.REDO`. */
  async stepHistory(action) {
    this.submitEdit({ action });
    const { error, before, after } = await this.lastEditResult;
    if (error) return;
    const hasChanged = (index) =>
      before.annotated[index] !== after.annotated[index] ||
      (after.annotated[index] && before.names[index] !== after.names[index]);
    const indices = before.pathsHash === after.pathsHash ? after.typicalityOrder.filter(hasChanged) : [];
    const verb = action === EditAction.UNDO ? "Undid" : "Redid";
    const detail = indices.length ? `, which concerned ${formatCount(indices.length, "answer")}` : "";
    this.showStatus(`${verb} the last action${detail}.`);
    if (indices.length === 1) (this.#viewer ?? this.#view).revealImage?.(indices[0]);
  }

  /** @param {string} text */
  showStatus(text) {
    replaceChildren(this.#footer.statusText, text);
    this.#footer.statusText.title = text;
  }

  /** @param {string} [error] Stays until it is dismissed. */
  showError(error) {
    if (!error) return;
    const dismiss = () => {
      replaceChildren(this.#alert);
      this.restoreFocus();
    };
    replaceChildren(this.#alert, createElement("span", {}, error), createButton("Dismiss", dismiss));
  }

  /** Rendering may remove the focused element. In a notebook, the next key would then go to the cell. */
  restoreFocus() {
    if (this.isActive && document.activeElement === document.body) {
      (this.#viewer ?? this.#view)?.element.focus({ preventScroll: true });
    }
  }

  #getDefaultRoute() {
    return { view: this.isAvailable({ view: View.ISSUES }) ? View.ISSUES : View.CLUSTERS };
  }

  #getView(route) {
    if (route.view in TRANSIENT_VIEWS) return TRANSIENT_VIEWS[route.view](this, route);
    if (!this.#persistentViews.has(route.view)) {
      this.#persistentViews.set(route.view, PERSISTENT_VIEWS[route.view](this));
    }
    return this.#persistentViews.get(route.view);
  }

  #showRoute(requestedRoute, highlightedIndices) {
    if (!this.store.snapshot) return;
    const route = this.isAvailable(requestedRoute) ? requestedRoute : this.#getDefaultRoute();
    this.#view = this.#getView(route);
    this.#header.showRoute(route);
    replaceChildren(this.#main, this.#view.element);
    this.#view.enter(highlightedIndices);
    this.restoreFocus();
  }

  /** Bring the header, the view and the footer up to date with the store. */
  render() {
    const { snapshot, paths, clusters } = this.store;
    if (snapshot.pathsHash === this.#pathsHash) {
      this.#view.update();
      this.#viewer?.update();
    } else {
      // Every sample index may now mean another image, so no view keeps its state.
      const { route } = this.router;
      this.#pathsHash = snapshot.pathsHash;
      this.#persistentViews.clear();
      this.navigate(route && this.isAvailable(route) ? route : this.#getDefaultRoute());
    }
    if (this.#isStandalone) {
      document.title = `${formatCount(paths.length, "image")} in ${formatCount(clusters.size, "cluster")}`;
    }
    this.#header.update();
    this.#footer.update();
    this.restoreFocus();
  }

  #findShortcutButton(key) {
    return [(this.#viewer ?? this.#view).element, this.#footer.element]
      .flatMap((part) => [...part.querySelectorAll("[data-shortcut]:enabled")])
      .find((button) => button.dataset.shortcut === key && !button.closest("[inert], [hidden]"));
  }

  #handleSearchKey(key, event) {
    if (key === "Enter" || key === "ArrowDown") {
      this.#view.handleKey?.("Home", event);
    } else if (key === "Esc") {
      this.#header.searchInput.blur();
      this.navigate({ view: View.CLUSTERS });
    } else {
      return false;
    }
    return true;
  }

  #dispatchKey(key, event) {
    const [target] = event.composedPath();
    if (target === this.#header.searchInput) return this.#handleSearchKey(key, event);
    if (target.matches("button") && ["Enter", " "].includes(key)) return false;
    if (target.matches("input, select") && !["Ctrl+A", "Esc", "/"].includes(key)) return false;
    const button = this.#findShortcutButton(key);
    if (button) {
      // A key that is held down answers once.
      if (!event.repeat || key === "←" || key === "→") button.click();
    } else if (key === "/") {
      this.#header.searchInput.select();
    } else if (key in VIEW_SHORTCUTS) {
      this.navigate({ view: VIEW_SHORTCUTS[key] });
    } else {
      return (this.#viewer ?? this.#view).handleKey?.(key, event);
    }
    return true;
  }

  #handleKey(event) {
    if (!this.#view || this.element.querySelector("dialog")) return;
    if (this.#dispatchKey(getKeyLabel(event), event)) {
      event.preventDefault();
      event.stopPropagation();
    }
  }
}

/**
 * Start the page as a whole document.
 * @param {import("./store.js").Transport} transport
 * @returns {App}
 */
export function startStandaloneApp(transport) {
  const app = new App(document.getElementById("review"), transport, true);
  addEventListener("focus", () => app.refresh());
  addEventListener("beforeunload", (event) => {
    if (app.store.pendingEdits.length || transport.offline?.hasUnsavedEdits()) event.preventDefault();
  });
  return app;
}
