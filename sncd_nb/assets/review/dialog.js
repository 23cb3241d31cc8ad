/** @file Modal dialogs: a plain one, and a searchable list. */
import { createExamples } from "./components.js";
import { createButton, createElement, isolateText, replaceChildren } from "./dom.js";
import { getNameError, normalizeClassName } from "./names.js";
import { foldSearchText } from "./search.js";

const MAX_LISTED_ITEMS = 60;

/**
 * @param {import("./app.js").App} app
 * @param {string} title
 * @param {import("./dom.js").Child} content
 * @param {string} [closeLabel]
 * @returns {() => void} Closes the dialog.
 */
export function openDialog(app, title, content, closeLabel = "Cancel") {
  function close() {
    unregister();
    dialog.close();
    dialog.remove();
    app.restoreFocus();
  }
  function onkeydown(event) {
    event.stopPropagation();
    if (event.key === "Escape" && !event.isComposing) {
      event.preventDefault();
      close();
    }
  }
  function onmousedown(event) {
    if (event.target === dialog) close();
  }
  const header = createElement("div.row", {}, createElement("h2", {}, title), createButton(closeLabel, close));
  const dialog = createElement(
    "dialog",
    { "aria-label": title, onkeydown, onmousedown, onclose: close },
    createElement("div", {}, header, content),
  );
  const unregister = app.router.registerOverlay(close);
  app.element.append(dialog);
  dialog.showModal();
  return close;
}

/**
 * @param {HTMLInputElement} input
 * @returns {string} Its text, with single spaces.
 */
export function readTypedName(input) {
  return input.value.replace(/\s+/g, " ").trim();
}

/**
 * @typedef {object} PickerItem
 * @property {string} text
 * @property {string | false} [hint]
 * @property {number[]} [indices] Example images.
 * @property {() => void} choose
 */

/**
 * @param {PickerItem[]} items
 * @param {string} text
 * @returns {PickerItem[]} The items that contain the text: an equal one first, then by the position of the match.
 */
function filterItems(items, text) {
  function getRank(item) {
    if (normalizeClassName(item.text) === normalizeClassName(text)) return -1;
    return foldSearchText(item.text).indexOf(foldSearchText(text));
  }
  return items
    .filter((item) => foldSearchText(item.text).includes(foldSearchText(text)))
    .sort((first, second) => getRank(first) - getRank(second))
    .slice(0, MAX_LISTED_ITEMS);
}

/**
 * Open a dialog that lists items and filters them as the person types.
 * @param {import("./app.js").App} app
 * @param {object} options
 * @param {string} options.title
 * @param {string} options.placeholder
 * @param {PickerItem[]} options.items
 * @param {(text: string) => PickerItem} [options.createItem] Makes an item of a valid name that no item has.
 */
export function openPicker(app, { title, placeholder, items, createItem }) {
  let listedItems = [];
  let cursor = -1;
  const list = createElement("div.list", { role: "listbox", id: "picker-list", tabindex: -1 });
  const errorText = createElement("p.error", { role: "alert" });
  const input = createElement("input", {
    placeholder,
    "aria-label": placeholder,
    role: "combobox",
    "aria-controls": "picker-list",
    "aria-expanded": true,
    autocomplete: "off",
    autocapitalize: "off",
    autofocus: true,
    oninput: renderList,
    onkeydown,
  });

  function renderList() {
    const text = readTypedName(input);
    listedItems = filterItems(items, text);
    const bestText = normalizeClassName(listedItems[0]?.text ?? "");
    const isNew = Boolean(createItem && text) && (!listedItems.length || bestText !== normalizeClassName(text));
    const error = isNew && getNameError(text);
    if (isNew && !error) {
      // What was typed comes first, so that Enter never turns "grade A" into "grade A-" or "NA" into "nail".
      listedItems.unshift(createItem(text));
    }
    replaceChildren(errorText, error);
    replaceChildren(list, listedItems.map(createOption));
    setCursor(text && !error ? 0 : -1);
  }

  function createOption(item, position) {
    return createElement(
      "div.option",
      { role: "option", id: `picker-option-${position}`, onclick: () => choose(item) },
      isolateText(item.text),
      item.hint && createElement("small", {}, item.hint),
      createExamples(app.store, item.indices),
    );
  }

  function setCursor(position) {
    cursor = position;
    for (const [optionPosition, option] of [...list.children].entries()) {
      option.setAttribute("aria-selected", optionPosition === cursor);
    }
    input.setAttribute("aria-activedescendant", list.children[cursor]?.id ?? "");
    list.children[cursor]?.scrollIntoView({ block: "nearest" });
  }

  function onkeydown(event) {
    if (event.isComposing) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      setCursor(Math.max(0, Math.min(listedItems.length - 1, cursor + step)));
    } else if (event.key === "Enter" && listedItems[cursor]) {
      event.preventDefault();
      choose(listedItems[cursor]);
    }
  }

  function choose(item) {
    close();
    item.choose();
  }

  renderList();
  const close = openDialog(app, title, [input, errorText, list]);
}
