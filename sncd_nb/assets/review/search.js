/** @file Search in paths and class names. */

/** @param {string} text */
export function foldSearchText(text) {
  return text
    .normalize("NFKC")
    .toLowerCase()
    .replaceAll("\\", "/")
    .replace(/[\s_-]+/g, " ")
    .trim();
}

/**
 * @param {import("./store.js").Store} store
 * @param {string} query Words of a path or name, or a full path as a file manager copies it.
 * @returns {number[]} Sample indices, most typical first.
 */
export function searchImages(store, query) {
  const { typicalityOrder, names } = store.snapshot;
  const foldedPaths = store.getFoldedPaths();
  const text = foldSearchText(query).replace(/^["']|["']$/g, "");
  // The run's paths are relative, so a full path ends with one of them. The longest is the file that is meant.
  const suffixMatches = typicalityOrder.filter((index) => text.endsWith(`/${foldedPaths[index]}`));
  const longestLength = Math.max(0, ...suffixMatches.map((index) => foldedPaths[index].length));
  const words = text.split(" ");
  const foldedNames = new Map([...new Set(names)].map((name) => [name, foldSearchText(name)]));
  const wordMatches = typicalityOrder.filter((index) => {
    const searchedText = `${foldedPaths[index]} ${foldedNames.get(names[index])}`;
    return words.every((word) => searchedText.includes(word));
  });
  if (wordMatches.length) return wordMatches;
  return suffixMatches.filter((index) => foldedPaths[index].length === longestLength);
}
