/** @file Small elements that several views display. */
import { createButton, createElement, formatInlineCode, isolateText } from "./dom.js";
import { formatCount, formatNumber, formatPercent } from "./format.js";
import { NONE_OF_THESE } from "./names.js";
import { ClusterState, LOW_CONFIDENCE } from "./store.js";

const SMALL_IMAGE_SIZE = 220;
export const LARGE_IMAGE_SIZE = 1000;

/** @param {string} path */
export function getFileName(path) {
  return path.split("/").at(-1);
}

/**
 * @param {import("./store.js").Store} store
 * @param {number} index
 * @param {number} [size] Side in pixels.
 * @returns {HTMLElement} The image in a frame, which shows the file name if the image is unavailable.
 */
export function createThumbnail(store, index, size = SMALL_IMAGE_SIZE) {
  const frame = createElement("span.thumbnail");
  const fileName = getFileName(store.paths[index]);
  const showFileName = () => frame.replaceChildren(createElement("small", {}, fileName));
  if (store.hasThumbnail(index)) {
    const image = createElement("img", { alt: "", draggable: "false", onerror: showFileName });
    frame.append(image);
    store.transport.loadImage(image, store.snapshot.pathsHash, index, size);
  } else {
    showFileName();
  }
  return frame;
}

/**
 * @param {import("./store.js").Store} store
 * @param {number[]} [indices]
 * @returns {HTMLElement} A row of the first three images.
 */
export function createExamples(store, indices = []) {
  const thumbnails = indices.slice(0, 3).map((index) => createThumbnail(store, index));
  return createElement("span.examples", {}, thumbnails);
}

/**
 * @param {import("./store.js").Store} store
 * @param {number} index
 * @returns {HTMLElement} The image's name: an answer with a check mark, or a prediction with its confidence.
 */
export function createNameLabel({ snapshot }, index) {
  const name = snapshot.names[index];
  const confidence = snapshot.confidence[index];
  if (snapshot.annotated[index]) {
    const checkMark = createElement("span", { role: "img", "aria-label": "Your answer:" }, "✓");
    return createElement("span.label.annotated", {}, checkMark, isolateText(name || NONE_OF_THESE));
  }
  if (!name) return createElement("span.label.unnamed", {}, isolateText("no name"));
  const selector = confidence < LOW_CONFIDENCE ? "span.label.uncertain" : "span.label";
  return createElement(selector, {}, isolateText(name), createElement("small", {}, formatPercent(confidence)));
}

/** @param {{state: string, confidence: number}} cluster */
export function createClusterBadge({ state, confidence }) {
  const texts = {
    [ClusterState.ANNOTATED]: "✓ Yours",
    [ClusterState.UNNAMED]: "Needs a name",
    [ClusterState.UNCERTAIN]: `Uncertain, ${formatPercent(confidence)}`,
    [ClusterState.NAMED]: `${formatPercent(confidence)} confident`,
  };
  return createElement(`span.badge.${state}`, {}, texts[state]);
}

/**
 * @param {{name: string, state: string, suggestions: string[]}} cluster
 * @param {((name: string) => void) | false} onChoose If given, the names are buttons.
 * @param {object} [attributes] Of the buttons.
 * @returns {HTMLElement | false} The suggested names of a cluster that needs them.
 */
export function createSuggestions(cluster, onChoose, attributes = {}) {
  const names = cluster.suggestions.filter((name) => name !== cluster.name);
  if (!names.length || ![ClusterState.UNNAMED, ClusterState.UNCERTAIN].includes(cluster.state)) return false;
  function createChip(name) {
    if (!onChoose) return createElement("span.chip", {}, name);
    return createButton(name, () => onChoose(name), { classes: "chip", ...attributes });
  }
  return createElement("div.suggestions", {}, createElement("small", {}, "Suggested"), names.map(createChip));
}

/**
 * @param {{value: string, text: string, count: number}[]} filters Those with a count of 0 are left out.
 * @param {string} selectedValue
 * @param {(value: string) => void} onSelect
 */
export function createFilterChips(filters, selectedValue, onSelect) {
  return filters
    .filter(({ count }) => count > 0)
    .map(({ value, text, count }) =>
      createButton(`${text} ${formatNumber(count)}`, () => onSelect(value), {
        classes: "chip",
        "data-filter": value,
        "aria-pressed": value === selectedValue,
      }),
    );
}

/**
 * @param {import("./store.js").Store} store
 * @returns {import("./dom.js").Child} The run's warnings, and what this page lacks.
 */
export function createNotes(store) {
  const { snapshot, paths, transport } = store;
  const thumbnailCount = paths.filter((_, index) => store.hasThumbnail(index)).length;
  const sentences = [];
  if (!snapshot.hasImages && paths.length) {
    sentences.push("The images were not found. To see them, run `sncd review RUN --images DIR`.");
  } else if (thumbnailCount < paths.length) {
    const total = formatCount(paths.length, "image");
    sentences.push(`This file lists all ${total} and has thumbnails of ${formatNumber(thumbnailCount)}.`);
    sentences.push("`sncd review RUN` shows them all.");
  }
  if (transport.offline && snapshot.editable) {
    sentences.push("Your answers stay in this browser until you download them.");
  }
  return [
    transport.offline?.renderNotes(),
    snapshot.notes.map((note) => createElement("p.note.uncertain", {}, formatInlineCode(note))),
    sentences.length > 0 && createElement("p.note", {}, formatInlineCode(sentences.join(" "))),
  ];
}
