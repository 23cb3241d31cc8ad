/** @file The findings of `sncd audit`, worst first. */
import { createFilterChips, createNameLabel, createNotes, createThumbnail } from "./components.js";
import { createButton, createElement, isolateText, replaceChildren } from "./dom.js";
import { formatCount } from "./format.js";
import { openNamePicker } from "./naming.js";

/** `IssueKind` in sncd_nb/review/snapshot.py. */
export const IssueKind = Object.freeze({ LABEL: "label", DUPLICATE: "duplicate", OUTLIER: "outlier" });

const ISSUE_TITLES = {
  [IssueKind.LABEL]: "Wrong label",
  [IssueKind.DUPLICATE]: "Duplicate",
  [IssueKind.OUTLIER]: "Outlier",
};
const ISSUE_PAGE_SIZE = 50;

function describeIssue({ kind, label, suggestion }) {
  const labeled = ["Labeled ", createElement("b", {}, isolateText(label))];
  if (kind === IssueKind.DUPLICATE) return [labeled, ", and a copy of ", isolateText(suggestion)];
  if (kind === IssueKind.LABEL && suggestion) {
    return [labeled, ", but looks like ", createElement("b", {}, isolateText(suggestion))];
  }
  return [labeled, ", but unlike the other images"];
}

function createIssueButtons(app, { kind, label, suggestion }, index) {
  const answer = (name) => app.nameImages([index], name);
  const hasSuggestion = kind === IssueKind.LABEL && suggestion;
  return [
    hasSuggestion && createButton(["Use ", isolateText(suggestion)], () => answer(suggestion)),
    label && createButton(["Keep ", isolateText(label)], () => answer(label)),
    createButton("Another name…", () => openNamePicker(app, [index], "Name this image", answer)),
    createButton("Exclude", () => answer(""), { title: "Answers “none of these”, so that an export leaves it out" }),
  ];
}

/** The row is built once, so that an answer changes its label and moves nothing. */
function createIssueRow(app, issue) {
  const { store } = app;
  const index = store.indexByPath.get(issue.path);
  const otherIndex = issue.kind === IssueKind.DUPLICATE ? store.indexByPath.get(issue.suggestion) : undefined;
  const indices = otherIndex === undefined ? [index] : [index, otherIndex];
  const thumbnails = indices.map((imageIndex, position) =>
    createButton(createThumbnail(store, imageIndex), () => app.openViewer(indices, position), {
      "aria-label": `Enlarge ${store.paths[imageIndex]}`,
    }),
  );
  const currentName = createElement("span");
  const heading = createElement(
    "div.row",
    {},
    createElement("span.badge.uncertain", {}, ISSUE_TITLES[issue.kind]),
    createElement("small", {}, `score ${issue.score.toFixed(2)}`),
    currentName,
  );
  const details = createElement(
    "div.issue-details",
    {},
    heading,
    createElement("p", {}, describeIssue(issue)),
    createElement("small", {}, isolateText(issue.path)),
    store.snapshot.editable && createElement("div.row", {}, createIssueButtons(app, issue, index)),
  );
  const images = createElement("div.issue-images", {}, thumbnails);
  return {
    element: createElement("article.issue", { role: "listitem" }, images, details),
    update: () => replaceChildren(currentName, createNameLabel(store, index)),
  };
}

/**
 * @param {import("./app.js").App} app
 * @returns {import("./app.js").ViewController}
 */
export function createIssuesView(app) {
  const { store } = app;
  const header = createElement("div");
  const list = createElement("div.issue-list", { role: "list" });
  const moreButton = createButton("Show more", appendPage);
  let kindFilter = "";
  let issues = [];
  let rows = [];

  function selectFilter(kind) {
    kindFilter = kind;
    const allIssues = store.snapshot.issues.filter(({ path }) => store.indexByPath.has(path));
    const filterByKind = (value) => allIssues.filter((issue) => !value || issue.kind === value);
    const filters = Object.entries({ "": "All", ...ISSUE_TITLES }).map(([value, text]) => ({
      value,
      text,
      count: filterByKind(value).length,
    }));
    const chips = createFilterChips(filters, kind, selectFilter);
    const title = `${formatCount(allIssues.length, "issue")} in ${formatCount(store.paths.length, "image")}`;
    replaceChildren(header, createNotes(store), createElement("div.row", {}, createElement("h2", {}, title), chips));
    issues = filterByKind(kind);
    rows = [];
    replaceChildren(list);
    appendPage();
  }

  function appendPage() {
    const newRows = issues.slice(rows.length, rows.length + ISSUE_PAGE_SIZE).map((issue) => createIssueRow(app, issue));
    rows.push(...newRows);
    list.append(...newRows.map((row) => row.element));
    moreButton.hidden = rows.length === issues.length;
    update();
    app.restoreFocus();
  }

  function update() {
    for (const row of rows) row.update();
  }

  const element = createElement("section.issues.scroller", { tabindex: -1 }, header, list, moreButton);
  return { element, enter: () => selectFilter(kindFilter), update };
}
