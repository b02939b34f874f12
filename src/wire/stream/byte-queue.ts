const EMPTY: Buffer = Buffer.alloc(0);

/** Gathers bytes in one buffer that doubles, so that tiny chunks cost no more than large ones. */
export class ByteQueue {
  #buffer = EMPTY;
  length = 0;

  add(bytes: Uint8Array): void {
    const length = this.length + bytes.length;
    if (length > this.#buffer.length) {
      // Not from the shared pool, since these bytes reach the caller.
      const grown = Buffer.alloc(Math.max(length, this.length * 2));
      this.#buffer.copy(grown, 0, 0, this.length);
      this.#buffer = grown;
    }
    this.#buffer.set(bytes, this.length);
    this.length = length;
  }

  take(): Buffer {
    if (this.length === 0) return EMPTY;
    const bytes = this.#buffer.subarray(0, this.length);
    this.#buffer = EMPTY;
    this.length = 0;
    return bytes;
  }
}
