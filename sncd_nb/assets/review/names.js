/** @file Class names. These rules mirror sncd_nb/io/names.py, because report.html validates without Python. */

export const NONE_OF_THESE = "none of these";
const MAX_NAME_LENGTH = 200;

/**
 * @param {string} name
 * @returns {string} The form in which two names are equal if they mean one class.
 */
export function normalizeClassName(name) {
  return name
    .normalize("NFKC")
    .replace(/[\u00ad\u200b\u200e\u200f\u2060\ufeff]/g, "")
    .toLowerCase()
    .replace(/[\u2010-\u2015\u2212]/g, "-")
    .replaceAll("_", " ")
    .replace(/(?<=[^\s-])(-+|\s+-+\s+)(?=[^\s-])|\s+/g, " ")
    .trim();
}

/**
 * @param {string} name A typed name.
 * @returns {string | undefined} Why the run would refuse it.
 */
export function getNameError(name) {
  if ([...name].length > MAX_NAME_LENGTH) return `A name has at most ${MAX_NAME_LENGTH} characters.`;
  if (/^[`. -]*$/.test(normalizeClassName(name)) || /[\p{Cc}\p{Cs}]/u.test(name)) {
    return `“${name}” cannot be a name. Use letters or digits.`;
  }
  if (normalizeClassName(name) === NONE_OF_THESE) return `“${NONE_OF_THESE}” is reserved.`;
  return undefined;
}
