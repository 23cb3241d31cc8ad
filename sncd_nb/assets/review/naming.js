/** @file The controls that give a name: numbered buttons for the likely names, and a picker for all others. */
import { removeDuplicates } from "./collections.js";
import { createExamples } from "./components.js";
import { openDialog, openPicker, readTypedName } from "./dialog.js";
import { createButton, createElement, isolateText, replaceChildren } from "./dom.js";
import { EditAction } from "./edits.js";
import { formatCount } from "./format.js";
import { getNameError, NONE_OF_THESE } from "./names.js";

const SHORTCUT_COUNT = 7;
const RECENT_NAME_COUNT = 2;
const SUGGESTION_CONFIDENCE = 0.3; // Below it, a cluster's suggestions get shortcuts too.

function sortNames(names) {
  return names.toSorted((first, second) => first.localeCompare(second));
}

function selectOfferedNames({ store, recentNames }, indices) {
  const { classNames, names } = store.snapshot;
  const likelyNames = store.getLikelyNames(indices);
  const cluster = store.findCluster(indices);
  const isUnnamed = !names[indices[0]];
  const suggestions = isUnnamed || cluster.confidence < SUGGESTION_CONFIDENCE ? cluster.suggestions : [];
  const leadingNames = isUnnamed ? [...suggestions.slice(0, 2), ...likelyNames.slice(0, 3)] : likelyNames;
  const allNames = classNames.length <= SHORTCUT_COUNT ? classNames : [];
  const storedRecentNames = recentNames.filter((name) => classNames.includes(name)); // Not undone or renamed since.
  const candidates = [...leadingNames, ...storedRecentNames, ...allNames, ...suggestions, ...likelyNames];
  return removeDuplicates(candidates).slice(0, SHORTCUT_COUNT);
}

/**
 * @param {import("./app.js").App} app
 * @param {number[]} indices The images to name.
 * @param {(name: string) => void} onChoose Receives "" for "none of these".
 * @param {object} [options]
 * @param {boolean} [options.showExamples]
 * @param {boolean} [options.isBlind] Sort the names alphabetically, so that their order reveals no prediction.
 * @returns {import("./dom.js").Child}
 */
export function createNameButtons(app, indices, onChoose, { showExamples = false, isBlind = false } = {}) {
  const { store } = app;
  const { classNames } = store.snapshot;
  let offeredNames = selectOfferedNames(app, indices);
  if (isBlind) {
    offeredNames = sortNames(classNames.length <= SHORTCUT_COUNT ? removeDuplicates(classNames) : offeredNames);
  }
  function createOption(name, position) {
    const examples = store.examples.get(name)?.filter((index) => !indices.includes(index));
    const label = [
      isolateText(name),
      !classNames.includes(name) && createElement("small", {}, "suggested"),
      showExamples && createExamples(store, examples),
    ];
    return createButton(label, () => onChoose(name), { shortcut: `${position + 1}`, classes: "option" });
  }
  // Beside a few of many names, "None of these" would be pressed by someone who means "Another name".
  const offersAll = classNames.every((name) => offeredNames.includes(name));
  const noneLabel = offersAll ? "None of these" : `None of the ${formatCount(classNames.length, "name")}`;
  const title = indices.length > 1 ? `Name ${formatCount(indices.length, "image")}` : "Name this image";
  return [
    offeredNames.map(createOption),
    createElement(
      "div.other-options",
      {},
      createButton("Another name…", () => openNamePicker(app, indices, title, onChoose, isBlind), { shortcut: "N" }),
      createButton(noneLabel, () => onChoose(""), { shortcut: "0" }),
    ),
  ];
}

/**
 * Ask for an existing or new name.
 * @param {import("./app.js").App} app
 * @param {number[]} indices The images to name.
 * @param {string} title
 * @param {(name: string) => void} onChoose
 * @param {boolean} [isBlind] Do not list the likely names first.
 */
export function openNamePicker(app, indices, title, onChoose, isBlind = false) {
  const { store } = app;
  const { classNames } = store.snapshot;
  function createItem(name, hint) {
    function choose() {
      if (hint) app.recentNames = removeDuplicates([name, ...app.recentNames]).slice(0, RECENT_NAME_COUNT);
      onChoose(name);
    }
    return { text: name, hint, indices: store.examples.get(name), choose };
  }
  const leadingNames = isBlind ? [] : [...store.getLikelyNames(indices), ...store.findCluster(indices).suggestions];
  const existingNames = new Set(classNames);
  const names = removeDuplicates([...leadingNames, ...sortNames(classNames)]);
  const items = names.map((name) => createItem(name, !existingNames.has(name) && "suggested"));
  items.push({ text: NONE_OF_THESE, choose: () => onChoose("") });
  const placeholder = "Find a name, or type a new one";
  openPicker(app, { title, placeholder, items, createItem: (text) => createItem(text, "new name") });
}

/**
 * Ask for a class's new name, and rename it.
 * @param {import("./app.js").App} app
 * @param {string} oldName
 * @param {(name: string) => void} [onRenamed] Called once the new name is stored.
 */
export function openRenameDialog(app, oldName, onRenamed) {
  const input = createElement("input", { value: oldName, "aria-label": "New name", autofocus: true, onkeydown });
  const errorText = createElement("p.error", { role: "alert" });
  function onkeydown(event) {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    submit();
  }
  async function submit() {
    const name = readTypedName(input);
    const error = getNameError(name);
    replaceChildren(errorText, error);
    if (error) return;
    close();
    if (name === oldName) return;
    if (await app.submitEdit({ action: EditAction.RENAME_CLASS, old_name: oldName, name })) {
      app.showStatus(`Renamed ${oldName} to ${name}.`);
      onRenamed?.(name);
    }
  }
  const imageCount = app.store.snapshot.names.filter((name) => name === oldName).length;
  const close = openDialog(app, `Rename ${oldName}`, [
    input,
    errorText,
    createElement("small", {}, `Applies to its ${formatCount(imageCount, "image")}. No other image changes its name.`),
    createButton("Rename", submit, { classes: "primary" }),
  ]);
  input.select();
}
