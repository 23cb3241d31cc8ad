/** @file Counts and estimated accuracy for each class, and the images of one class. */
import { removeDuplicates } from "./collections.js";
import { createExamples } from "./components.js";
import { createConfusionPanel } from "./confusion.js";
import { createButton, createElement, isolateText, replaceChildren } from "./dom.js";
import { formatCount, formatNumber, formatPercent } from "./format.js";
import { createGallery } from "./gallery.js";
import { openRenameDialog } from "./naming.js";
import { View } from "./router.js";
import { LOW_CONFIDENCE } from "./store.js";

const LONG_TABLE_ROW_COUNT = 10;

/** One record for each class, and one with the name "" for the unnamed images; largest first. */
function computeClassStatistics({ names, classNames, typicalityOrder, annotated, confidence, spotChecks }) {
  const indicesByName = Map.groupBy(typicalityOrder, (index) => names[index]);
  const answeredChecks = spotChecks.filter(({ answer }) => answer !== null);
  const checksByName = Map.groupBy(answeredChecks, ({ predictedName }) => predictedName);
  return removeDuplicates([...classNames, ...indicesByName.keys()])
    .map((name) => {
      const indices = indicesByName.get(name) ?? [];
      const checks = checksByName.get(name) ?? [];
      return {
        name,
        indices,
        annotatedCount: indices.filter((index) => annotated[index]).length,
        meanConfidence: indices.reduce((sum, index) => sum + confidence[index], 0) / indices.length,
        checkCount: checks.length,
        correctCheckCount: checks.filter(({ answer }) => answer === name).length,
      };
    })
    .sort((first, second) => second.indices.length - first.indices.length);
}

function createClassRow(app, { name, indices, annotatedCount, meanConfidence, checkCount, correctCheckCount }) {
  const { store } = app;
  const { editable } = store.snapshot;
  const openClass = () => app.navigate({ view: View.CLASS, className: name });
  const examples = indices.slice(0, 50).filter((index) => store.hasThumbnail(index));
  const label = [createExamples(store, examples), isolateText(name || "no name")];
  const hasEstimate = Boolean(name) && indices.length > 0;
  const estimateSelector = hasEstimate && meanConfidence < LOW_CONFIDENCE ? "td.uncertain" : "td";
  const renameButton =
    name && createButton("Rename…", () => openRenameDialog(app, name), { "aria-label": `Rename ${name}` });
  return createElement(
    "tr",
    {},
    createElement("th", { scope: "row" }, createButton(label, openClass, { classes: name ? "link" : "link.unnamed" })),
    createElement("td", {}, formatNumber(indices.length)),
    editable && createElement("td.wide-only", {}, formatNumber(annotatedCount)),
    createElement(estimateSelector, {}, hasEstimate ? formatPercent(meanConfidence) : "–"),
    editable && createElement("td", {}, checkCount ? `${correctCheckCount} of ${checkCount}` : "–"),
    editable && createElement("td.wide-only", {}, renameButton),
  );
}

/**
 * @param {import("./app.js").App} app
 * @returns {import("./app.js").ViewController}
 */
export function createClassesView(app) {
  const tablePanel = createElement("div");
  const confusionPanel = createConfusionPanel(app);
  function update() {
    const { snapshot } = app.store;
    const statistics = computeClassStatistics(snapshot);
    const createHeader = (text, selector = "th") => createElement(selector, { scope: "col" }, text);
    const headerRow = createElement(
      "tr",
      {},
      createHeader("Class"),
      createHeader("Images"),
      snapshot.editable && createHeader("Answered", "th.wide-only"),
      createHeader("Estimated accuracy"),
      snapshot.editable && [createHeader("Spot checks right"), createHeader("", "th.wide-only")],
    );
    const rows = statistics.map((classStatistics) => createClassRow(app, classStatistics));
    const title = formatCount(statistics.filter(({ name }) => name).length, "class", "classes");
    const scrollButton = createButton("Go to the confusion matrix", () => confusionPanel.element.scrollIntoView());
    replaceChildren(
      tablePanel,
      createElement(
        "div.row",
        {},
        createElement("h2", {}, title),
        statistics.length > LONG_TABLE_ROW_COUNT && scrollButton,
      ),
      createElement("p.hint", {}, "The estimated accuracy is the model's mean confidence. It is unverified."),
      createElement("table.class-table", {}, headerRow, rows),
    );
    confusionPanel.update();
  }
  const element = createElement("section.classes.scroller", { tabindex: -1 }, tablePanel, confusionPanel.element);
  return { element, enter: update, update };
}

/**
 * @param {import("./app.js").App} app
 * @param {import("./router.js").Route} route
 * @returns {import("./app.js").ViewController} The images of the route's class.
 */
export function createClassView(app, route) {
  const { store } = app;
  const { className } = route;
  function showRenamedClass(name) {
    if (app.router.route === route) app.navigate({ view: View.CLASS, className: name });
  }
  function renderHeader() {
    const canRename = store.snapshot.editable && store.snapshot.classNames.includes(className);
    const rename = () => openRenameDialog(app, className, showRenamedClass);
    return createElement(
      "div.row",
      {},
      createButton("Classes", () => app.navigate({ view: View.CLASSES }), { shortcut: "Esc" }),
      createElement("h2", {}, isolateText(className || "No name")),
      canRename && createButton("Rename class…", rename, { shortcut: "R" }),
    );
  }
  const getIndices = () => store.snapshot.typicalityOrder.filter((index) => store.snapshot.names[index] === className);
  return createGallery(app, { getIndices, renderHeader });
}
