import type { Observation, StreamTap } from "../contract.ts";
import { type Json, objectOf } from "../json.ts";
import { ByteQueue } from "./byte-queue.ts";
import type { Framing } from "./framing.ts";

/**
 * What becomes of an event. Without a verdict it follows the one before it.
 * - `last`: it may be the last that matters, so it is kept back with what follows.
 * - `more`: the answer goes on after all, and what was kept back is released.
 * - `terminal`: nothing that matters can follow.
 * - `drop`: the caller did not ask for it.
 */
export type Verdict = "last" | "more" | "terminal" | "drop" | undefined;

/** How to read one stream of an API. */
export interface StreamRules {
  /**
   * A global pattern. Only events that it matches are parsed; a false match costs nothing but time.
   * V8 skips through text several times as fast for short words of uncommon letters.
   */
  readonly markers: RegExp;
  /** Marks a running total: of the events in a chunk that have it, only the last is parsed. */
  readonly runningTotal?: string;
  read(event: Json): Verdict;
  /** For the `[DONE]` that some streams end with. */
  done?(): Verdict;
  /** At the end of a body that had no terminal event: whether the answer was whole without one. */
  whole?(): boolean;
}

/** Above the largest images that arrive as one event. A longer one passes unread. */
const MAX_EVENT_BYTES = 64 * 1024 * 1024;
/** Events are parsed until one names the model, but a host may never do so. */
const MAX_OPENING_EVENTS = 8;
const LF = 10;
const CR = 13;

/** Searches a stream's bytes for the few events that matter, and passes the rest on unparsed. */
export class EventTap implements StreamTap {
  readonly observation: Observation;
  finished = false;
  terminated = false;
  readonly #framing: Framing;
  readonly #rules: StreamRules;
  readonly #incomplete = new ByteQueue();
  readonly #kept = new ByteQueue();
  #ready: Uint8Array[] = [];
  #keeping = false;
  #oversized = false;
  #droppedUpToCr = false;
  #ended = false;
  #openingEvents = 0;

  constructor(framing: Framing, rules: StreamRules, observation: Observation) {
    this.#framing = framing;
    this.#rules = rules;
    this.observation = observation;
  }

  push(chunk: Uint8Array): Uint8Array | null {
    if (this.#ended) return chunk;
    if (this.finished) this.#forward(chunk);
    else if (chunk.length > 0) this.#divide(Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length));
    if (this.#kept.length > MAX_EVENT_BYTES) this.#release();
    return this.#takeReady();
  }

  end(): Uint8Array | null {
    if (this.#ended) return null;
    this.#ended = true;
    const rest = this.#incomplete.take();
    // Some hosts leave out the blank line after their last event.
    if (rest.length > 0 && (this.finished || this.#judge(rest) !== "drop")) this.#forward(rest);
    this.terminated = this.finished || (this.#rules.whole?.() ?? false);
    this.#release();
    return this.#takeReady();
  }

  #divide(chunk: Buffer): void {
    const text = chunk.toString("latin1");
    const ends = this.#framing.ends(text);
    let start = 0;
    if (ends.length > 0 && (this.#incomplete.length > 0 || this.#oversized)) {
      start = ends.shift()!;
      this.#addIncomplete(chunk.subarray(0, start));
      this.#oversized = false;
      const event = this.#incomplete.take();
      this.#scan(event, event.toString("latin1"), 0, [event.length]);
    }
    if (ends.length > 0) this.#scan(chunk, text, start, ends);
    const end = ends.at(-1) ?? start;
    if (end === chunk.length) return;
    if (this.finished) this.#forward(chunk.subarray(end));
    else this.#addIncomplete(chunk.subarray(end));
  }

  #addIncomplete(bytes: Buffer): void {
    if (this.#oversized) return this.#forward(bytes);
    this.#incomplete.add(bytes);
    this.#oversized = this.#incomplete.length > MAX_EVENT_BYTES;
    if (this.#oversized) this.#forward(this.#incomplete.take());
  }

  /** Goes through the whole events that lie between `from` and each of `ends`. */
  #scan(bytes: Buffer, text: string, from: number, ends: readonly number[]): void {
    const { markers, runningTotal } = this.#rules;
    const limit = ends.at(-1)!;
    const total = runningTotal === undefined ? -1 : text.lastIndexOf(runningTotal, limit - 1);
    let sent = this.#droppedUpToCr && bytes[from] === LF ? from + 1 : from;
    this.#droppedUpToCr = false;
    let start = from;
    let marker = -1;
    for (const end of ends) {
      if (this.finished) break;
      if (marker <= start) marker = nextMatch(markers, text, start);
      if (marker <= end || (total >= start && total < end) || this.#keeping || this.#isOpening()) {
        // Sent first, since the verdict can change whether bytes are kept back.
        if (start > sent) this.#forward(bytes.subarray(sent, start));
        const dropped = this.#judge(bytes.subarray(start, end)) === "drop";
        sent = dropped ? end : Math.max(sent, start);
        this.#droppedUpToCr = dropped && end === limit && bytes[end - 1] === CR;
      }
      start = end;
    }
    if (limit > sent) this.#forward(limit - sent === bytes.length ? bytes : bytes.subarray(sent, limit));
  }

  #isOpening(): boolean {
    return this.#openingEvents < MAX_OPENING_EVENTS && this.observation.model === null;
  }

  #judge(event: Buffer): Verdict {
    const payload = this.#framing.payload(event);
    if (!payload) return undefined;
    this.#openingEvents++;
    const verdict = payload === "[DONE]" ? this.#rules.done?.() : this.#rules.read(objectOf(payload));
    if (verdict === "last" || verdict === "more") this.#release();
    if (verdict === "last" || verdict === "terminal") this.#keeping = true;
    if (verdict === "terminal") this.finished = true;
    return verdict;
  }

  #forward(bytes: Uint8Array): void {
    if (this.#keeping) this.#kept.add(bytes);
    else this.#ready.push(bytes);
  }

  #release(): void {
    this.#keeping = false;
    if (this.#kept.length > 0) this.#ready.push(this.#kept.take());
  }

  #takeReady(): Uint8Array | null {
    const ready = this.#ready;
    if (ready.length === 0) return null;
    this.#ready = [];
    return joined(ready);
  }
}

/** Where the first match after `from` ends. */
function nextMatch(pattern: RegExp, text: string, from: number): number {
  pattern.lastIndex = from;
  return pattern.test(text) ? pattern.lastIndex : Infinity;
}

/** Neighbours in one chunk are joined without a copy. */
function joined(parts: readonly Uint8Array[]): Uint8Array {
  const { buffer, byteOffset } = parts[0]!;
  let length = 0;
  let adjacent = true;
  for (const part of parts) {
    adjacent &&= part.buffer === buffer && part.byteOffset === byteOffset + length;
    length += part.length;
  }
  if (adjacent) return new Uint8Array(buffer, byteOffset, length);
  const copy = new Uint8Array(length);
  let offset = 0;
  for (const part of parts) {
    copy.set(part, offset);
    offset += part.length;
  }
  return copy;
}
