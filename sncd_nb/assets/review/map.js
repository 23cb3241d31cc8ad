/** @file The 2-D map: a scatter plot in which the person draws around points to see and name their images. */
import { countValues } from "./collections.js";
import { createElement } from "./dom.js";
import { createGallery } from "./gallery.js";
import { RequestType } from "./store.js";

const MAP_SIZE = 4095; // As in sncd_nb/review/projection.py.
const MAP_MARGIN = 18;
const NEAREST_POINT_COUNT = 12;
const MIN_LASSO_SIZE = 8;
const MAX_MAP_LABELS = 40;
const MAX_MAP_LABEL_LENGTH = 24;
const LABEL_OFFSET = 11; // A class of one image stays visible below its label.
const GOLDEN_ANGLE = 137.5;
const PROBE_STEPS = { "←": [-1, 0], "→": [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PROBE_STEP_PIXELS = 24;

/** @typedef {[number, number]} Point In CSS pixels. */

/** The even-odd rule. */
function isInsidePolygon([x, y], polygon) {
  let isInside = false;
  let [previousX, previousY] = polygon.at(-1);
  for (const [currentX, currentY] of polygon) {
    const crossesLine = currentY > y !== previousY > y;
    if (crossesLine && x < currentX + ((y - currentY) * (previousX - currentX)) / (previousY - currentY)) {
      isInside = !isInside;
    }
    previousX = currentX;
    previousY = currentY;
  }
  return isInside;
}

function computeDistance([firstX, firstY], [secondX, secondY]) {
  return Math.hypot(firstX - secondX, firstY - secondY);
}

/** The indices of the points that are nearest to the target, nearest first. */
function findNearestPoints(points, target, count) {
  const distances = points.map((point) => computeDistance(point, target));
  return [...points.keys()].sort((first, second) => distances[first] - distances[second]).slice(0, count);
}

/** The point nearest to the coordinate-wise median, which lies in a class even if the class has several parts. */
function findCentralPoint(points) {
  const getMedian = (axis) => Float64Array.from(points, (point) => point[axis]).sort()[points.length >> 1];
  return points[findNearestPoints(points, [getMedian(0), getMedian(1)], 1)[0]];
}

function drawPoints(context, points, { names, classNames }, selection) {
  const radius = Math.max(1, Math.min(4.5, 110 / Math.sqrt(points.length)));
  const drawnPoints = Map.groupBy(points.keys(), (index) => names[index]);
  for (const [name, indices] of drawnPoints) {
    const classIndex = classNames.indexOf(name);
    const lightness = [0.58, 0.68, 0.76][classIndex % 3];
    context.fillStyle = classIndex < 0 ? "#8c919b" : `oklch(${lightness} 0.16 ${classIndex * GOLDEN_ANGLE})`;
    for (const index of indices) {
      const isSelected = selection.has(index);
      context.globalAlpha = selection.size && !isSelected ? 0.35 : 0.9;
      context.beginPath();
      context.arc(...points[index], isSelected ? radius + 1 : radius, 0, 2 * Math.PI);
      context.fill();
      if (isSelected) context.stroke();
    }
  }
  context.globalAlpha = 1;
}

/** Label the largest classes, except where two labels would overlap. */
function drawLabels(context, points, names, width) {
  const pointsByName = Map.groupBy(points, (_, index) => names[index]);
  const drawnLabels = [];
  context.font = "600 13px system-ui, sans-serif";
  context.textAlign = "center";
  context.textBaseline = "middle";
  context.lineJoin = "round";
  context.lineWidth = 4;
  for (const [name] of countValues(names).slice(0, MAX_MAP_LABELS)) {
    const text = name.length > MAX_MAP_LABEL_LENGTH ? `${name.slice(0, MAX_MAP_LABEL_LENGTH)}…` : name || "no name";
    const halfWidth = context.measureText(text).width / 2 + 3;
    const [centerX, centerY] = findCentralPoint(pointsByName.get(name));
    const y = centerY - LABEL_OFFSET;
    const x = Math.max(halfWidth, Math.min(width - halfWidth, centerX));
    const overlaps = (other) => Math.abs(other.x - x) < other.halfWidth + halfWidth && Math.abs(other.y - y) < 16;
    if (drawnLabels.some(overlaps)) continue;
    drawnLabels.push({ x, y, halfWidth });
    context.strokeText(text, x, y);
    context.fillText(text, x, y);
  }
}

/**
 * @param {import("./app.js").App} app
 * @returns {import("./app.js").ViewController}
 */
export function createMapView(app) {
  const { store } = app;
  let coordinates = [];
  /** @type {Point[]} */
  let points = [];
  /** @type {Point[] | undefined} */
  let lasso;
  /** @type {Point | undefined} Where the keyboard or a click last selected. */
  let probe;
  let selectedIndices = [];
  const canvas = createElement("canvas", {
    tabindex: 0,
    role: "application",
    "aria-label": "Map of the images. The arrow keys move the selection.",
    onpointerdown: startLasso,
    onpointermove: extendLasso,
    onpointerup: finishLasso,
    onpointercancel: cancelLasso,
  });
  const lassoShape = document.createElementNS("http://www.w3.org/2000/svg", "polygon");
  const overlay = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  overlay.append(lassoShape);
  const gallery = createGallery(app, { getIndices: () => selectedIndices, renderHeader });

  function renderHeader(indices) {
    if (indices.length) return createElement("h2", {}, "Selected on the map");
    const hint = "Similar images are close together, colored by name. Draw around some points, or click near them.";
    return createElement("p.hint", {}, coordinates.length ? hint : "Computing the map…");
  }

  function select(indices) {
    selectedIndices = indices;
    gallery.element.classList.toggle("empty", !indices.length);
    gallery.enter();
    draw();
  }

  function selectNearest(point) {
    probe = point;
    select(findNearestPoints(points, point, NEAREST_POINT_COUNT));
  }

  function startLasso(event) {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    lasso = [[event.offsetX, event.offsetY]];
  }

  function extendLasso(event) {
    if (!lasso) return;
    lasso.push([event.offsetX, event.offsetY]);
    lassoShape.setAttribute("points", lasso.join(" "));
  }

  function cancelLasso() {
    lasso = undefined;
    lassoShape.setAttribute("points", "");
  }

  function finishLasso() {
    const polygon = lasso;
    cancelLasso();
    if (!polygon) return;
    if (polygon.every((point) => computeDistance(point, polygon[0]) < MIN_LASSO_SIZE)) {
      selectNearest(polygon[0]);
    } else {
      select(
        store.snapshot.typicalityOrder.filter((index) => points[index] && isInsidePolygon(points[index], polygon)),
      );
    }
  }

  function draw() {
    const { clientWidth: width, clientHeight: height } = canvas;
    if (!width || !coordinates.length) return;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const scale = (value, extent) => MAP_MARGIN + (value / MAP_SIZE) * (extent - 2 * MAP_MARGIN);
    points = coordinates.map(([x, y]) => [scale(x, width), scale(y, height)]);
    const { color, backgroundColor } = getComputedStyle(canvas);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.strokeStyle = color;
    drawPoints(context, points, store.snapshot, new Set(selectedIndices));
    context.fillStyle = color;
    context.strokeStyle = backgroundColor;
    drawLabels(context, points, store.snapshot.names, width);
  }

  async function enter() {
    select(selectedIndices);
    if (coordinates.length) return;
    const response = await store.request({ type: RequestType.MAP });
    app.showError(response.error);
    coordinates = response.coordinates ?? [];
    update();
  }

  function update() {
    gallery.update();
    draw();
  }

  function handleKey(key, event) {
    if (!canvas.matches(":focus") || !(key in PROBE_STEPS)) return gallery.handleKey(key, event);
    const extents = [canvas.clientWidth, canvas.clientHeight];
    const start = probe ?? extents.map((extent) => extent / 2);
    const move = (value, axis) => value + PROBE_STEPS[key][axis] * PROBE_STEP_PIXELS;
    selectNearest(start.map((value, axis) => Math.max(0, Math.min(extents[axis], move(value, axis)))));
    return true;
  }

  new ResizeObserver(draw).observe(canvas);
  const plot = createElement("div.plot", {}, canvas, overlay);
  const element = createElement("section.map", { tabindex: -1 }, plot, createElement("div", {}, gallery.element));
  return { element, enter, update, handleKey };
}
