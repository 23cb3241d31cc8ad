/** @file The confusion matrix, from the model's probabilities, the spot checks or the audit. */
import { sumWeightsByKey } from "./collections.js";
import { createButton, createElement, isolateText, replaceChildren } from "./dom.js";
import { formatNumber } from "./format.js";
import { createGallery } from "./gallery.js";
import { IssueKind } from "./issues.js";
import { View } from "./router.js";

const MAX_MATRIX_CLASSES = 16;
const MIN_DISPLAYED_WEIGHT = 0.5;

/** @typedef {{index: number, rowName: string, columnName: string, weight: number}} Confusion */

/** Each image's probability of error is assigned to its most probable other class. */
function listEstimatedConfusions({ snapshot }) {
  const { names, annotated, confidence, topClasses, classNames } = snapshot;
  return names.flatMap((rowName, index) => {
    const columnName = topClasses[index].map((classIndex) => classNames[classIndex]).find((name) => name !== rowName);
    const weight = 1 - confidence[index];
    return rowName && columnName && !annotated[index] && weight > 0 ? [{ index, rowName, columnName, weight }] : [];
  });
}

function listSpotCheckConfusions({ snapshot }) {
  return snapshot.spotChecks
    .filter(({ answer }) => answer !== null)
    .map(({ index, predictedName, answer }) => ({ index, rowName: predictedName, columnName: answer, weight: 1 }));
}

function listAuditConfusions({ snapshot, indexByPath }) {
  return (snapshot.issues ?? [])
    .filter(({ kind, path }) => kind === IssueKind.LABEL && indexByPath.has(path))
    .map(({ path, label, suggestion }) => ({
      index: indexByPath.get(path),
      rowName: label,
      columnName: suggestion,
      weight: 1,
    }));
}

/** The first source that has data is the default, so measurements precede the estimate. */
const CONFUSION_SOURCES = {
  audit: {
    text: "Audit",
    description: "Images with the row's label for which the audit suggests the column's.",
    relation: "that may be",
    listConfusions: listAuditConfusions,
  },
  spotChecks: {
    text: "Spot checks",
    description: "Spot checks that had the row's name when they were drawn, and were answered with the column's.",
    relation: "answered as",
    listConfusions: listSpotCheckConfusions,
  },
  model: {
    text: "Model's estimate",
    description: "Expected number of images with the row's name that belong to the column's class. Unverified.",
    relation: "that may be",
    listConfusions: listEstimatedConfusions,
  },
};

/** The classes with the most errors, in alphabetical order. */
function selectMatrixClasses(confusions) {
  const weights = confusions.flatMap(({ rowName, columnName, weight }) => {
    const errorWeight = rowName === columnName ? 0 : weight;
    return [
      [rowName, errorWeight],
      [columnName, errorWeight],
    ];
  });
  const names = sumWeightsByKey(weights).map(([name]) => name);
  const selectedNames = names.slice(0, MAX_MATRIX_CLASSES).sort((first, second) => first.localeCompare(second));
  return { selectedNames, totalCount: names.length };
}

function createMatrix(app, source, confusions, names) {
  const confusionsByRow = Map.groupBy(confusions, ({ rowName }) => rowName);
  const rows = names.map((rowName) => {
    const pairs = (confusionsByRow.get(rowName) ?? []).map(({ columnName, weight }) => [columnName, weight]);
    const weightByName = new Map(sumWeightsByKey(pairs));
    return names.map((columnName) => weightByName.get(columnName) ?? 0);
  });
  const maxWeight = Math.max(...rows.flat());
  function createCell(className, otherName, weight) {
    const selector = className === otherName ? "td.diagonal" : "td";
    if (weight < MIN_DISPLAYED_WEIGHT) return createElement(selector);
    const text = formatNumber(Math.round(weight));
    const description = `${className || "no name"} → ${otherName || "no name"}: ${text}`;
    const button = createButton(text, () => app.navigate({ view: View.CONFUSION_CELL, source, className, otherName }), {
      style: `--intensity: ${Math.round(8 + (47 * weight) / maxWeight)}%`,
      title: description,
      "aria-label": description,
    });
    return createElement(selector, {}, button);
  }
  const createHeader = (name, scope) => createElement("th", { scope, title: name }, isolateText(name || "no name"));
  const columnHeaders = names.map((name) => createHeader(name, "col"));
  const bodyRows = names.map((rowName, row) => {
    const cells = names.map((columnName, column) => createCell(rowName, columnName, rows[row][column]));
    return createElement("tr", {}, createHeader(rowName, "row"), cells);
  });
  const headerRow = createElement("tr", {}, createElement("th"), columnHeaders);
  return createElement("div.matrix", {}, createElement("table", {}, headerRow, bodyRows));
}

/**
 * @param {import("./app.js").App} app
 * @returns {{element: HTMLElement, update: () => void}}
 */
export function createConfusionPanel(app) {
  const element = createElement("div.confusion");
  let selectedSource;
  function selectSource(source) {
    selectedSource = source;
    update();
    app.restoreFocus();
  }
  function update() {
    const available = Object.entries(CONFUSION_SOURCES)
      .map(([source, properties]) => ({ source, ...properties, confusions: properties.listConfusions(app.store) }))
      .filter(({ confusions }) => confusions.length);
    const selected = available.find(({ source }) => source === selectedSource) ?? available[0];
    replaceChildren(element);
    if (!selected) return;
    const { selectedNames, totalCount } = selectMatrixClasses(selected.confusions);
    const chips = available.map(({ source, text }) =>
      createButton(text, () => selectSource(source), { classes: "chip", "aria-pressed": source === selected.source }),
    );
    const isTruncated = totalCount > selectedNames.length;
    const remark = isTruncated && ` These are the ${selectedNames.length} most confused of ${totalCount} classes.`;
    element.append(
      createElement("div.row", {}, createElement("h2", {}, "Confusion"), chips),
      createElement("p.hint", {}, selected.description, remark, " Open a cell to see its images."),
      createMatrix(app, selected.source, selected.confusions, selectedNames),
    );
  }
  return { element, update };
}

/**
 * @param {import("./app.js").App} app
 * @param {import("./router.js").Route} route
 * @returns {import("./app.js").ViewController} The images of one cell, the likeliest errors first.
 */
export function createConfusionCellView(app, { source, className, otherName }) {
  const { listConfusions, relation } = CONFUSION_SOURCES[source];
  function getIndices() {
    return listConfusions(app.store)
      .filter(({ rowName, columnName }) => rowName === className && columnName === otherName)
      .sort((first, second) => second.weight - first.weight)
      .map(({ index }) => index);
  }
  function renderHeader() {
    const title = [isolateText(className || "no name"), ` ${relation} `, isolateText(otherName || "no name")];
    const backButton = createButton("Classes", () => app.navigate({ view: View.CLASSES }), { shortcut: "Esc" });
    return createElement("div.row", {}, backButton, createElement("h2", {}, title));
  }
  return createGallery(app, { getIndices, renderHeader });
}
