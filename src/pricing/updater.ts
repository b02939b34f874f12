import { subscribe, unsubscribe } from "node:diagnostics_channel";
import type { TLSSocket } from "node:tls";
import { checkOptionNames, invalidArgument } from "../usage/arguments.ts";
import { messageOf, RunmeterError } from "../usage/errors.ts";
import { adoptCatalog, currentCatalog } from "./catalogs.ts";
import { readDownload } from "./download.ts";
import { digest } from "./revision.ts";

export interface UpdateOptions {
  /** A file in version 2 of the format of genai-prices. By default, that project's own. */
  readonly url?: string | URL;
  /** By default, an hour. */
  readonly intervalMs?: number;
  /** How long one download may take. By default, 10 seconds. */
  readonly timeoutMs?: number;
  /** Hears of each failed download, and of entries that were skipped. By default, `process.emitWarning`. */
  readonly onError?: (error: RunmeterError) => void;
}

export interface PriceUpdater extends Disposable {
  /** Waits for the first download, and tells whether it was adopted. It never rejects. */
  wait(): Promise<boolean>;
  /** Downloaded prices stay. The downloads end when every start has been stopped. */
  stop(): void;
}

const DEFAULT_URL =
  "https://raw.githubusercontent.com/pydantic/genai-prices/main/prices/new_data/v2/data.json";
const MAX_MEGABYTES = 16;
const MAX_TIMER_MS = 2 ** 31 - 1;

type Subscriber = Required<Omit<UpdateOptions, "url">>;

function warn(error: RunmeterError): void {
  process.emitWarning(error.message, { type: "PriceUpdateWarning", code: error.code });
}

const REQUEST_SENT = "undici:client:sendHeaders";

/** `fetch`, on a socket that does not keep the process alive. Node shows the socket only on this channel. */
async function fetchInBackground(url: string, signal: AbortSignal): Promise<Response> {
  const release = (message: unknown) => {
    const { request, socket } = message as { request: { origin: string; path: string }; socket: TLSSocket };
    // An HTTP/2 socket may carry the host's own requests too.
    if (request.origin + request.path === url && socket.alpnProtocol !== "h2") socket.unref();
  };
  subscribe(REQUEST_SENT, release);
  try {
    return await fetch(url, { signal });
  } finally {
    unsubscribe(REQUEST_SENT, release);
  }
}

async function fetchText(url: string, signal: AbortSignal): Promise<string> {
  const response = await fetchInBackground(url, signal);
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    size += chunk.length;
    if (size > MAX_MEGABYTES * 2 ** 20) throw new Error(`it is larger than ${MAX_MEGABYTES} MB`);
    chunks.push(chunk);
  }
  return new TextDecoder().decode(Buffer.concat(chunks));
}

/** The one series of downloads that all starts share. */
class Feed {
  readonly url: string;
  readonly #first: Promise<boolean>;
  readonly #subscribers = new Set<Subscriber>();
  #download: AbortController | undefined;
  #timer: NodeJS.Timeout | undefined;
  #adoptedDigest = "";

  constructor(url: string, subscriber: Subscriber) {
    this.url = url;
    this.#subscribers.add(subscriber);
    this.#first = this.#update();
  }

  get isRunning(): boolean {
    return this.#subscribers.size > 0;
  }

  /** The download does not keep the process alive, but waiting for it must. */
  wait(): Promise<boolean> {
    const alive = setInterval(() => {}, MAX_TIMER_MS);
    return this.#first.finally(() => clearInterval(alive));
  }

  join(subscriber: Subscriber): void {
    const sooner = subscriber.intervalMs < this.#shortest("intervalMs");
    this.#subscribers.add(subscriber);
    if (sooner && this.#download === undefined) this.#schedule();
  }

  leave(subscriber: Subscriber): void {
    this.#subscribers.delete(subscriber);
    if (this.isRunning) return;
    clearTimeout(this.#timer);
    this.#download?.abort();
  }

  #shortest(setting: "intervalMs" | "timeoutMs"): number {
    return Math.min(...Array.from(this.#subscribers, (subscriber) => subscriber[setting]));
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => void this.#update(), this.#shortest("intervalMs")).unref();
  }

  async #update(): Promise<boolean> {
    const download = (this.#download = new AbortController());
    const timeoutMs = this.#shortest("timeoutMs");
    const deadline = setTimeout(
      () => download.abort(new Error(`it took over ${timeoutMs} ms`)),
      timeoutMs,
    ).unref();
    try {
      return await this.#adopt(await fetchText(this.url, download.signal));
    } catch (error) {
      const reason = messageOf(error instanceof Error ? (error.cause ?? error) : error);
      this.#report(`The price download failed, so the last good prices stay in use: ${reason}`, error);
      return false;
    } finally {
      clearTimeout(deadline);
      // Frees the connection of a reply that was not read to its end.
      download.abort();
      this.#download = undefined;
      if (this.isRunning) this.#schedule();
    }
  }

  async #adopt(text: string): Promise<boolean> {
    const textDigest = digest(text);
    if (textDigest === this.#adoptedDigest) return true;
    const { catalog, skipped } = await readDownload(JSON.parse(text), currentCatalog());
    if (!this.isRunning) return false;
    adoptCatalog(catalog);
    this.#adoptedDigest = textDigest;
    if (skipped.length > 0) {
      const examples = skipped.slice(0, 3).join("; ");
      this.#report(
        `${skipped.length} of the downloaded entries could not be read, and keep their prices: ${examples}`,
      );
    }
    return true;
  }

  #report(message: string, cause?: unknown): void {
    const error = new RunmeterError("price_update_failed", message, { cause });
    for (const onError of new Set(Array.from(this.#subscribers, (subscriber) => subscriber.onError))) {
      // A handler that throws or rejects must not end the updates.
      void (async () => onError(error))().catch(() => warn(error));
    }
  }
}

let feed: Feed | undefined;

function checkDelay(value: number, field: string): number {
  if (Number.isInteger(value) && value > 0 && value <= MAX_TIMER_MS) return value;
  throw invalidArgument(field, `a whole number of milliseconds from 1 to ${MAX_TIMER_MS}`, value);
}

function checkUrl(url: string | URL): string {
  const parsed = URL.parse(String(url));
  if (parsed && /^https?:$/.test(parsed.protocol) && !parsed.username && !parsed.password) return parsed.href;
  throw new RunmeterError(
    "invalid_argument",
    "url must be an http or https URL, without a user name or password",
  );
}

/** Downloads prices now and then at each interval. Until one succeeds, the bundled prices serve. */
export function updateInBackground(options: UpdateOptions = {}): PriceUpdater {
  checkOptionNames(options, ["url", "intervalMs", "timeoutMs", "onError"], "updateInBackground's argument");
  const { intervalMs = 3_600_000, timeoutMs = 10_000, onError = warn }: UpdateOptions = options;
  if (typeof onError !== "function") throw invalidArgument("onError", "a function", onError);
  const subscriber = {
    intervalMs: checkDelay(intervalMs, "intervalMs"),
    timeoutMs: checkDelay(timeoutMs, "timeoutMs"),
    onError,
  };
  const url = options.url === undefined ? undefined : checkUrl(options.url);
  if (!feed?.isRunning) feed = new Feed(url ?? DEFAULT_URL, subscriber);
  else if (url === undefined || url === feed.url) feed.join(subscriber);
  else
    throw new RunmeterError(
      "invalid_argument",
      "Prices are being updated from another url: stop that updater first",
    );
  const joined = feed;
  const stop = () => joined.leave(subscriber);
  return { wait: () => joined.wait(), stop, [Symbol.dispose]: stop };
}
