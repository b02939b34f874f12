/** A call's place in the line. Earlier tickets go first. */
export class Waiter {
  static #issued = 0;
  readonly ticket = Waiter.#issued++;
  queue: Queue | null = null;
  joinedAt = 0;
  /** Set when it is called forward, so that a call between its attempt and its sleep is not lost. */
  called = false;
  wake: (() => void) | null = null;
}

interface Queue {
  readonly key: string;
  readonly waiters: Waiter[];
  progressAt: number;
  /** The cap's figures at the last attempt. A change is progress, even if another process made it. */
  figures: string;
}

// Other processes cannot call a waiter forward, so the first in a shared budget's line looks again.
const POLL_MS = { least: 10, most: 200 };

/** The calls that wait for other calls' holds, in order, in one queue for each cap. */
export class WaitingLine {
  readonly #queues = new Map<string, Queue>();
  readonly #patienceMs: number;

  constructor(patienceMs: number) {
    this.#patienceMs = patienceMs;
  }

  hasEarlier(key: string, waiter: Waiter): boolean {
    const first = this.#queues.get(key)?.waiters[0];
    return first !== undefined && first.ticket < waiter.ticket;
  }

  join(waiter: Waiter, key: string, figures: string): void {
    const now = performance.now();
    if (waiter.queue?.key !== key) {
      this.leave(waiter, false);
      const queue = this.#queues.get(key) ?? { key, waiters: [], progressAt: now, figures };
      this.#queues.set(key, queue);
      queue.waiters.splice(
        queue.waiters.findLastIndex(({ ticket }) => ticket < waiter.ticket) + 1,
        0,
        waiter,
      );
      waiter.queue = queue;
      waiter.joinedAt = now;
    }
    const queue = waiter.queue!;
    if (queue.figures !== figures) Object.assign(queue, { figures, progressAt: now });
    waiter.called = false;
  }

  leave(waiter: Waiter, admitted: boolean): void {
    const { queue } = waiter;
    if (queue === null) return;
    waiter.queue = null;
    const place = queue.waiters.indexOf(waiter);
    queue.waiters.splice(place, 1);
    if (admitted) queue.progressAt = performance.now();
    if (queue.waiters.length === 0) this.#queues.delete(queue.key);
    else if (place === 0) callFirst(queue);
  }

  /** A hold on this cap has ended. */
  advance(key: string): void {
    const queue = this.#queues.get(key);
    if (queue === undefined) return;
    queue.progressAt = performance.now();
    callFirst(queue);
  }

  /** Resolves true when it is time for another attempt or `signal` aborts, and false when patience is spent. */
  async sleep(waiter: Waiter, polls: boolean, signal: AbortSignal | undefined): Promise<boolean> {
    while (!waiter.called && !signal?.aborted) {
      const queue = waiter.queue!;
      const stalledMs = performance.now() - Math.max(waiter.joinedAt, queue.progressAt);
      if (stalledMs >= this.#patienceMs) return false;
      const looksAgain = polls && queue.waiters[0] === waiter;
      const pollMs = looksAgain ? Math.min(POLL_MS.most, POLL_MS.least + stalledMs / 4) : 60_000;
      await new Promise<void>((resolve) => {
        const wake = () => {
          clearTimeout(timer);
          signal?.removeEventListener("abort", wake);
          resolve();
        };
        const timer = setTimeout(wake, Math.min(pollMs, this.#patienceMs - stalledMs));
        signal?.addEventListener("abort", wake);
        waiter.wake = wake;
      });
      if (looksAgain) break;
    }
    return true;
  }
}

function callFirst(queue: Queue): void {
  const first = queue.waiters[0]!;
  first.called = true;
  first.wake?.();
}
