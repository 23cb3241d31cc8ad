/** @file A round of images to answer one by one. The questions and the spot checks are both rounds. */
import { createThumbnail } from "./components.js";
import { createButton, createElement, replaceChildren } from "./dom.js";
import { createImagePanel } from "./viewer.js";

/**
 * @typedef {object} Round
 * @property {HTMLElement} element
 * @property {(indices: number[]) => void} start With no images, shows the summary.
 * @property {() => boolean} isInProgress
 * @property {() => void} resume
 * @property {() => void} update
 * @property {(index: number) => void} revealImage
 * @property {Set<number>} skippedIndices
 */

/**
 * @param {import("./app.js").App} app
 * @param {object} options
 * @param {string} options.title The heading over an image.
 * @param {string} options.summaryTitle The heading over the summary.
 * @param {(indices: number[]) => import("./dom.js").Child} options.renderSummary Follows the last image.
 * @param {boolean} [options.isBlind] Hide the predictions.
 * @returns {Round}
 */
export function createRound(app, { title, summaryTitle, renderSummary, isBlind = false }) {
  const { store } = app;
  const element = createElement("section.round", { tabindex: -1 });
  const strip = createElement("div.strip");
  const summary = createElement("div.summary");
  const skippedIndices = new Set();
  let indices = [];
  let position = 0;
  let panel;
  const isAnswered = (index) => Boolean(store.snapshot.annotated[index]);

  function start(newIndices) {
    indices = newIndices;
    const buttons = indices.map((index, stripPosition) =>
      createButton(createThumbnail(store, index), () => showPosition(stripPosition), {
        tabindex: -1,
        "aria-label": `Image ${stripPosition + 1}`,
      }),
    );
    replaceChildren(strip, buttons);
    showPosition(0);
  }

  function advance() {
    const next = indices.findIndex((index, other) => other > position && !isAnswered(index));
    showPosition(next < 0 ? indices.length : next);
  }

  function skip() {
    skippedIndices.add(indices[position]);
    showPosition(position + 1);
  }

  function showPosition(newPosition) {
    position = newPosition;
    panel = undefined;
    let heading = summaryTitle;
    if (position < indices.length) {
      heading = [title, " ", createElement("small", {}, `${position + 1} of ${indices.length}`)];
      panel = createImagePanel(app, {
        index: indices[position],
        nextIndex: indices[position + 1],
        onAnswered: advance,
        onRefused: () => showPosition(Math.min(position, newPosition)),
        isBlind,
      });
    }
    const stepButtons = [
      createButton("Back", () => showPosition(position - 1), { shortcut: "←", repeatable: true, disabled: !position }),
      createButton("Skip", skip, { shortcut: "→", repeatable: true, disabled: !panel }),
    ];
    const toolbar = createElement("div.row", {}, createElement("h2", {}, heading), indices.length > 0 && stepButtons);
    replaceChildren(element, toolbar, panel?.element ?? summary, strip);
    update();
    strip.scrollLeft = (strip.children[position]?.offsetLeft ?? strip.scrollWidth) - strip.clientWidth / 2;
    app.restoreFocus();
  }

  function update() {
    if (panel) {
      panel.update();
    } else {
      replaceChildren(summary, renderSummary(indices));
    }
    for (const [stripPosition, index] of indices.entries()) {
      strip.children[stripPosition].classList.toggle("annotated", isAnswered(index));
      strip.children[stripPosition].setAttribute("aria-current", stripPosition === position);
    }
  }

  function isInProgress() {
    return position < indices.length && indices.some((index) => isAnswered(index) || skippedIndices.has(index));
  }

  function revealImage(index) {
    if (indices.includes(index)) showPosition(indices.indexOf(index));
  }

  return { element, start, isInProgress, resume: () => showPosition(position), update, revealImage, skippedIndices };
}
