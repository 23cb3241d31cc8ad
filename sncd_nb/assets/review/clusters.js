/** @file A card for each cluster. */
import { nameCluster } from "./cluster.js";
import {
  createClusterBadge,
  createFilterChips,
  createNotes,
  createSuggestions,
  createThumbnail,
} from "./components.js";
import { createButton, createElement, replaceChildren } from "./dom.js";
import { formatCount, formatNumber } from "./format.js";
import { moveCursor } from "./keyboard.js";
import { View } from "./router.js";
import { ClusterState } from "./store.js";

const MOSAIC_SIZE = 6;
const CLUSTER_PRIORITIES = {
  [ClusterState.UNNAMED]: 0,
  [ClusterState.UNCERTAIN]: 1,
  [ClusterState.NAMED]: 2,
  [ClusterState.ANNOTATED]: 2,
};
const CLUSTER_FILTERS = { "": "All", [ClusterState.UNNAMED]: "No name", [ClusterState.UNCERTAIN]: "Uncertain" };

/** The images range from the most typical to the least, so that a mixed cluster looks mixed. */
function createMosaic(store, cluster) {
  const indices = cluster.indices.filter((index) => store.hasThumbnail(index));
  const length = Math.min(MOSAIC_SIZE, indices.length);
  const thumbnails = Array.from({ length }, (_, position) =>
    createThumbnail(store, indices[Math.floor((position * indices.length) / length)]),
  );
  return length > 0 && createElement("span.mosaic", {}, thumbnails);
}

function createCardContent(store, cluster) {
  const otherNameCount = cluster.indices.filter((index) => store.snapshot.names[index] !== cluster.name).length;
  const isPartlyAnnotated = cluster.annotatedCount > 0 && cluster.state !== ClusterState.ANNOTATED;
  return [
    createMosaic(store, cluster),
    createElement("span.row", {}, createElement("h3", { dir: "auto" }, cluster.title), createClusterBadge(cluster)),
    createElement(
      "small",
      {},
      formatCount(cluster.indices.length, "image"),
      otherNameCount > 0 && `, ${formatNumber(otherNameCount)} named otherwise`,
      isPartlyAnnotated &&
        createElement("span.label.annotated", {}, `✓ ${formatNumber(cluster.annotatedCount)} by you`),
    ),
  ];
}

/**
 * @param {import("./app.js").App} app
 * @returns {import("./app.js").ViewController}
 */
export function createClustersView(app) {
  const { store } = app;
  const header = createElement("div");
  const cards = createElement("div.cards", { role: "list" });
  const cardPositionByIndex = new Map(); // Keeps the cards in order through edits.
  let stateFilter = "";
  let visibleClusters = [];
  let cursor = 0;
  let highlightedIndices = new Set();

  function createCard(cluster, position) {
    function open() {
      cursor = position;
      app.openCluster(cluster.indices[0]);
    }
    const onChoose = store.snapshot.editable && ((name) => nameCluster(app, cluster.indices, name));
    const card = createElement(
      `article.card.${cluster.state}`,
      { role: "listitem" },
      createButton(createCardContent(store, cluster), open, {
        classes: "open",
        tabindex: position === cursor ? 0 : -1,
      }),
      createSuggestions(cluster, onChoose, { tabindex: -1 }),
    );
    card.classList.toggle("highlighted", highlightedIndices.has(cluster.indices[0]));
    return card;
  }

  function sortClusters() {
    const getPosition = (cluster) => cardPositionByIndex.get(cluster.indices[0]) ?? 0;
    const clusters = [...store.clusters.values()].sort(
      (first, second) =>
        getPosition(first) - getPosition(second) ||
        CLUSTER_PRIORITIES[first.state] - CLUSTER_PRIORITIES[second.state] ||
        second.indices.length - first.indices.length,
    );
    for (const [position, cluster] of clusters.entries()) {
      for (const index of cluster.indices) cardPositionByIndex.set(index, position);
    }
    return clusters;
  }

  function selectFilter(state) {
    stateFilter = state;
    update();
    focusCard(0);
  }

  function update() {
    const { editable, hasImages, queries } = store.snapshot;
    const hadFocus = cards.matches(":focus-within");
    const clusters = sortClusters();
    const filterByState = (state) => clusters.filter((cluster) => !state || cluster.state === state);
    if (!filterByState(stateFilter).length) stateFilter = "";
    visibleClusters = filterByState(stateFilter);
    cursor = Math.max(0, Math.min(cursor, visibleClusters.length - 1));
    const filters = Object.entries(CLUSTER_FILTERS).map(([value, text]) => ({
      value,
      text,
      count: filterByState(value).length,
    }));
    const title = `${formatCount(store.paths.length, "image")} in ${formatCount(clusters.length, "cluster")}`;
    const openQuestions = () => app.navigate({ view: View.QUESTIONS });
    const hasQuestions = editable && hasImages && queries.length > 0;
    const toolbar = createElement(
      "div.row",
      {},
      createElement("h2", {}, title),
      filters.some(({ value, count }) => value && count) && createFilterChips(filters, stateFilter, selectFilter),
      hasQuestions && createButton("Answer questions", openQuestions, { shortcut: "Q", classes: "primary" }),
    );
    replaceChildren(header, createNotes(store), toolbar);
    replaceChildren(cards, visibleClusters.map(createCard));
    if (hadFocus) focusCard(cursor, true);
  }

  function focusCard(position, preventScroll = false) {
    cursor = position;
    for (const [cardPosition, button] of cards.querySelectorAll(".open").entries()) {
      button.tabIndex = cardPosition === cursor ? 0 : -1;
    }
    cards.children[cursor]?.firstChild.focus({ preventScroll });
  }

  function handleKey(key) {
    const columnCount = getComputedStyle(cards).gridTemplateColumns.split(" ").length;
    const position = moveCursor(key, cursor, visibleClusters.length, columnCount);
    if (position === undefined) return false;
    focusCard(cards.matches(":focus-within") ? position : cursor);
    return true;
  }

  function enter(indices = []) {
    highlightedIndices = new Set(indices);
    if (indices.length) stateFilter = "";
    update();
    const highlightedPosition = visibleClusters.findIndex((cluster) => highlightedIndices.has(cluster.indices[0]));
    const position = indices.length ? highlightedPosition : cursor;
    if (position > 0) focusCard(position);
  }

  const element = createElement("section.clusters.scroller", { tabindex: -1 }, header, cards);
  return { element, enter, update, handleKey };
}
