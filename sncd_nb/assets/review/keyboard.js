/** @file Keyboard shortcuts and cursor movement. */

const KEY_LABELS = { ArrowLeft: "←", ArrowRight: "→", Escape: "Esc" };
const KEY_ALIASES = { "Ctrl+Z": "U", "Ctrl+Y": "Y" };
const ROWS_PER_PAGE = 3;

/**
 * @param {KeyboardEvent} event
 * @returns {string} The key as buttons display it. The top row gives digits on every keyboard layout.
 */
export function getKeyLabel({ key, code, shiftKey, ctrlKey, metaKey, altKey }) {
  let label = KEY_LABELS[key] ?? (key.length > 1 ? key : key.toUpperCase());
  if (code.startsWith("Digit") && !shiftKey) label = code.at(-1);
  if (ctrlKey || metaKey) label = `Ctrl+${label}`;
  if (altKey) label = `Alt+${label}`;
  if (label === "Ctrl+Z" && shiftKey) return "Y";
  return KEY_ALIASES[label] ?? label;
}

/**
 * @param {string} key
 * @param {number} position The cursor's position in a grid.
 * @param {number} itemCount
 * @param {number} columnCount
 * @returns {number | undefined} The new position, if the key moves the cursor.
 */
export function moveCursor(key, position, itemCount, columnCount) {
  const step = {
    "←": -1,
    "→": 1,
    ArrowUp: -columnCount,
    ArrowDown: columnCount,
    PageUp: -ROWS_PER_PAGE * columnCount,
    PageDown: ROWS_PER_PAGE * columnCount,
    Home: -itemCount,
    End: itemCount,
  }[key];
  if (!step || !itemCount) return undefined;
  return Math.max(0, Math.min(itemCount - 1, position + step));
}
