/** @file One open cluster, and the actions on a whole cluster: name, merge and split. */
import { createClusterBadge, createSuggestions } from "./components.js";
import { openPicker } from "./dialog.js";
import { createButton, createElement, isolateText } from "./dom.js";
import { EditAction } from "./edits.js";
import { formatCount, formatNumber } from "./format.js";
import { createGallery } from "./gallery.js";
import { openNamePicker } from "./naming.js";
import { View } from "./router.js";

/** Leave out the images to which the person gave a name other than the cluster's. */
function excludeOtherAnswers({ snapshot }, cluster, indices) {
  return indices.filter((index) => !snapshot.annotated[index] || snapshot.names[index] === cluster.name);
}

/**
 * Answer for every image of a cluster, except those that have a different answer.
 * @param {import("./app.js").App} app
 * @param {number[]} indices The cluster's images.
 * @param {string} name
 */
export function nameCluster(app, indices, name) {
  const namedIndices = excludeOtherAnswers(app.store, app.store.findCluster(indices), indices);
  const excludedCount = indices.length - namedIndices.length;
  if (namedIndices.length && excludedCount) {
    app.nameImages(namedIndices, name, ` Your other answers for ${formatCount(excludedCount, "image")} stay.`);
  } else {
    app.nameImages(indices, name);
  }
}

async function splitCluster(app, indices) {
  const { store, router } = app;
  const { route } = router;
  if (!(await app.submitEdit({ action: EditAction.SPLIT, paths: indices.map((index) => store.paths[index]) }))) return;
  if (new Set(indices.map((index) => store.snapshot.clusters[index])).size < 2) {
    app.showStatus("These images could not be split. Select some and name them instead.");
    return;
  }
  app.showStatus("Split the cluster.");
  if (router.route === route) app.navigate({ view: View.CLUSTERS }, indices);
}

function mergeClusters(app, indices, target) {
  const { store, router } = app;
  const { route } = router;
  const source = store.findCluster(indices);
  const mergedIndices = [
    ...excludeOtherAnswers(store, target, target.indices),
    ...excludeOtherAnswers(store, source, indices),
  ];
  async function submit(name) {
    const paths = mergedIndices.map((index) => store.paths[index]);
    if (!(await app.submitEdit({ action: EditAction.MERGE, paths, name }))) return;
    app.showStatus(`Merged ${formatCount(paths.length, "image")} into one cluster.`);
    if (router.route === route) app.navigate({ view: View.CLUSTERS }, mergedIndices);
  }
  if (!mergedIndices.length) {
    app.showStatus("Each of these images has a different answer.");
  } else if (target.name || source.name) {
    submit(target.name || source.name);
  } else {
    openNamePicker(app, mergedIndices, "Name the merged cluster", submit);
  }
}

function openMergePicker(app, indices) {
  const source = app.store.findCluster(indices);
  const hasSameName = (cluster) => cluster.name === source.name;
  const items = [...app.store.clusters.values()]
    .filter((cluster) => cluster !== source)
    .sort((first, second) => hasSameName(second) - hasSameName(first) || first.title.localeCompare(second.title))
    .map((cluster) => ({
      text: cluster.title,
      hint: formatCount(cluster.indices.length, "image"),
      indices: cluster.indices,
      choose: () => mergeClusters(app, indices, cluster),
    }));
  openPicker(app, { title: "Merge this cluster into", placeholder: "Find a cluster", items });
}

function createClusterButtons(app, indices) {
  const { store } = app;
  const title = `Name this cluster of ${formatNumber(indices.length)}`;
  const askForName = () => openNamePicker(app, indices, title, (name) => nameCluster(app, indices, name));
  const canSplit = !store.transport.offline && indices.length > 1;
  return [
    createButton("Name all…", askForName, { shortcut: "R" }),
    store.clusters.size > 1 && createButton("Merge…", () => openMergePicker(app, indices), { shortcut: "M" }),
    canSplit && createButton("Split", () => splitCluster(app, indices), { shortcut: "S" }),
  ];
}

/**
 * @param {import("./app.js").App} app
 * @param {import("./router.js").Route} route Its path is an image of the cluster.
 * @returns {import("./app.js").ViewController}
 */
export function createClusterView(app, { path }) {
  const { store } = app;
  let memberIndices = [store.indexByPath.get(path)];
  function getIndices() {
    memberIndices = store.findCluster(memberIndices).indices;
    return memberIndices;
  }
  function renderHeader(indices, reload) {
    const { editable, clusters } = store.snapshot;
    const cluster = store.findCluster(indices);
    const remainingIndices = indices.filter((index) => clusters[index] === cluster.cluster);
    const isStale = remainingIndices.length < Math.max(indices.length, cluster.indices.length);
    return [
      createElement(
        "div.row",
        {},
        createButton("Clusters", () => app.navigate({ view: View.CLUSTERS }), { shortcut: "Esc" }),
        createElement("h2", {}, isolateText(cluster.title), " ", createClusterBadge(cluster)),
        isStale && createButton(`Now ${formatNumber(cluster.indices.length)}: refresh`, reload),
        editable && createClusterButtons(app, remainingIndices),
      ),
      createSuggestions(cluster, editable && ((name) => nameCluster(app, remainingIndices, name))),
    ];
  }
  return createGallery(app, { getIndices, renderHeader });
}
