/** @file Number formatting. */

/** @param {number} value */
export function formatNumber(value) {
  return value.toLocaleString("en");
}

/**
 * @param {number} count
 * @param {string} singular
 * @param {string} [plural]
 */
export function formatCount(count, singular, plural = `${singular}s`) {
  return `${formatNumber(count)} ${count === 1 ? singular : plural}`;
}

/** @param {number} fraction In [0, 1]. Only 1 is formatted as 100%. */
export function formatPercent(fraction) {
  return `${Math.min(Math.round(fraction * 100), fraction < 1 ? 99 : 100)}%`;
}

/** @param {[number, number]} interval Fractions, which are rounded outward. */
export function formatInterval([low, high]) {
  return `${Math.floor(low * 100 + 1e-6)}–${Math.ceil(high * 100 - 1e-6)}%`;
}
