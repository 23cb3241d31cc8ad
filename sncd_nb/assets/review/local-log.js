/**
 * @file The annotation log of report.html, in localStorage. Like the run's log it is append-only: undo and redo are
 * entries that restore an earlier state. An entry is dropped once the run has imported it.
 */
import { EditAction, SnapshotEditor } from "./edits.js";
import { normalizeClassName } from "./names.js";

/**
 * @typedef {object} LogEntry
 * @property {string} id `e<milliseconds>-<8 hexadecimal digits>`, increasing in time.
 * @property {string} revision Of the report in which the entry was made.
 * @property {import("./edits.js").Edit[]} edits Its effect.
 * @property {import("./edits.js").Edit[]} inverse The edits that restore the state before it.
 * @property {string} [undoes] The id of the entry that it undoes.
 * @property {boolean} [isRedo]
 */

/** @typedef {{entries: LogEntry[], downloadedId?: string, hasLegacyAnswers?: boolean}} StoredLog */

const LOG_KEY_PREFIX = "sncd log ";

/** Returns null if the key is absent or the browser denies access. */
function readStoredValue(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

function listStoredKeys() {
  try {
    return Object.keys(localStorage);
  } catch {
    return [];
  }
}

/** Release 0.3.0 stored a list of `{paths, name, over}` under this key. */
function getLegacyKey(runId) {
  return `sncd answers ${runId}`;
}

/** Release 0.3.0 listed the keys of the runs that were answered in a file at this location. */
function listLegacyKeysAtLocation() {
  return readStoredValue(`sncd runs at ${location.pathname}`) ?? [];
}

function getEntryTime(id = "e0") {
  return Number.parseInt(id.slice(1), 10);
}

/** One NAME edit for each distinct name among `[path, name]` pairs. */
function groupIntoEdits(answers) {
  return [...Map.groupBy(answers, ([, name]) => name)].map(([name, pairs]) => ({
    action: EditAction.NAME,
    paths: pairs.map(([path]) => path),
    name,
  }));
}

/** The last name of each path in these edits, or null where an answer was withdrawn. */
function collectAnswers(edits) {
  return new Map(edits.flatMap(({ paths = [], name }) => paths.map((path) => [path, name])));
}

export class LocalLog {
  /** @type {StoredLog | undefined} The log, while the browser refuses to store it. */
  #unstoredLog;
  #data;
  #indexByPath;
  #importedIds;
  #key;

  /** @param {object} data What `render_report` in sncd_nb/review/report.py embeds. */
  constructor(data) {
    this.#data = data;
    this.#indexByPath = new Map(data.paths.map((path, index) => [path, index]));
    this.#importedIds = new Set(data.importedEdits);
    // A copy of a run has the same id, so the file's location is part of the key.
    this.#key = LOG_KEY_PREFIX + JSON.stringify([data.runId, location.pathname]);
    if (data.snapshot.editable) this.#migrateLegacyAnswers();
  }

  /** Whether the log would survive a reload. */
  get isPersistent() {
    return this.#unstoredLog === undefined;
  }

  /** @returns {LogEntry[]} Superseded ones too: the import compares their times with the run's, and reports them. */
  listEntries() {
    return this.#read().entries;
  }

  hasUndownloadedEntries() {
    const { entries, downloadedId } = this.#read();
    return getEntryTime(entries.at(-1)?.id) > getEntryTime(downloadedId);
  }

  markDownloaded() {
    const log = this.#read();
    this.#write({ ...log, downloadedId: log.entries.at(-1)?.id });
  }

  /**
   * Apply the log to the embedded snapshot.
   * @returns {{editor: SnapshotEditor, undoStack: LogEntry[], redoStack: LogEntry[]}}
   */
  replay() {
    const editor = new SnapshotEditor(this.#data.snapshot, this.#indexByPath);
    const undoStack = [];
    let redoStack = [];
    for (const storedEntry of this.#read().entries) {
      const entry = this.#dropSupersededEdits(storedEntry, editor);
      if (!entry.edits.length) continue;
      for (const edit of entry.edits) editor.apply(edit);
      if (entry.undoes) {
        if (undoStack.at(-1)?.id === entry.undoes) redoStack.push(undoStack.pop());
      } else {
        redoStack = entry.isRedo ? redoStack.slice(0, -1) : [];
        undoStack.push(entry);
      }
    }
    return { editor, undoStack, redoStack };
  }

  /**
   * @param {import("./edits.js").Edit} edit
   * @returns {string | undefined} Why the edit is refused.
   */
  append(edit) {
    const { editor, undoStack, redoStack } = this.replay();
    if (edit.action === EditAction.UNDO) {
      const entry = undoStack.at(-1);
      if (!entry) return "There is nothing to undo in this browser.";
      this.#appendEntry({ edits: entry.inverse, inverse: entry.edits, undoes: entry.id });
    } else if (edit.action === EditAction.REDO) {
      const entry = redoStack.at(-1);
      if (!entry) return "There is nothing to redo.";
      this.#appendEntry({ edits: entry.edits, inverse: entry.inverse, isRedo: true });
    } else if (edit.action === EditAction.RENAME_CLASS) {
      const isTaken = (name) => name !== edit.old_name && normalizeClassName(name) === normalizeClassName(edit.name);
      if (editor.snapshot.classNames.some(isTaken)) {
        return `The class ${edit.name} exists. To join the two, select this class's images and give them that name.`;
      }
      this.#appendEntry({ edits: [edit], inverse: [{ ...edit, old_name: edit.name, name: edit.old_name }] });
    } else {
      const inverse = groupIntoEdits(edit.paths.map((path) => [path, editor.getAnswer(path)]));
      this.#appendEntry({ edits: [edit], inverse });
    }
    return undefined;
  }

  /**
   * Answers that this report does not apply: those given to another run at this location, and those given to this
   * run at another location and never downloaded.
   * @returns {[string, string][]} `[path, name]` for images that have no answer here.
   */
  findDetachedAnswers() {
    const legacyKeys = new Set([...listLegacyKeysAtLocation(), getLegacyKey(this.#data.runId)]);
    if (this.#read().hasLegacyAnswers) legacyKeys.delete(getLegacyKey(this.#data.runId));
    const edits = [...legacyKeys].flatMap((key) => readStoredValue(key) ?? []);
    for (const key of listStoredKeys().filter((other) => other.startsWith(LOG_KEY_PREFIX) && other !== this.#key)) {
      const [runId, pathname] = JSON.parse(key.slice(LOG_KEY_PREFIX.length));
      if (runId !== this.#data.runId && pathname !== location.pathname) continue;
      const { entries, downloadedId } = readStoredValue(key);
      const minTime = pathname === location.pathname ? 0 : getEntryTime(downloadedId);
      const openEntries = entries.filter(({ id }) => !this.#importedIds.has(id) && getEntryTime(id) > minTime);
      edits.push(...openEntries.flatMap((entry) => entry.edits));
    }
    const { editor } = this.replay();
    return [...collectAnswers(edits)].filter(
      ([path, name]) => name !== null && this.#indexByPath.has(path) && editor.getAnswer(path) === null,
    );
  }

  /** An entry from an earlier report does not replace an answer that the run has received since. */
  #dropSupersededEdits(entry, editor) {
    if (entry.revision === this.#data.snapshot.revision) return entry;
    const previousAnswers = collectAnswers(entry.inverse);
    const isCurrent = (path) => [null, previousAnswers.get(path)].includes(editor.getAnswer(path));
    const keptPaths = new Set(
      [...previousAnswers.keys()].filter((path) => this.#indexByPath.has(path) && isCurrent(path)),
    );
    const filterPaths = (edits) =>
      edits
        .map((edit) => (edit.paths ? { ...edit, paths: edit.paths.filter((path) => keptPaths.has(path)) } : edit))
        .filter((edit) => !edit.paths || edit.paths.length);
    const edits = filterPaths(entry.edits).filter(
      (edit) => edit.paths || editor.snapshot.classNames.includes(edit.old_name),
    );
    return { ...entry, edits, inverse: filterPaths(entry.inverse) };
  }

  /** Runs once. The old keys stay as they are. */
  #migrateLegacyAnswers() {
    const key = getLegacyKey(this.#data.runId);
    if (this.#read().hasLegacyAnswers || !listLegacyKeysAtLocation().includes(key)) return;
    const { editor } = this.replay();
    const answers = new Map();
    for (const { paths, name, over } of readStoredValue(key) ?? []) {
      for (const [position, path] of paths.entries()) {
        const current = answers.get(path) ?? editor.getAnswer(path);
        // `over` holds the answers that the edit replaced. Any other answer is newer than the edit.
        if (this.#indexByPath.has(path) && (current === null || current === over[position])) answers.set(path, name);
      }
    }
    const newAnswers = [...answers].filter(([path, name]) => editor.getAnswer(path) !== name);
    if (newAnswers.length) {
      const inverse = groupIntoEdits(newAnswers.map(([path]) => [path, editor.getAnswer(path)]));
      this.#appendEntry({ edits: groupIntoEdits(newAnswers), inverse });
    }
    this.#write({ ...this.#read(), hasLegacyAnswers: true });
  }

  #appendEntry(fields) {
    const log = this.#read();
    const time = Math.max(Date.now(), getEntryTime(log.entries.at(-1)?.id) + 1);
    const [random] = crypto.getRandomValues(new Uint32Array(1));
    const id = `e${time}-${random.toString(16).padStart(8, "0")}`;
    this.#write({ ...log, entries: [...log.entries, { id, revision: this.#data.snapshot.revision, ...fields }] });
  }

  /** @returns {StoredLog} Read on every use, because another tab may have written. */
  #read() {
    const log = this.#unstoredLog ?? readStoredValue(this.#key);
    if (!log || !this.#data.snapshot.editable) return { entries: [] };
    return { ...log, entries: log.entries.filter(({ id }) => !this.#importedIds.has(id)) };
  }

  #write(log) {
    try {
      localStorage.setItem(this.#key, JSON.stringify(log));
      this.#unstoredLog = undefined;
    } catch {
      this.#unstoredLog = log;
    }
  }
}
