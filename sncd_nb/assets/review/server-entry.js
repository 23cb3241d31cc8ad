/** @file Entry point of the page that `sncd review` serves. */
import { startStandaloneApp } from "./app.js";
import { RequestChannel } from "./requests.js";

const STOPPED_MESSAGE = "sncd review has stopped. Start it again, and open the URL that it prints.";

/** @type {Promise<WebSocket> | undefined} */
let connection;

function connect() {
  const socket = new WebSocket(`ws://${location.host}${location.pathname}socket`);
  socket.addEventListener("message", ({ data }) => {
    if (data) {
      channel.receive(data);
    } else {
      app.refresh(); // An empty message says that another tab has sent an edit.
    }
  });
  socket.addEventListener("close", () => {
    connection = undefined;
    app.showError(STOPPED_MESSAGE);
    channel.failAll(STOPPED_MESSAGE);
  });
  return new Promise((resolve) => socket.addEventListener("open", () => resolve(socket)));
}

async function sendText(text) {
  connection ??= connect();
  (await connection).send(text);
}

const channel = new RequestChannel(sendText);
const app = startStandaloneApp({
  request: (request) => channel.request(request),
  loadImage(image, pathsHash, index, size) {
    image.loading = "lazy";
    image.src = `${pathsHash}/${index}/${size}.jpg`;
  },
});
