/** @file Rounds of the most informative images. Each round is selected with all the answers before it. */
import { createButton, createElement } from "./dom.js";
import { formatCount, formatPercent } from "./format.js";
import { createRound } from "./rounds.js";
import { View } from "./router.js";

const MIN_ROUND_SIZE = 10;
const MAX_ROUND_SIZE = 30;

/**
 * @param {import("./app.js").App} app
 * @returns {import("./app.js").ViewController}
 */
export function createQuestionsView(app) {
  const { store } = app;
  const round = createRound(app, { title: "What is this?", summaryTitle: "Questions", renderSummary });
  let startSnapshot;

  function getOpenQueries() {
    const { queries, annotated } = store.snapshot;
    return queries.filter((index) => !annotated[index] && (!store.transport.offline || store.hasThumbnail(index)));
  }

  function startRound() {
    const openQueries = getOpenQueries();
    if (openQueries.every((index) => round.skippedIndices.has(index))) round.skippedIndices.clear();
    const size = Math.max(MIN_ROUND_SIZE, Math.min(MAX_ROUND_SIZE, store.clusters.size));
    startSnapshot = store.snapshot;
    round.start(openQueries.filter((index) => !round.skippedIndices.has(index)).slice(0, size));
  }

  async function startNextRound() {
    await app.lastEditResult;
    enter();
  }

  function enter() {
    if (round.isInProgress()) {
      round.resume();
    } else {
      startRound();
    }
  }

  function renderEffect() {
    const { estimate, annotated, names } = store.snapshot;
    if (store.transport.offline) {
      return createElement("p", {}, "Download your answers. In the run they improve the other names.");
    }
    if (store.pendingEdits.length) return createElement("p", {}, "Saving…");
    const changedCount = names.filter((name, index) => !annotated[index] && name !== startSnapshot.names[index]).length;
    const estimates = estimate !== null && `${formatPercent(startSnapshot.estimate)} → ${formatPercent(estimate)}`;
    return [
      createElement("p", {}, `Your answers changed the names of ${formatCount(changedCount, "other image")}.`),
      estimates && [
        createElement("p.figure", {}, estimates),
        createElement("p.hint", {}, "The model's own estimate of its accuracy, unverified. Spot checks measure it."),
      ],
    ];
  }

  function renderSummary(indices) {
    const answerCount = indices.filter((index) => store.snapshot.annotated[index]).length;
    const hasNextRound = store.pendingEdits.length > 0 || getOpenQueries().length > 0;
    const title = indices.length ? `Round done: ${formatCount(answerCount, "answer")}` : "No questions are open";
    return [
      createElement("h2", {}, title),
      indices.length > 0 && renderEffect(),
      createElement(
        "div.row",
        {},
        hasNextRound && createButton("Next round", startNextRound, { shortcut: "Enter", classes: "primary" }),
        createButton("Measure the accuracy", () => app.navigate({ view: View.SPOT_CHECKS })),
      ),
    ];
  }

  return { element: round.element, enter, update: round.update, revealImage: round.revealImage };
}
