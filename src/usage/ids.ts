let processPart = "";
let lastTime = 0;
let head = "";
let counter = 0;

/** Unique across machines, and ordered by time so that an index only grows at its end. */
export function newId(prefix: string): string {
  const time = Date.now();
  if (time !== lastTime || head === "") {
    // Made on first use: some hosts forbid random numbers while a module loads.
    processPart ||= Buffer.from(crypto.getRandomValues(new Uint8Array(8))).toString("hex");
    head = time.toString(36) + processPart;
    lastTime = time;
  }
  return `${prefix}_${head}${(counter++).toString(36).padStart(4, "0")}`;
}
