let processPart = "";
let counter = 0;

/** Unique across machines, and ordered by time so that an index only grows at its end. */
export function newId(prefix: string): string {
  // Made on first use: some hosts forbid random numbers while a module loads.
  processPart ||= Buffer.from(crypto.getRandomValues(new Uint8Array(8))).toString("hex");
  return `${prefix}_${Date.now().toString(36)}${processPart}${(counter++).toString(36).padStart(4, "0")}`;
}
