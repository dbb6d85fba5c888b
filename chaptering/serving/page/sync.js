// Keeps a job's chapters in step with the service: it saves local edits and merges remote changes.

import { buildJobUrl, isActive, requestJson, sleep } from "./api.js";
import { isSameList, rebaseVersions } from "./merge.js";

const IDLE_POLL_SECONDS = 2;
const ACTIVE_POLL_SECONDS = 0.5;
const TIMEOUT_SECONDS = 20;
const STORAGE_PREFIX = "chaptering.unsaved.v1.";

/** Fires `change` for any change of state, and `remote` when another client has changed the chapters. */
export class SyncedChapters extends EventTarget {
  error = null; // Why the last synchronization failed.
  conflicts = []; // Pairs of versions. Nothing is saved until `resolveConflicts` is called.
  isEditing = false; // Remote changes wait while a field or a drag is uncommitted.
  #base; // The saved chapters that `#unsavedVersions` derive from.
  #unsavedVersions = []; // One list per edit, so that each becomes a revision.
  #storageKey;
  #lastOperation = Promise.resolve();

  constructor(job) {
    super();
    this.job = job;
    this.#base = job.result.chapters;
    this.#storageKey = `${STORAGE_PREFIX}${job.id}.${Math.random()}`;
    this.#recoverUnsavedVersions();
  }

  get chapters() {
    return this.#unsavedVersions.at(-1) ?? this.#base;
  }

  get hasUnsavedChanges() {
    return this.#unsavedVersions.length > 0;
  }

  commit(chapters) {
    this.isEditing = false;
    if (!isSameList(chapters, this.chapters)) this.#unsavedVersions.push(chapters);
    this.#publish();
    if (this.hasUnsavedChanges) this.#synchronizeQuietly();
  }

  discardLastEdit() {
    this.#unsavedVersions.pop();
    this.#publish();
  }

  resolveConflicts(prefersLocal) {
    this.#rebase(prefersLocal);
    this.#publish();
    this.#synchronizeQuietly();
  }

  /** Resolves once the service and this page have the same chapters, and otherwise rejects. */
  synchronize() {
    return this.#enqueue(() => this.#exchange().then(() => this.#requireSaved()));
  }

  /** Saves, then posts `body` to the job's `route` on condition that the chapters on screen are current. */
  post(route, body = undefined) {
    return this.#enqueue(async () => {
      if (this.hasUnsavedChanges) await this.#exchange();
      this.#requireSaved();
      try {
        this.#receive(await this.#request(route, "POST", body && { ...body, revision: this.job.revision }));
      } catch (error) {
        this.#synchronizeQuietly();
        throw error;
      }
    });
  }

  /** Polls, because an event stream per tab would exhaust the browser's six connections to a host. */
  async follow() {
    document.addEventListener("visibilitychange", () => this.#synchronizeQuietly());
    while (this.error?.status !== 404) {
      await this.#synchronizeQuietly();
      await sleep(isActive(this.job) ? ACTIVE_POLL_SECONDS : IDLE_POLL_SECONDS);
    }
  }

  #request(route, method, body) {
    return requestJson(buildJobUrl(this.job.id, route), method, body, { timeoutSeconds: TIMEOUT_SECONDS });
  }

  #requireSaved() {
    if (this.hasUnsavedChanges) throw new Error("Your last edits are not saved yet. Try again when they are.");
  }

  /** Runs operations one at a time, so that responses arrive in order. */
  #enqueue(operation) {
    const result = this.#lastOperation.then(operation);
    this.#lastOperation = result.catch(() => {});
    return result;
  }

  #synchronizeQuietly() {
    return this.#enqueue(() => this.#exchange()).catch(() => {}); // `error` holds the failure.
  }

  async #exchange() {
    try {
      do {
        if (await this.#saveNextVersion()) continue;
        const [job, { chapters_revision: knownRevision }] = [await this.#request(), this.job];
        if (this.isEditing && job.chapters_revision !== knownRevision) break;
        const isRemoteChange = job.chapters_revision !== knownRevision && !isActive(this.job);
        this.#receive(job);
        if (isRemoteChange && !this.conflicts.length) this.dispatchEvent(new Event("remote"));
      } while (this.#canSave);
      if (this.error) this.#publish(null);
    } catch (error) {
      this.#publish(error);
      throw error;
    }
  }

  get #canSave() {
    return this.hasUnsavedChanges && !this.conflicts.length && this.job.can_edit;
  }

  /** Resolves to whether a version was saved. */
  async #saveNextVersion() {
    if (!this.#canSave) return false;
    const [version] = this.#unsavedVersions;
    const chapters = version.map(({ start, title, summary, url, image }) => ({ start, title, summary, url, image }));
    try {
      this.job = await this.#request("chapters", "PUT", { chapters, revision: this.job.revision });
    } catch (error) {
      if (error.status === 409) return false;
      throw error;
    }
    this.#base = this.job.result.chapters;
    this.#unsavedVersions = this.#unsavedVersions.filter((other) => other !== version);
    this.#publish(null);
    return true;
  }

  #receive(job) {
    if (job.revision === this.job.revision) return;
    const hasNewChapters = job.chapters_revision !== this.job.chapters_revision;
    this.job = job;
    if (hasNewChapters) this.#rebaseUnlessConflicting();
    this.#publish(null);
  }

  #rebaseUnlessConflicting() {
    this.conflicts = rebaseVersions(this.#base, this.#unsavedVersions, this.job.result.chapters, false).conflicts;
    if (!this.conflicts.length) this.#rebase(true);
  }

  #rebase(prefersLocal) {
    const remote = this.job.result.chapters;
    this.#unsavedVersions = rebaseVersions(this.#base, this.#unsavedVersions, remote, prefersLocal).versions;
    [this.#base, this.conflicts] = [remote, []];
  }

  /** Adopts the edits that a reloaded or closed tab could not save. Each tab has a key, so none overwrites another's. */
  #recoverUnsavedVersions() {
    const key = Object.keys(localStorage).find((name) => name.startsWith(STORAGE_PREFIX + this.job.id));
    if (!key) return;
    [this.#base, ...this.#unsavedVersions] = JSON.parse(localStorage.getItem(key));
    localStorage.removeItem(key);
    this.#rebaseUnlessConflicting();
    this.#publish();
  }

  #publish(error = this.error) {
    this.error = error;
    try {
      if (!this.hasUnsavedChanges) localStorage.removeItem(this.#storageKey);
      else localStorage.setItem(this.#storageKey, JSON.stringify([this.#base, ...new Set([this.#unsavedVersions[0], this.chapters])]));
    } catch {} // The storage is full. The page still warns before it is closed.
    this.dispatchEvent(new Event("change"));
  }
}
