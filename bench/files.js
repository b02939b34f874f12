import { createHash } from "node:crypto";
import { appendFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { answerTo } from "../test/support/answers.js";
import { CLI, timeProcess } from "./support/cli.js";
import { CHAT } from "./support/instant.js";
import { eachDatabase } from "./support/ledgers.js";
import { report, sideBySide } from "./support/measure.js";

const folder = mkdtempSync(join(tmpdir(), "runmeter-bench-"));

function responsesFile(lines) {
  const path = join(folder, `${lines}.jsonl`);
  const line = (n) => {
    // Providers' ids come in no order.
    const id = `chatcmpl-${createHash("md5").update(`${n}`).digest("hex")}`;
    const reply = { id, input: 100 + (n % 5000), output: n % 700, cached: n % 64, text: "word ".repeat(40) };
    const { body } = answerTo(CHAT, { model: ["gpt-4o", "gpt-5-mini", "gpt-5"][n % 3] }, reply);
    return `${JSON.stringify({ ...body, created: 1_793_500_000 + n * 2 })}\n`;
  };
  for (let n = 0; n < lines; n += 10_000)
    appendFileSync(path, Array.from({ length: 10_000 }, (_, k) => line(n + k)).join(""));
  return { path, lines };
}

const files = [responsesFile(1_000_000), responsesFile(100_000)];
await eachDatabase(async ({ name, create }) => {
  const ledgers = [await create(), await create()];
  const commands = {
    import: ({ path }) => ["import", path, "--tag", "tenant=acme"],
    export: () => ["export", "--format", "csv"],
  };
  for (const [command, argumentsFor] of Object.entries(commands)) {
    const [large, small] = files.map((file, index) => {
      const { ms, peakMb } = timeProcess(CLI, ...argumentsFor(file), "--ledger", ledgers[index]);
      return { perLine: ms / file.lines, peakMb };
    });
    const times = { ours: large.perLine, beside: small.perLine, ratio: large.perLine / small.perLine };
    report(`\`${command}\`, a line of a million, ${name}; ${large.peakMb} MB at most`, "of 100,000", times, {
      atMost: 1.25,
    });
  }
});
rmSync(folder, { recursive: true });

const start = await sideBySide(
  () => timeProcess(CLI, "price", "gpt-4o", "--input", "100", "--output", "50").ms,
  () => timeProcess("-e", "").ms,
);
report("`runmeter price`, start to end", "an empty Node program", start);
