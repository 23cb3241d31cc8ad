/** @file Spot checks: a uniform random sample, answered without seeing the predictions, that measures the accuracy. */
import { createButton, createElement, formatInlineCode } from "./dom.js";
import { EditAction } from "./edits.js";
import { formatCount, formatInterval, formatPercent } from "./format.js";
import { createRound } from "./rounds.js";

const SPOT_CHECK_COUNT = 40;

/**
 * @param {import("./store.js").Snapshot} snapshot
 * @returns {string} Such as "40 spot checks".
 */
export function describeSpotCheckCount({ spotChecks }) {
  return formatCount(spotChecks.filter(({ answer }) => answer !== null).length, "spot check");
}

function renderAccuracy(snapshot) {
  const { accuracyInterval, estimate } = snapshot;
  const estimateText = estimate !== null && `The model's own estimate is ${formatPercent(estimate)}`;
  if (!accuracyInterval) {
    return [
      createElement("h2", {}, "The accuracy is unverified"),
      estimateText && createElement("p", {}, `${estimateText}, and a model can be confident and wrong.`),
      createElement("p.hint", {}, "Name images that are drawn at random, and get a 95% confidence interval."),
    ];
  }
  const isTooHigh = estimate > accuracyInterval[1];
  return [
    createElement("p.figure", {}, formatInterval(accuracyInterval)),
    createElement(
      "p",
      {},
      `of the names are right: a 95% confidence interval from ${describeSpotCheckCount(snapshot)}.`,
    ),
    estimateText && createElement("p.hint", {}, estimateText, isTooHigh ? ", which is too high." : "."),
    createElement("p.hint", {}, "Stop if the lower end is high enough. More spot checks narrow the interval."),
  ];
}

/**
 * @param {import("./app.js").App} app
 * @returns {import("./app.js").ViewController}
 */
export function createSpotChecksView(app) {
  const { store } = app;
  const round = createRound(app, { title: "Spot check", summaryTitle: "Spot checks", renderSummary, isBlind: true });

  function getOpenChecks() {
    const { spotChecks, annotated } = store.snapshot;
    return spotChecks.filter(({ index, answer }) => answer === null && !annotated[index]).map(({ index }) => index);
  }

  async function startRound() {
    if (!getOpenChecks().length) {
      if (!(await app.submitEdit({ action: EditAction.DRAW_SPOT_CHECKS, count: SPOT_CHECK_COUNT }))) return;
      app.showStatus(`Drew ${formatCount(getOpenChecks().length, "image")} at random.`);
    }
    round.start(getOpenChecks());
  }

  function renderAction() {
    const openCount = getOpenChecks().length;
    const options = { shortcut: "Enter", classes: "primary", disabled: store.pendingEdits.length > 0 };
    if (openCount) {
      const hint = "Answer every one: a skipped image widens the interval.";
      const button = createButton(`Check ${formatCount(openCount, "random image")}`, startRound, options);
      return [button, createElement("p.hint", {}, hint)];
    }
    if (store.transport.offline) {
      const hasAnswers = store.snapshot.spotChecks.some(({ answer }) => answer === null);
      const text = hasAnswers
        ? "Download your answers. `sncd answer` then computes the interval."
        : "This file cannot draw spot checks. Run `sncd review RUN` to draw them.";
      return createElement("p", {}, formatInlineCode(text));
    }
    const unansweredCount = store.snapshot.annotated.filter((isAnnotated) => !isAnnotated).length;
    const label = `Check ${formatCount(Math.min(SPOT_CHECK_COUNT, unansweredCount), "random image")}`;
    return unansweredCount > 0 && createButton(label, startRound, options);
  }

  function renderSummary() {
    return [renderAccuracy(store.snapshot), renderAction()];
  }

  function enter() {
    if (round.isInProgress()) {
      round.resume();
    } else {
      round.start([]);
    }
  }

  return { element: round.element, enter, update: round.update, revealImage: round.revealImage };
}
