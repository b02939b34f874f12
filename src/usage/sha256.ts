import type { Hash } from "node:crypto";

/** Importing `node:crypto` takes several milliseconds, which most programs need never spend. */
export function sha256(): Hash {
  return process.getBuiltinModule("node:crypto").createHash("sha256");
}
