import { createHash, randomUUID } from "node:crypto";
import { appendFileSync, closeSync, createReadStream, openSync, unlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isObject } from "../usage/arguments.ts";
import { Money } from "../usage/money.ts";
import { jsonValues } from "./json-values.ts";
import type { Sighting } from "./stored-response.ts";

const MAX_UNWRITTEN_LENGTH = 65_536;

function inKeyOrder(_name: string, value: unknown): unknown {
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/**
 * The responses of one file that have no id. Each is known by the file's content and its place in it, so it
 * waits on disk, without its own content, until the file has ended: a pipe cannot be read twice.
 */
export class UnnamedResponses {
  /** Of the values and not the bytes, so that a copy saved in another way is the same file. */
  readonly #content = createHash("sha256");
  #unwritten = "";
  #descriptor: number | undefined;

  /** The id of a response that has one stands for its content. */
  pass(responseId: string): void {
    this.#content.update(`${responseId}\n`);
  }

  keep(entry: unknown, sighting: Sighting): void {
    this.#content.update(JSON.stringify(entry, inKeyOrder));
    this.#unwritten += `${JSON.stringify(sighting)}\n`;
    if (this.#unwritten.length > MAX_UNWRITTEN_LENGTH) this.#write();
  }

  #write(): number {
    if (this.#descriptor === undefined) {
      const path = join(tmpdir(), `runmeter-${randomUUID()}`);
      this.#descriptor = openSync(path, "wx+", 0o600);
      // It then goes with the process, however that ends.
      unlinkSync(path);
    }
    appendFileSync(this.#descriptor, this.#unwritten);
    this.#unwritten = "";
    return this.#descriptor;
  }

  async *withRecordIds(): AsyncGenerator<readonly [recordId: string, sighting: Sighting]> {
    if (this.#descriptor === undefined && this.#unwritten === "") return;
    const file = this.#content.digest("hex").slice(0, 32);
    const bytes = createReadStream("", { fd: this.#write(), start: 0 });
    this.#descriptor = undefined;
    let place = 0;
    for await (const lines of jsonValues(bytes)) {
      for (const line of lines) {
        const sighting = (line as { value: Sighting }).value;
        const { observation } = sighting;
        observation.providerCost &&= Money.from(observation.providerCost);
        yield [`rec_file${file}${(place++).toString(36).padStart(7, "0")}`, sighting];
      }
    }
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
  }
}
