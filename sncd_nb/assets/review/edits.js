/** @file The direct effect of edits on a snapshot. Their effect on other images is computed in Python. */
import { countValues } from "./collections.js";

/** `EditAction` in sncd_nb/review/snapshot.py. */
export const EditAction = Object.freeze({
  NAME: "name",
  MERGE: "merge",
  SPLIT: "split",
  RENAME_CLASS: "rename_class",
  REVERT_CHANGES: "revert_changes",
  DRAW_SPOT_CHECKS: "draw_spot_checks",
  UNDO: "undo",
  REDO: "redo",
});

/**
 * @typedef {object} Edit `ReviewEdit` in sncd_nb/review/snapshot.py.
 * @property {string} action One of `EditAction`.
 * @property {string[]} [paths]
 * @property {string | null} [name] "" is "none of these". In report.html, null withdraws an answer.
 * @property {string} [old_name]
 * @property {string} [revision]
 * @property {number} [count]
 */

/** Changes a copy of a snapshot, edit by edit. */
export class SnapshotEditor {
  #original;
  #predictedNames;
  #indexByPath;
  #editedClusters = new Set();

  /**
   * @param {import("./store.js").Snapshot} snapshot
   * @param {Map<string, number>} indexByPath
   */
  constructor(snapshot, indexByPath) {
    this.#original = snapshot;
    this.#predictedNames = snapshot.names;
    this.#indexByPath = indexByPath;
    this.snapshot = { ...snapshot };
    for (const column of ["names", "annotated", "confidence", "clusters", "classNames"]) {
      this.snapshot[column] = [...snapshot[column]];
    }
  }

  /**
   * @param {string} path
   * @returns {string | null} The person's answer for the image, if it has one.
   */
  getAnswer(path) {
    const index = this.#indexByPath.get(path);
    return this.snapshot.annotated[index] ? this.snapshot.names[index] : null;
  }

  /** @param {Edit} edit */
  apply(edit) {
    if (edit.action === EditAction.RENAME_CLASS) {
      this.#renameClass(edit.old_name, edit.name);
    } else if (edit.action === EditAction.NAME || edit.action === EditAction.MERGE) {
      this.#nameImages(edit);
    }
  }

  /** @returns {import("./store.js").Snapshot} The snapshot, in which a cluster takes the name of most of its images. */
  finish() {
    const { clusters, annotated, names, confidence, clusterSummaries } = this.snapshot;
    const indicesByCluster = new Map([...this.#editedClusters].map((cluster) => [cluster, []]));
    for (const [index, cluster] of clusters.entries()) {
      indicesByCluster.get(cluster)?.push(index);
    }
    function updateSummary(summary) {
      const indices = indicesByCluster.get(summary.cluster) ?? [];
      const answers = indices.filter((index) => annotated[index]).map((index) => names[index]);
      const [name, count] = countValues(answers)[0] ?? ["", 0];
      if (count <= indices.length / 2) return summary;
      const confidenceSum = indices.reduce((sum, index) => sum + confidence[index], 0);
      return { ...summary, name, confidence: confidenceSum / indices.length };
    }
    return { ...this.snapshot, clusterSummaries: clusterSummaries.map(updateSummary) };
  }

  #nameImages({ action, paths, name }) {
    const { names, annotated, confidence, clusters, classNames } = this.snapshot;
    const indices = paths.map((path) => this.#indexByPath.get(path)).filter((index) => index !== undefined);
    const isWithdrawn = name === null;
    const replacedNames = new Set(indices.map((index) => names[index]));
    for (const index of indices) {
      names[index] = isWithdrawn ? this.#predictedNames[index] : name;
      annotated[index] = isWithdrawn ? 0 : 1;
      confidence[index] = isWithdrawn ? this.#original.confidence[index] : 1;
      if (action === EditAction.MERGE) clusters[index] = clusters[indices[0]];
      if (isWithdrawn) clusters[index] = this.#original.clusters[index];
      this.#editedClusters.add(clusters[index]);
    }
    if (name && !classNames.includes(name)) classNames.push(name);
    // A name that was typed in this browser is a class only while an image has it.
    const typedNames = classNames.splice(this.#original.classNames.length);
    classNames.push(...typedNames.filter((typedName) => !replacedNames.has(typedName) || names.includes(typedName)));
  }

  #renameClass(oldName, newName) {
    const rename = (name) => (name === oldName ? newName : name);
    const { snapshot } = this;
    this.#predictedNames = this.#predictedNames.map(rename);
    snapshot.names = snapshot.names.map(rename);
    snapshot.classNames = snapshot.classNames.map(rename);
    snapshot.clusterSummaries = snapshot.clusterSummaries.map((summary) => ({
      ...summary,
      name: rename(summary.name),
    }));
    snapshot.spotChecks = snapshot.spotChecks.map((check) => ({
      ...check,
      predictedName: rename(check.predictedName),
      answer: rename(check.answer),
    }));
  }
}
