/** @file Entry point of the notebook widget. */
import { App } from "./app.js";
import { createElement } from "./dom.js";
import { RequestChannel } from "./requests.js";
import { RequestType } from "./store.js";

const THUMBNAIL_BATCH_SIZE = 16; // An edit waits behind at most one batch.
const THUMBNAIL_CACHE_SIZE = 1500;
const PING_TIMEOUT_MS = 4000;
const DISCONNECTED_MESSAGE = "The kernel was restarted or disconnected. Run the cell again.";
const TIMEOUT_MESSAGE = "Python does not respond. Wait for the running cell; after a restart, run this cell again.";

/** Returns a `loadImage` that requests the images through the kernel as they become visible. */
function createImageLoader(channel) {
  const cache = new Map();
  const requestByImage = new WeakMap();
  const visibleImages = new Set();
  let isFetching = false;
  const observer = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) {
        visibleImages.add(target);
      } else {
        visibleImages.delete(target);
      }
    }
    if (!isFetching) fetchVisibleImages();
  });

  async function fetchVisibleImages() {
    isFetching = true;
    while (visibleImages.size) {
      const images = [...visibleImages].slice(0, THUMBNAIL_BATCH_SIZE);
      const requests = images.map((image) => requestByImage.get(image));
      const { thumbnails = [] } = await channel.request({
        type: RequestType.THUMBNAILS,
        pathsHash: requests[0].pathsHash,
        thumbnails: requests.map(({ index, size }) => [index, size]),
      });
      for (const [position, image] of images.entries()) {
        image.src = thumbnails[position] || "data:,";
        if (thumbnails[position]) cache.set(requests[position].cacheKey, thumbnails[position]);
        visibleImages.delete(image);
        observer.unobserve(image);
      }
      for (const cacheKey of cache.keys()) {
        if (cache.size <= THUMBNAIL_CACHE_SIZE) break;
        cache.delete(cacheKey);
      }
    }
    isFetching = false;
  }

  return (image, pathsHash, index, size) => {
    const cacheKey = `${pathsHash}/${index}/${size}`;
    if (cache.has(cacheKey)) {
      image.src = cache.get(cacheKey);
    } else {
      requestByImage.set(image, { pathsHash, index, size, cacheKey });
      observer.observe(image);
    }
  };
}

/**
 * Returns a `request` that sends an edit only after the kernel has answered a ping. A kernel that is busy or was
 * restarted says nothing, and an edit that timed out after it was sent might still be stored later.
 */
function createKernelRequester(channel) {
  let queue = Promise.resolve();
  async function sendEdit(request, previousResponse) {
    if (previousResponse?.isUnreachable) return previousResponse;
    const timeout = new Promise((resolve) => setTimeout(resolve, PING_TIMEOUT_MS, { error: TIMEOUT_MESSAGE }));
    const { error } = await Promise.race([channel.request({ type: RequestType.PING }), timeout]);
    return error ? { error, isUnreachable: true } : channel.request(request);
  }
  return async (request) => {
    if (request.type !== RequestType.EDIT) return channel.request(request);
    const result = queue.then((previousResponse) => sendEdit(request, previousResponse));
    queue = result;
    const response = await result;
    if (queue === result) queue = Promise.resolve();
    return response;
  };
}

/** Keeps `app.isActive` true while the pointer or the focus was last inside the host. */
function trackActivity(app, host, signal) {
  function handleEvent(event) {
    const isInside = event.composedPath().includes(host);
    if (isInside && !app.isActive) app.refresh();
    app.isActive = isInside;
  }
  for (const type of ["pointerdown", "focusin"]) {
    document.addEventListener(type, handleEvent, { capture: true, signal });
  }
}

/** Follows the theme of JupyterLab or Colab. */
function followTheme(app, signal) {
  function applyTheme() {
    const isDark =
      document.body.dataset.jpThemeLight === "false" || document.documentElement.getAttribute("theme") === "dark";
    app.element.style.colorScheme = isDark ? "dark" : "light";
  }
  const observer = new MutationObserver(applyTheme);
  for (const element of [document.body, document.documentElement]) {
    observer.observe(element, { attributeFilter: ["data-jp-theme-light", "theme"] });
  }
  signal.addEventListener("abort", () => observer.disconnect());
  applyTheme();
}

/** anywidget's entry point. Returns the function that removes the listeners. */
function renderWidget({ model, el: container }) {
  const channel = new RequestChannel(sendText);
  function sendText(text) {
    try {
      model.send({ request: text });
    } catch {
      handleDisconnect();
    }
  }
  const handleMessage = ({ response }) => channel.receive(response);
  const handleDisconnect = () => channel.failAll(DISCONNECTED_MESSAGE);
  model.on("msg:custom", handleMessage);
  model.on("comm_live_update", handleDisconnect);
  // Without the attribute, JupyterLab takes the key 1 for "make this cell a heading".
  const host = createElement("div", { style: "height: 660px", "data-lm-suppress-shortcuts": true });
  container.append(host);
  const app = new App(host, { request: createKernelRequester(channel), loadImage: createImageLoader(channel) }, false);
  app.element.classList.add("embedded");
  const controller = new AbortController();
  trackActivity(app, host, controller.signal);
  followTheme(app, controller.signal);
  return () => {
    model.off("msg:custom", handleMessage);
    model.off("comm_live_update", handleDisconnect);
    controller.abort();
  };
}

export default { render: renderWidget };
