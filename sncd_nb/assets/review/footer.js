/** @file The footer: status, side effects, undo, redo and download. */
import { createChangesBar } from "./changes.js";
import { createButton, createElement, replaceChildren } from "./dom.js";
import { EditAction } from "./edits.js";
import { formatCount } from "./format.js";

/**
 * The buttons are built once: one that was replaced between two quick clicks would lose the second.
 * @param {import("./app.js").App} app
 * @returns {{element: HTMLElement, statusText: HTMLElement, update: () => void}}
 */
export function createFooter(app) {
  const { store } = app;
  const { offline } = store.transport;
  const statusText = createElement("span.status", { role: "status" });
  const storageText = createElement("span.storage");
  const changesBar = createChangesBar(app);
  const undoButton = createButton("Undo", () => app.stepHistory(EditAction.UNDO), { shortcut: "U", repeatable: true });
  const redoButton = createButton("Redo", () => app.stepHistory(EditAction.REDO), { shortcut: "Y", repeatable: true });
  const downloadButton = offline && createButton("Download answers", offline.download, { classes: "primary" });
  const element = createElement(
    "footer",
    { hidden: true },
    statusText,
    changesBar.element,
    storageText,
    createElement("span.actions", {}, undoButton, redoButton, downloadButton),
  );

  function renderStorageStatus() {
    if (store.pendingEdits.length) return createElement("small.saving", {}, "Saving…");
    if (offline) return offline.renderStatus();
    const answerCount = store.snapshot.annotated.filter(Boolean).length;
    return answerCount > 0 && createElement("small", {}, `${formatCount(answerCount, "answer")} saved`);
  }

  function update() {
    const { snapshot, pendingEdits } = store;
    element.hidden = !snapshot.editable;
    undoButton.disabled = !snapshot.canUndo && !pendingEdits.length;
    redoButton.disabled = !snapshot.canRedo && !pendingEdits.some(({ action }) => action === EditAction.UNDO);
    if (offline) downloadButton.disabled = !offline.canDownload();
    replaceChildren(storageText, renderStorageStatus());
    changesBar.update();
  }

  return { element, statusText, update };
}
