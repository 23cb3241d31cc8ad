/** @file The side effects of the last answer: the other images whose names changed, and the action that reverts them. */
import { countValues } from "./collections.js";
import { createExamples, createThumbnail } from "./components.js";
import { openDialog } from "./dialog.js";
import { createButton, createElement, isolateText, replaceChildren } from "./dom.js";
import { EditAction } from "./edits.js";
import { formatCount, formatNumber } from "./format.js";

const CHANGE_PAGE_SIZE = 100;

function describeChange({ oldName, newName }) {
  return `${oldName || "no name"} → ${newName || "no name"}`;
}

/** The revision makes Python refuse if the list that the person saw is no longer the last transaction's. */
async function revertChanges(app, { changes, revision }) {
  if (await app.submitEdit({ action: EditAction.REVERT_CHANGES, revision })) {
    app.showStatus(`Restored the names of ${formatCount(changes.length, "image")}.`);
  }
}

function openChangesDialog(app, snapshot) {
  const { store } = app;
  const { changes } = snapshot;
  const list = createElement("div.list", { role: "list" });
  const moreButton = createButton("Show more", appendPage);
  function createChangeRow(change) {
    const path = createElement("small", {}, isolateText(store.paths[change.index]));
    const text = createElement("div", {}, createElement("p", {}, describeChange(change)), path);
    return createElement("div.change", { role: "listitem" }, createThumbnail(store, change.index), text);
  }
  function appendPage() {
    moreButton.remove();
    const start = list.children.length;
    list.append(...changes.slice(start, start + CHANGE_PAGE_SIZE).map(createChangeRow));
    if (list.children.length < changes.length) list.append(moreButton);
  }
  function revert() {
    close();
    revertChanges(app, snapshot);
  }
  appendPage();
  const totals = countValues(changes.map(describeChange))
    .slice(0, 3)
    .map(([description, count]) => `${description} (${formatNumber(count)})`);
  const content = [
    createElement("small", {}, totals.join(", ")),
    list,
    createButton("Take these back, and keep my answer", revert, { classes: "primary" }),
  ];
  const close = openDialog(app, `${formatCount(changes.length, "other image")} changed`, content, "Close");
}

/**
 * @param {import("./app.js").App} app
 * @returns {{element: HTMLElement, update: () => void}} The part of the footer that reports the changes.
 */
export function createChangesBar(app) {
  const { store } = app;
  const element = createElement("span.changes");
  function update() {
    const { snapshot } = store;
    replaceChildren(element);
    if (!snapshot.changes.length || store.pendingEdits.length || store.transport.offline) return;
    const indices = snapshot.changes.map(({ index }) => index);
    const noun = createElement("span.wide-only", {}, indices.length > 1 ? " others" : " other");
    const label = [
      createExamples(store, indices),
      createElement("span", {}, formatNumber(indices.length), noun, " changed"),
    ];
    element.append(
      createButton(label, () => openChangesDialog(app, snapshot), { shortcut: "C" }),
      createButton("Take back", () => revertChanges(app, snapshot), { shortcut: "T" }),
    );
  }
  return { element, update };
}
