import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

export const CLI = fileURLToPath(new URL("../../dist/cli.js", import.meta.url));

const TELL_PEAK = `import { writeSync } from "node:fs"; process.on("exit", () => writeSync(3, String(process.resourceUsage().maxRSS)));`;

/** Runs Node with `args`, and gives its time and its most resident memory. */
export function timeProcess(...args) {
  const started = performance.now();
  const { status, stderr, output } = spawnSync(
    process.execPath,
    ["--import", `data:text/javascript,${TELL_PEAK}`, ...args],
    {
      stdio: ["ignore", "ignore", "pipe", "pipe"],
    },
  );
  if (status !== 0) throw new Error(String(stderr));
  return { ms: performance.now() - started, peakMb: Math.round((Number(output[3]) * 1024) / 1e6) };
}
