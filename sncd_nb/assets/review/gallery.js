/** @file A list of images to filter, sort, select and name. The images keep their positions while they are named. */
import { countValues } from "./collections.js";
import { createButton, createElement, isolateText, replaceChildren } from "./dom.js";
import { formatCount, formatNumber } from "./format.js";
import { ImageGrid } from "./grid.js";
import { createNameButtons } from "./naming.js";
import { searchImages } from "./search.js";

const SORT_ORDERS = { typicality: "Most typical", confidence: "Least confident", path: "File name" };
const pathCollator = new Intl.Collator("en", { numeric: true });

function createComparator({ snapshot, paths }, sortOrder) {
  if (sortOrder === "confidence") return (first, second) => snapshot.confidence[first] - snapshot.confidence[second];
  if (sortOrder === "path") return (first, second) => pathCollator.compare(paths[first], paths[second]);
  return () => 0;
}

function createFilters(store, indices) {
  const filters = [{ text: "All names", matches: () => true }];
  if (store.snapshot.editable) {
    filters.push({ text: "Your answers", matches: (index) => store.snapshot.annotated[index] });
    filters.push({ text: "The model's names", matches: (index) => !store.snapshot.annotated[index] });
  }
  for (const [name, count] of countValues(indices.map((index) => store.snapshot.names[index]))) {
    const text = `${name || "no name"} (${formatNumber(count)})`;
    filters.push({ text, matches: (index) => store.snapshot.names[index] === name });
  }
  return filters;
}

/**
 * @param {import("./app.js").App} app
 * @param {object} source
 * @param {() => number[]} source.getIndices Called on `enter` and on `reload`.
 * @param {(indices: number[], reload: () => void) => import("./dom.js").Child} source.renderHeader
 * @param {boolean} [source.showsPaths]
 * @returns {import("./app.js").ViewController}
 */
export function createGallery(app, { getIndices, renderHeader, showsPaths = false }) {
  const { store, settings } = app;
  let allIndices = [];
  let visibleIndices = [];
  let filters = [];
  const header = createElement("div");
  const countText = createElement("small");
  const selectionBar = createElement("div.selection");
  const scroller = createElement("div.scroller", { tabindex: -1 });
  const grid = new ImageGrid(store, scroller, openViewer, renderSelectionBar);
  const filterSelect = createElement("select", { "aria-label": "Filter", onchange: arrangeImages });
  const orderSelect = createElement(
    "select",
    { "aria-label": "Order", onchange: changeSortOrder },
    Object.entries(SORT_ORDERS).map(([value, text]) =>
      createElement("option", { value, selected: value === settings.sortOrder }, text),
    ),
  );
  const sizeSlider = createElement("input", {
    type: "range",
    min: 70,
    max: 320,
    value: settings.tileWidth,
    "aria-label": "Image size",
    oninput: changeTileWidth,
  });

  function openViewer(position) {
    app.openViewer(visibleIndices, position, (lastPosition) => grid.focus(lastPosition));
  }

  function changeSortOrder() {
    settings.sortOrder = orderSelect.value;
    arrangeImages();
  }

  function changeTileWidth() {
    settings.tileWidth = Number(sizeSlider.value);
    grid.setTileWidth(settings.tileWidth);
  }

  function reload() {
    allIndices = getIndices();
    filters = createFilters(store, allIndices);
    const options = filters.map(({ text }) => createElement("option", {}, text));
    replaceChildren(filterSelect, options);
    grid.setTileWidth(settings.tileWidth);
    arrangeImages();
  }

  function arrangeImages() {
    const compare = createComparator(store, orderSelect.value);
    visibleIndices = allIndices
      .filter(filters[filterSelect.selectedIndex].matches)
      .sort((first, second) => store.hasThumbnail(second) - store.hasThumbnail(first) || compare(first, second));
    const thumbnailCount = visibleIndices.filter((index) => store.hasThumbnail(index)).length;
    const lacksThumbnails = store.transport.offline && thumbnailCount < visibleIndices.length;
    const remark = lacksThumbnails && `, ${formatNumber(thumbnailCount)} with a thumbnail in this file`;
    replaceChildren(countText, formatCount(visibleIndices.length, "image"), remark);
    grid.setImages(visibleIndices, showsPaths || orderSelect.value === "path");
    update();
  }

  function update() {
    replaceChildren(header, renderHeader(allIndices, reload));
    grid.updateLabels();
  }

  function renderSelectionBar() {
    const indices = [...grid.selection];
    const clearSelection = () => grid.setSelection([]);
    function nameSelection(name) {
      if (!app.acceptsEdit()) return;
      app.nameImages(indices, name);
      clearSelection();
    }
    replaceChildren(selectionBar);
    if (indices.length) {
      const heading = createElement("h2", {}, `${formatNumber(indices.length)} selected`);
      selectionBar.append(
        createElement("div.row", {}, heading, createButton("Clear", clearSelection, { shortcut: "Esc" })),
        createElement("div.options", {}, createNameButtons(app, indices, nameSelection)),
      );
    }
    header.inert = indices.length > 0; // The shortcuts now belong to the selection.
    app.restoreFocus();
  }

  const selectAllButton =
    store.snapshot.editable && createButton("Select all", () => grid.setSelection(visibleIndices));
  const tools = createElement("div.row.tools", {}, countText, filterSelect, orderSelect, sizeSlider, selectAllButton);
  scroller.append(header, tools, grid.element);
  return {
    element: createElement("section.gallery", { tabindex: -1 }, scroller, selectionBar),
    enter: reload,
    update,
    handleKey: (key, event) => grid.handleKey(key, event),
  };
}

/**
 * @param {import("./app.js").App} app
 * @param {import("./router.js").Route} route
 * @returns {import("./app.js").ViewController} All images, or those that match the route's query.
 */
export function createImagesView(app, { query }) {
  const { store } = app;
  return createGallery(app, {
    getIndices: () => (query ? searchImages(store, query) : store.snapshot.typicalityOrder),
    renderHeader: () => createElement("h2", {}, query ? ["Results for “", isolateText(query), "”"] : "All images"),
    showsPaths: Boolean(query),
  });
}
