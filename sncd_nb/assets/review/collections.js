/** @file Helpers for arrays and maps. */

/**
 * @template Key
 * @param {Iterable<[Key, number]>} pairs
 * @returns {[Key, number][]} Each key with the sum of its weights, largest first.
 */
export function sumWeightsByKey(pairs) {
  const totals = new Map();
  for (const [key, weight] of pairs) {
    totals.set(key, (totals.get(key) ?? 0) + weight);
  }
  return [...totals].sort((first, second) => second[1] - first[1]);
}

/**
 * @template Value
 * @param {Value[]} values
 * @returns {[Value, number][]} Each value with its count, most frequent first.
 */
export function countValues(values) {
  return sumWeightsByKey(values.map((value) => [value, 1]));
}

/**
 * @template Value
 * @param {Value[]} values
 * @returns {Value[]} The first occurrence of each value.
 */
export function removeDuplicates(values) {
  return [...new Set(values)];
}
