/** @file One large image with the buttons that name it, and the viewer that steps through a list of them. */
import { createNameLabel, createThumbnail, LARGE_IMAGE_SIZE } from "./components.js";
import { createButton, createElement, replaceChildren } from "./dom.js";
import { formatNumber } from "./format.js";
import { createNameButtons } from "./naming.js";

/**
 * The buttons are built once for each image, so that a response from Python cannot move them under the pointer.
 * @param {import("./app.js").App} app
 * @param {object} options
 * @param {number} options.index
 * @param {number} [options.nextIndex] An image to preload.
 * @param {() => void} options.onAnswered Called when the answer is sent.
 * @param {() => void} options.onRefused Called if it then is not stored.
 * @param {boolean} [options.isBlind] Hide the prediction.
 * @returns {{element: HTMLElement, update: () => void}}
 */
export function createImagePanel(app, { index, nextIndex, onAnswered, onRefused, isBlind = false }) {
  const { store } = app;
  const currentName = createElement("span");
  async function answer(name) {
    if (!app.acceptsEdit()) return;
    const isStored = app.nameImages([index], name);
    onAnswered();
    if (!(await isStored)) onRefused();
  }
  function update() {
    const isVisible = !isBlind || store.snapshot.annotated[index];
    replaceChildren(currentName, isVisible && createNameLabel(store, index));
  }
  const figure = createElement(
    "figure",
    {},
    createThumbnail(store, index, LARGE_IMAGE_SIZE),
    nextIndex !== undefined && createElement("span.preload", {}, createThumbnail(store, nextIndex, LARGE_IMAGE_SIZE)),
    createElement("figcaption", {}, createElement("bdi.path", {}, store.paths[index]), currentName),
  );
  const buttons = store.snapshot.editable && createNameButtons(app, [index], answer, { showExamples: true, isBlind });
  update();
  return {
    element: createElement("div.image-panel", {}, figure, buttons && createElement("div.options", {}, buttons)),
    update,
  };
}

/**
 * @param {import("./app.js").App} app
 * @param {number[]} indices
 * @param {number} startPosition
 * @param {() => void} close
 * @returns {import("./app.js").ViewController & {getPosition: () => number}}
 */
export function createViewer(app, indices, startPosition, close) {
  const element = createElement("section.viewer", { tabindex: -1, "aria-label": "Enlarged image" });
  let position = startPosition;
  let panel;

  function showImage(requestedPosition) {
    const shownPosition = Math.max(0, Math.min(indices.length - 1, requestedPosition));
    position = shownPosition;
    panel = createImagePanel(app, {
      index: indices[position],
      nextIndex: indices[position + 1],
      onAnswered: () => showImage(shownPosition + 1),
      onRefused: () => showImage(Math.min(position, shownPosition)),
    });
    const createStepButton = (label, shortcut, step) =>
      createButton(label, () => showImage(position + step), {
        shortcut,
        repeatable: true,
        disabled: indices[position + step] === undefined,
      });
    const toolbar = createElement(
      "div.row",
      {},
      createElement("h2", {}, `${formatNumber(position + 1)} of ${formatNumber(indices.length)}`),
      createButton("Its cluster", () => app.openCluster(indices[position]), { shortcut: "G", classes: "wide-only" }),
      createStepButton("Previous", "←", -1),
      createStepButton("Next", "→", 1),
      createButton("Close", close, { shortcut: "Esc" }),
    );
    replaceChildren(element, toolbar, panel.element);
    app.restoreFocus();
  }

  function revealImage(index) {
    if (indices.includes(index)) showImage(indices.indexOf(index));
  }

  return {
    element,
    enter: () => showImage(position),
    update: () => panel.update(),
    revealImage,
    getPosition: () => position,
  };
}
