/** @file Entry point of report.html. The run is embedded in the file, and edits stay in the browser until downloaded. */
import { startStandaloneApp } from "./app.js";
import { createButton, createElement } from "./dom.js";
import { createCorrectionRows, downloadCorrections, formatAnswer } from "./download.js";
import { formatCount } from "./format.js";
import { LocalLog } from "./local-log.js";
import { RequestType } from "./store.js";

const reportData = JSON.parse(document.getElementById("data").textContent);
const localLog = new LocalLog(reportData);
const formulaPattern = new RegExp(reportData.formulaPattern);

/** Plays the part of `ReviewSession` in sncd_nb/review/session.py. */
async function handleRequest({ type, edit }) {
  if (type === RequestType.MAP) return { coordinates: reportData.coordinates };
  const error = type === RequestType.EDIT ? localLog.append(edit) : undefined;
  const { editor, undoStack, redoStack } = localLog.replay();
  const snapshot = { ...editor.finish(), canUndo: undoStack.length > 0, canRedo: redoStack.length > 0 };
  return { snapshot, paths: reportData.paths, error };
}

function downloadAnswers() {
  const rows = createCorrectionRows(localLog.listEntries(), reportData.snapshot, reportData.paths);
  downloadCorrections(app, rows, formulaPattern);
  localLog.markDownloaded();
  app.render();
}

function hasUnsavedEdits() {
  return !localLog.isPersistent && localLog.hasUndownloadedEntries();
}

function renderStatus() {
  if (hasUnsavedEdits()) {
    return createElement("b.error", {}, "This browser cannot store answers: download them before you leave.");
  }
  if (!localLog.listEntries().length) return false;
  const { undoStack } = localLog.replay();
  const state = localLog.hasUndownloadedEntries() ? "not downloaded" : "downloaded";
  return createElement("small", {}, `${formatCount(undoStack.length, "edit")} in this browser, ${state}`);
}

function renderDetachedAnswersNote() {
  const answers = reportData.snapshot.editable ? localLog.findDetachedAnswers() : [];
  if (!answers.length) return false;
  const rows = [["path", "name"], ...answers.map(([path, name]) => [path, formatAnswer(name)])];
  return createElement(
    "p.note.annotated",
    {},
    `This browser holds ${formatCount(answers.length, "answer")} from another report, not applied here.`,
    createButton("Download", () => downloadCorrections(app, rows, formulaPattern)),
  );
}

const app = startStandaloneApp({
  request: handleRequest,
  loadImage(image, _pathsHash, index) {
    const [, url] = reportData.thumbnails[index];
    image.loading = "lazy";
    image.src = url;
  },
  offline: {
    hasThumbnail: (index) => index in reportData.thumbnails,
    renderStatus,
    renderNotes: renderDetachedAnswersNote,
    canDownload: () => reportData.snapshot.annotated.includes(1) || localLog.listEntries().length > 0,
    download: downloadAnswers,
    hasUnsavedEdits,
  },
});
addEventListener("storage", () => app.refresh());
