/** @file A virtualized grid of selectable images. Only the visible tiles are in the document. */
import { createNameLabel, createThumbnail } from "./components.js";
import { createElement, isolateText, replaceChildren } from "./dom.js";
import { moveCursor } from "./keyboard.js";

const CAPTION_HEIGHT = 26;

/** A position is an index into the grid's own list of sample indices. */
export class ImageGrid {
  /** @type {Set<number>} Sample indices. */
  selection = new Set();
  #store;
  #scroller;
  #onOpen;
  #onSelectionChange;
  #tiles = new Map();
  #indices = [];
  #cursor = 0;
  #anchor = 0;
  #requestedTileWidth = 150;
  #columnCount = 1;
  #tileHeight = 0;
  #showsPaths = false;

  /**
   * @param {import("./store.js").Store} store
   * @param {HTMLElement} scroller The scrolling ancestor.
   * @param {(position: number) => void} onOpen
   * @param {() => void} onSelectionChange
   */
  constructor(store, scroller, onOpen, onSelectionChange) {
    this.#store = store;
    this.#scroller = scroller;
    this.#onOpen = onOpen;
    this.#onSelectionChange = onSelectionChange;
    this.element = createElement("div.grid", {
      role: "listbox",
      tabindex: 0,
      "aria-label": "Images",
      "aria-multiselectable": true,
    });
    scroller.addEventListener("scroll", () => this.#render());
    new ResizeObserver(() => requestAnimationFrame(() => this.#render())).observe(scroller);
  }

  /**
   * @param {number[]} indices
   * @param {boolean} showsPaths
   */
  setImages(indices, showsPaths) {
    for (const position of this.#tiles.keys()) this.#removeTile(position);
    this.#indices = indices;
    this.#showsPaths = showsPaths;
    this.#cursor = 0;
    this.#anchor = 0;
    this.setSelection([]);
  }

  /** @param {number[]} indices */
  setSelection(indices) {
    this.selection = new Set(indices);
    this.#render();
    this.#onSelectionChange();
  }

  /** @param {number} pixels */
  setTileWidth(pixels) {
    this.#requestedTileWidth = pixels;
    this.#render();
  }

  updateLabels() {
    for (const [position, tile] of this.#tiles) {
      replaceChildren(tile.lastChild, createNameLabel(this.#store, this.#indices[position]));
    }
    this.#render();
  }

  /** @param {number} position Gets the cursor, and is scrolled into view. */
  focus(position) {
    this.#cursor = position;
    const top = this.element.offsetTop + Math.floor(position / this.#columnCount) * this.#tileHeight;
    const maxScrollTop = position < this.#columnCount ? 0 : top;
    const minScrollTop = top + this.#tileHeight - this.#scroller.clientHeight;
    this.#scroller.scrollTop = Math.max(Math.min(this.#scroller.scrollTop, maxScrollTop), minScrollTop);
    this.#render();
    this.element.focus({ preventScroll: true });
  }

  /**
   * @param {string} key
   * @param {KeyboardEvent} event
   * @returns {boolean} Whether the key was handled.
   */
  handleKey(key, { shiftKey }) {
    if (!this.#indices.length) return false;
    const { editable } = this.#store.snapshot;
    const position = moveCursor(key, this.#cursor, this.#indices.length, this.#columnCount);
    if (position !== undefined) {
      this.focus(this.element.matches(":focus") || key === "End" ? position : this.#cursor);
      if (shiftKey && editable) {
        this.#selectAtCursor(true);
      } else {
        this.#anchor = this.#cursor;
      }
    } else if (key === "Enter") {
      this.#onOpen(this.#cursor);
    } else if (key === " " && editable) {
      this.focus(this.#cursor);
      this.#selectAtCursor(shiftKey);
    } else if (key === "Ctrl+A" && editable) {
      this.setSelection(this.#indices);
    } else {
      return false;
    }
    return true;
  }

  #selectAtCursor(extendsRange) {
    if (extendsRange) {
      const range = this.#indices.slice(Math.min(this.#anchor, this.#cursor), Math.max(this.#anchor, this.#cursor) + 1);
      for (const index of range) this.selection.add(index);
    } else {
      const index = this.#indices[this.#cursor];
      this.#anchor = this.#cursor;
      if (!this.selection.delete(index)) this.selection.add(index);
    }
    this.#render();
    this.#onSelectionChange();
  }

  #handleClick(position, { target, shiftKey, ctrlKey, metaKey }) {
    this.#cursor = position;
    const isSelecting = this.selection.size > 0 || shiftKey || ctrlKey || metaKey || target.matches(".checkbox");
    if (this.#store.snapshot.editable && isSelecting && !target.matches(".enlarge")) {
      this.#selectAtCursor(shiftKey);
    } else {
      this.#onOpen(position);
    }
  }

  #createTile(position) {
    const store = this.#store;
    const index = this.#indices[position];
    const attributes = {
      role: "option",
      id: `tile-${position}`,
      "aria-posinset": position + 1,
      "aria-setsize": this.#indices.length,
      title: store.paths[index],
      onclick: (event) => this.#handleClick(position, event),
    };
    return createElement(
      "div.tile",
      attributes,
      createThumbnail(store, index),
      this.#showsPaths && createElement("span.tile-path", {}, isolateText(store.paths[index])),
      store.snapshot.editable && [
        createElement("span.checkbox"),
        createElement("span.enlarge", { "aria-hidden": true }, "⤢"),
      ],
      createElement("span.caption", {}, createNameLabel(store, index)),
    );
  }

  #removeTile(position) {
    const tile = this.#tiles.get(position);
    tile.querySelector("img")?.removeAttribute("src"); // Cancels the download.
    tile.remove();
    this.#tiles.delete(position);
  }

  #render() {
    const { element } = this;
    if (!element.clientWidth) return;
    const columnCount = Math.max(2, Math.round(element.clientWidth / this.#requestedTileWidth));
    const width = element.clientWidth / columnCount;
    const height = width + CAPTION_HEIGHT;
    this.#columnCount = columnCount;
    this.#tileHeight = height;
    element.style.height = `${Math.ceil(this.#indices.length / columnCount) * height}px`;
    const top = this.#scroller.scrollTop - element.offsetTop;
    const start = Math.max(0, Math.floor(top / height) - 1) * columnCount;
    const endRow = Math.ceil((top + this.#scroller.clientHeight) / height) + 1;
    const end = Math.min(this.#indices.length, endRow * columnCount);
    for (const position of this.#tiles.keys()) {
      if (position < start || position >= end) this.#removeTile(position);
    }
    for (let position = start; position < end; position++) {
      if (!this.#tiles.has(position)) this.#tiles.set(position, element.appendChild(this.#createTile(position)));
      const tile = this.#tiles.get(position);
      tile.style.left = `${(position % columnCount) * width}px`;
      tile.style.top = `${Math.floor(position / columnCount) * height}px`;
      tile.style.width = `${width}px`;
      tile.style.height = `${height}px`;
      tile.setAttribute("aria-selected", this.selection.has(this.#indices[position]));
      tile.classList.toggle("cursor", position === this.#cursor);
    }
    element.classList.toggle("selecting", this.selection.size > 0);
    element.setAttribute("aria-activedescendant", `tile-${this.#cursor}`);
  }
}
