/** @file The run's settings, its skipped files, and the keyboard shortcuts. */
import { createNotes } from "./components.js";
import { createElement, replaceChildren } from "./dom.js";
import { formatCount, formatNumber } from "./format.js";

const MAX_LISTED_FILES = 1000;
const NAVIGATION_SHORTCUTS = [
  ["Arrows, Home, End", "Move among clusters or images"],
  ["Enter", "Open a cluster, or enlarge an image"],
  ["Esc", "Go back"],
  ["/", "Search paths and names"],
];
const EDIT_SHORTCUTS = [
  ["Q", "Answer questions"],
  ["1 to 7", "Give that name"],
  ["N", "Give another name, existing or new"],
  ["0", "None of the names fits"],
  ["Space, Shift + arrows, Ctrl + A", "Select one image, a range, or all"],
  ["R, M, S", "Name, merge or split the open cluster. R also renames the open class"],
  ["C, T", "List the other images that the last answer changed; take those changes back"],
  ["U, Ctrl + Z", "Undo"],
  ["Y, Ctrl + Shift + Z", "Redo"],
];

function createFactTable(title, facts) {
  const rows = facts.map(([name, value]) =>
    createElement("tr", {}, createElement("th", { scope: "row" }, name), createElement("td", {}, value)),
  );
  return facts.length > 0 && [createElement("h2", {}, title), createElement("table", {}, rows)];
}

/**
 * @param {import("./app.js").App} app
 * @returns {import("./app.js").ViewController}
 */
export function createAboutView({ store }) {
  const element = createElement("section.about.scroller", { tabindex: -1 });
  function update() {
    const { summary, skipped, editable } = store.snapshot;
    replaceChildren(
      element,
      createNotes(store),
      createFactTable("This run", summary),
      createFactTable("Keys", editable ? [...NAVIGATION_SHORTCUTS, ...EDIT_SHORTCUTS] : NAVIGATION_SHORTCUTS),
      createFactTable(`${formatCount(skipped.length, "file")} skipped`, skipped.slice(0, MAX_LISTED_FILES)),
      skipped.length > MAX_LISTED_FILES &&
        createElement("p", {}, `These are the first ${formatNumber(MAX_LISTED_FILES)}.`),
    );
  }
  return { element, enter: update, update };
}
