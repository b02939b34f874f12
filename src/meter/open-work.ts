/** Counts work in progress, so that somebody can wait for the end of it. */
export class OpenWork {
  readonly #parent: OpenWork | null;
  #count = 0;
  #waiting: (() => void)[] = [];

  constructor(parent: OpenWork | null) {
    this.#parent = parent;
  }

  enter(): void {
    this.#count++;
    this.#parent?.enter();
  }

  leave(): void {
    if (--this.#count === 0 && this.#waiting.length > 0)
      for (const resolve of this.#waiting.splice(0)) resolve();
    this.#parent?.leave();
  }

  async idle(): Promise<void> {
    if (this.#count > 0) await new Promise<void>((resolve) => this.#waiting.push(resolve));
  }
}

const GRACE_MS = 5_000;

/** After a failure, delivery must not keep the original error from its caller for long. */
export async function withinGrace(work: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  await Promise.race([work, new Promise((resolve) => (timer = setTimeout(resolve, GRACE_MS)))]);
  clearTimeout(timer);
}
