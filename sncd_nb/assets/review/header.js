/** @file The header: tabs, search, and the accuracy. */
import { createButton, createElement, replaceChildren } from "./dom.js";
import { formatInterval, formatPercent } from "./format.js";
import { View } from "./router.js";
import { describeSpotCheckCount } from "./spot-checks.js";

const TAB_TITLES = {
  [View.ISSUES]: "Issues",
  [View.CLUSTERS]: "Clusters",
  [View.CLASSES]: "Classes",
  [View.QUESTIONS]: "Questions",
  [View.SPOT_CHECKS]: "Spot checks",
  [View.MAP]: "Map",
  [View.IMAGES]: "Images",
  [View.ABOUT]: "About",
};
const PARENT_TABS = { [View.CLUSTER]: View.CLUSTERS, [View.CLASS]: View.CLASSES, [View.CONFUSION_CELL]: View.CLASSES };

function describeAccuracy(snapshot) {
  if (snapshot.accuracyInterval) {
    const detail = describeSpotCheckCount(snapshot);
    return { value: formatInterval(snapshot.accuracyInterval), status: "right", detail, classes: "accuracy" };
  }
  if (snapshot.estimate === null || !snapshot.names.some(Boolean)) return undefined;
  const value = formatPercent(snapshot.estimate);
  return { value, status: "unverified", detail: "model's estimate", classes: "accuracy.uncertain" };
}

/**
 * @param {import("./app.js").App} app
 * @returns {{element: HTMLElement, searchInput: HTMLInputElement, showRoute: Function, update: Function}}
 */
export function createHeader(app) {
  const tabs = createElement("nav");
  const tabSelect = createElement("select", { "aria-label": "View", onchange: selectTab });
  const accuracy = createElement("span.accuracy-slot");
  const searchInput = createElement("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search paths and names",
    oninput: () => app.navigate({ view: View.IMAGES, query: searchInput.value }),
  });

  function selectTab() {
    tabSelect.blur();
    app.navigate({ view: tabSelect.value });
  }

  function showRoute(route) {
    const currentTab = PARENT_TABS[route.view] ?? route.view;
    const entries = Object.entries(TAB_TITLES).filter(([view]) => app.isAvailable({ view }));
    const buttons = entries.map(([view, title]) =>
      createButton(title, () => app.navigate({ view }), { "aria-current": view === currentTab }),
    );
    const options = entries.map(([value, title]) =>
      createElement("option", { value, selected: value === currentTab }, title),
    );
    replaceChildren(tabs, buttons);
    replaceChildren(tabSelect, options);
    if (searchInput.value !== (route.query ?? "")) searchInput.value = route.query ?? "";
  }

  function update() {
    const description = describeAccuracy(app.store.snapshot);
    replaceChildren(accuracy);
    if (!description) return;
    const { value, status, detail, classes } = description;
    const label = [
      createElement("b", {}, value),
      createElement("span", {}, status),
      createElement("small", {}, detail),
    ];
    const disabled = !app.isAvailable({ view: View.SPOT_CHECKS });
    accuracy.append(createButton(label, () => app.navigate({ view: View.SPOT_CHECKS }), { classes, disabled }));
  }

  const element = createElement("header", {}, tabs, tabSelect, searchInput, accuracy);
  return { element, searchInput, showRoute, update };
}
