/** @file Element construction. Text enters the document only as text nodes and attribute values. */

/** @typedef {Node | string | false | null | undefined | Child[]} Child Falsy children are left out. */

/**
 * @param {string} selector A tag name with optional classes, such as "div.row.tools".
 * @param {Record<string, unknown>} attributes Attributes, and listeners under keys such as `onclick`.
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function createElement(selector, attributes = {}, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const element = document.createElement(tagName);
  element.classList.add(...classNames.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined) continue;
    if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), value);
    } else if (name.startsWith("aria-") || value !== false) {
      element.setAttribute(name, value);
    }
  }
  replaceChildren(element, ...children);
  return element;
}

/**
 * @param {Element} element
 * @param {...Child} children
 */
export function replaceChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

/**
 * @param {Child} label
 * @param {() => void} action
 * @param {object} [options] Further attributes, and:
 * @param {string} [options.shortcut] The key that presses the button, as `getKeyLabel` spells it.
 * @param {string} [options.classes] Class names, separated by dots.
 * @param {boolean} [options.repeatable] Whether the second click of a double click counts. By default it does not,
 *   because it would land on whatever the first click displayed.
 * @returns {HTMLButtonElement}
 */
export function createButton(label, action, { shortcut, classes = "", repeatable = false, ...attributes } = {}) {
  function onclick(event) {
    if (repeatable || event.detail <= 1) action();
  }
  return createElement(
    `button.${classes}`,
    { type: "button", onclick, "data-shortcut": shortcut, "aria-keyshortcuts": shortcut, ...attributes },
    shortcut && createElement("kbd", { "aria-hidden": true }, shortcut),
    label,
  );
}

/**
 * Isolate a class name or path, whose writing direction must not affect the text around it.
 * @param {string} text
 */
export function isolateText(text) {
  return createElement("bdi", {}, text);
}

/** @param {string} text Text in which backticks enclose code. */
export function formatInlineCode(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? createElement("code", {}, part) : part));
}
