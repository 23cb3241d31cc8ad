/** @file The corrections file that report.html downloads, and the command that imports it. See docs/answers.md. */
import { openDialog } from "./dialog.js";
import { createButton, createElement, isolateText } from "./dom.js";
import { EditAction } from "./edits.js";
import { NONE_OF_THESE } from "./names.js";

const CORRECTIONS_HEADER = ["path", "name", "revision", "edit", "renamed_from"];

/** @param {string | null} name Null, a withdrawn answer, is an empty cell. */
export function formatAnswer(name) {
  return name === "" ? NONE_OF_THESE : (name ?? "");
}

/**
 * @param {import("./local-log.js").LogEntry[]} entries
 * @param {import("./store.js").Snapshot} snapshot The embedded one, whose answers lead the file.
 * @param {string[]} paths
 * @returns {string[][]} The rows of the file, with its header.
 */
export function createCorrectionRows(entries, snapshot, paths) {
  const earlierRows = paths.flatMap((path, index) =>
    snapshot.annotated[index] ? [[path, formatAnswer(snapshot.names[index]), snapshot.revision, "", ""]] : [],
  );
  const newRows = entries.flatMap(({ id, revision, edits }) =>
    edits.flatMap((edit) => {
      if (edit.action === EditAction.RENAME_CLASS) return [["", edit.name, revision, id, edit.old_name]];
      return edit.paths.map((path) => [path, formatAnswer(edit.name), revision, id, ""]);
    }),
  );
  return [CORRECTIONS_HEADER, ...earlierRows, ...newRows];
}

let lastDownloadTime = 0;

/** A name that no earlier download has, so that the browser appends no "(1)" and the printed command is right. */
function createFileName() {
  lastDownloadTime = Math.max(Date.now(), lastDownloadTime + 1000);
  const localTime = new Date(lastDownloadTime - new Date().getTimezoneOffset() * 60_000);
  const timestamp = localTime.toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
  return `corrections-${timestamp}.csv`;
}

/** The directory of this file, if it is a report.html on disk. */
function getReportDirectory() {
  if (location.protocol !== "file:" || !location.pathname.endsWith("/report.html")) return undefined;
  const directory = decodeURIComponent(location.pathname.slice(0, -"/report.html".length));
  return location.host ? `//${location.host}${directory}` : directory.replace(/^\/(?=[A-Za-z]:)/, "");
}

function quoteShellArgument(text) {
  if (/^[\w./:-]+$/.test(text)) return text;
  if (navigator.userAgent.includes("Windows")) return `"${text}"`;
  return `'${text.replaceAll("'", "'\\''")}'`;
}

function openCommandDialog(app, fileName) {
  const { runDirectory } = app.store.snapshot;
  const reportDirectory = getReportDirectory();
  const command = `sncd answer ${quoteShellArgument(reportDirectory || runDirectory || "RUN")} ${fileName}`;
  const isElsewhere = reportDirectory && runDirectory && !reportDirectory.endsWith(`/${runDirectory}`);
  const commandText = createElement("code.command", {}, command);
  const copyCommand = () => navigator.clipboard.writeText(command);
  const content = [
    createElement("p", {}, "Send ", createElement("b", {}, fileName), " to whoever has the run."),
    createElement("p", {}, "If that is you, run this in the directory of your downloads:"),
    commandText,
    isElsewhere &&
      createElement(
        "small",
        {},
        "This report was written for the run ",
        isolateText(runDirectory),
        ". If the file is no longer in a run directory, put the run's path in the command.",
      ),
    navigator.clipboard && createButton("Copy the command", copyCommand, { classes: "primary" }),
  ];
  openDialog(app, "Answers downloaded", content, "Close");
}

/**
 * Save a CSV file, escaped as sncd_nb/io/tables.py does, and show the command that imports it.
 * @param {import("./app.js").App} app
 * @param {string[][]} rows
 * @param {RegExp} formulaPattern Matches the cells that a spreadsheet would evaluate.
 */
export function downloadCorrections(app, rows, formulaPattern) {
  const formatCell = (text) => `"${formulaPattern.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
  const lines = rows.map((row) => `${row.map(formatCell).join(",")}\r\n`);
  const file = new Blob(["\ufeff", lines.join("")], { type: "text/csv" });
  const fileName = createFileName();
  createElement("a", { href: URL.createObjectURL(file), download: fileName }).click();
  openCommandDialog(app, fileName);
}
