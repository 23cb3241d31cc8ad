/** @file The state that the page displays: the last stored snapshot, with the pending edits applied to it. */
import { countValues, sumWeightsByKey } from "./collections.js";
import { SnapshotEditor } from "./edits.js";
import { foldSearchText } from "./search.js";

/**
 * @typedef {object} Snapshot See `ReviewSnapshot` and `serialize_snapshot` in sncd_nb/review/.
 * @property {string} pathsHash Changes whenever a sample index may mean another image.
 * @property {string} revision
 * @property {string} runDirectory
 * @property {number[]} clusters
 * @property {string[]} names
 * @property {number[]} confidence
 * @property {(0 | 1)[]} annotated
 * @property {number[][]} topClasses Indices into `classNames`; -1 pads.
 * @property {number[]} typicalityOrder Sample indices, most typical first.
 * @property {string[]} classNames
 * @property {{cluster: number, name: string, confidence: number, suggestions: string[]}[]} clusterSummaries
 * @property {number[]} queries
 * @property {{index: number, predictedName: string, answer: string | null}[]} spotChecks
 * @property {number | null} estimate
 * @property {[number, number] | null} accuracyInterval
 * @property {{index: number, oldName: string, newName: string}[]} changes
 * @property {{path: string, kind: string, label: string, suggestion: string, score: number}[] | null} issues
 * @property {string[]} notes
 * @property {[string, string][]} skipped
 * @property {[string, string][]} summary
 * @property {boolean} editable
 * @property {boolean} canUndo
 * @property {boolean} canRedo
 * @property {boolean} hasImages
 * @property {boolean} hasMap
 */

/**
 * @typedef {object} Transport Connects the page to a run.
 * @property {(request: object) => Promise<object>} request Resolves to the response of `ReviewSession` in session.py.
 * @property {(image: HTMLImageElement, pathsHash: string, index: number, size: number) => void} loadImage
 * @property {OfflineFeatures} [offline] Only in report.html.
 */

/**
 * @typedef {object} OfflineFeatures
 * @property {(index: number) => boolean} hasThumbnail
 * @property {() => import("./dom.js").Child} renderStatus
 * @property {() => import("./dom.js").Child} renderNotes
 * @property {() => boolean} canDownload
 * @property {() => void} download
 * @property {() => boolean} hasUnsavedEdits
 */

/**
 * @typedef {object} EditResult
 * @property {string} [error] Why the edit was not stored.
 * @property {Snapshot} before
 * @property {Snapshot} after
 */

/** `RequestType` in sncd_nb/review/session.py. */
export const RequestType = Object.freeze({
  SNAPSHOT: "snapshot",
  EDIT: "edit",
  THUMBNAILS: "thumbnails",
  MAP: "map",
  PING: "ping",
});

/** The values are also CSS class names. */
export const ClusterState = Object.freeze({
  UNNAMED: "unnamed",
  UNCERTAIN: "uncertain",
  NAMED: "named",
  ANNOTATED: "annotated",
});

export const LOW_CONFIDENCE = 0.7;
const EXAMPLE_COUNT = 4;
const LIKELY_NAME_COUNT = 5;

function getClusterState({ name, confidence, indices, annotatedCount }) {
  if (annotatedCount === indices.length) return ClusterState.ANNOTATED;
  if (!name) return ClusterState.UNNAMED;
  return confidence < LOW_CONFIDENCE ? ClusterState.UNCERTAIN : ClusterState.NAMED;
}

export class Store {
  /** @type {import("./edits.js").Edit[]} Edits that were sent and are not yet stored. */
  pendingEdits = [];
  /** @type {Snapshot} */
  snapshot;
  /** @type {Snapshot} Without the pending edits. */
  storedSnapshot;
  /** @type {string[]} */
  paths;
  /** @type {Map<string, number>} */
  indexByPath;
  /** @type {Map<number, object>} Each cluster's summary, with its `indices`, `annotatedCount`, `state` and `title`. */
  clusters;
  /** @type {Map<string, number[]>} The most confident images of each class, answered ones first. */
  examples;
  #foldedPaths;
  #onChange;

  /**
   * @param {Transport} transport
   * @param {() => void} onChange
   */
  constructor(transport, onChange) {
    this.transport = transport;
    this.#onChange = onChange;
  }

  /** @returns {Promise<string | undefined>} An error message. */
  async refresh() {
    const response = await this.request({ type: RequestType.SNAPSHOT });
    if (response.snapshot && JSON.stringify(response.snapshot) !== JSON.stringify(this.storedSnapshot)) {
      this.#receive(response);
    }
    return response.error;
  }

  /**
   * @param {import("./edits.js").Edit} edit
   * @returns {Promise<EditResult>}
   */
  async sendEdit(edit) {
    this.pendingEdits.push(edit);
    this.#rebuild();
    const response = await this.request({ type: RequestType.EDIT, edit });
    this.pendingEdits = this.pendingEdits.filter((pendingEdit) => pendingEdit !== edit);
    const before = this.storedSnapshot;
    this.#receive(response);
    return { error: response.error, before, after: this.storedSnapshot };
  }

  /** @param {{type: string}} request */
  request(request) {
    return this.transport.request({ ...request, pathsHash: this.storedSnapshot?.pathsHash });
  }

  /** @param {number} index */
  hasThumbnail(index) {
    return this.snapshot.hasImages && (this.transport.offline?.hasThumbnail(index) ?? true);
  }

  /** @returns {string[]} The paths in the form that the search compares. */
  getFoldedPaths() {
    this.#foldedPaths ??= this.paths.map(foldSearchText);
    return this.#foldedPaths;
  }

  /**
   * @param {number[]} indices
   * @returns {object} The cluster that holds most of these images. Any edit may renumber the clusters.
   */
  findCluster(indices) {
    const [[cluster]] = countValues(indices.map((index) => this.snapshot.clusters[index]));
    return this.clusters.get(cluster);
  }

  /**
   * @param {number[]} indices
   * @returns {string[]} The most probable names of these images, by reciprocal rank fusion.
   */
  getLikelyNames(indices) {
    const { topClasses, classNames, names } = this.snapshot;
    const scores = indices.flatMap((index) => [
      [names[index], 0.01],
      ...topClasses[index].map((classIndex, rank) => [classNames[classIndex], 1 / (rank + 1)]),
    ]);
    return sumWeightsByKey(scores.filter(([name]) => name))
      .slice(0, LIKELY_NAME_COUNT)
      .map(([name]) => name);
  }

  #receive({ snapshot, paths }) {
    if (paths && snapshot.pathsHash !== this.storedSnapshot?.pathsHash) {
      this.paths = paths;
      this.indexByPath = new Map(paths.map((path, index) => [path, index]));
      this.#foldedPaths = undefined;
    }
    this.storedSnapshot = snapshot ?? this.storedSnapshot;
    this.#rebuild();
  }

  #rebuild() {
    const editor = new SnapshotEditor(this.storedSnapshot, this.indexByPath);
    for (const edit of this.pendingEdits) editor.apply(edit);
    this.snapshot = editor.finish();
    this.clusters = this.#collectClusters();
    this.examples = this.#collectExamples();
    this.#onChange();
  }

  #collectClusters() {
    const { clusterSummaries, typicalityOrder, clusters, annotated } = this.snapshot;
    const indicesByCluster = Map.groupBy(typicalityOrder, (index) => clusters[index]);
    const result = new Map();
    for (const summary of clusterSummaries) {
      const indices = indicesByCluster.get(summary.cluster);
      if (!indices) continue;
      const cluster = { ...summary, indices, annotatedCount: indices.filter((index) => annotated[index]).length };
      cluster.state = getClusterState(cluster);
      cluster.title = cluster.name || (cluster.state === ClusterState.ANNOTATED ? "None of these" : "No name");
      result.set(summary.cluster, cluster);
    }
    return result;
  }

  #collectExamples() {
    const { typicalityOrder, names, annotated, confidence } = this.snapshot;
    const getScore = (index) => annotated[index] + confidence[index];
    const examples = new Map();
    for (const index of typicalityOrder) {
      if (getScore(index) < LOW_CONFIDENCE || !this.hasThumbnail(index)) continue;
      const best = examples.get(names[index]) ?? [];
      if (best.length < EXAMPLE_COUNT || getScore(index) > getScore(best.at(-1))) {
        const sorted = [...best, index].sort((first, second) => getScore(second) - getScore(first));
        examples.set(names[index], sorted.slice(0, EXAMPLE_COUNT));
      }
    }
    return examples;
  }
}
