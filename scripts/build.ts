import { execFileSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { build } from "esbuild";
import { build as buildWebApp } from "vite";

const { dependencies, peerDependencies } = JSON.parse(readFileSync("package.json", "utf8")) as Record<
  string,
  object
>;

rmSync("dist", { recursive: true, force: true });

// Node loads a few chunks several times faster than a hundred modules. Splitting keeps one copy of each class.
await build({
  entryPoints: {
    index: "src/index.ts",
    pricing: "src/pricing/index.ts",
    ledger: "src/ledger/index.ts",
    ai: "src/ai/index.ts",
    cli: "src/cli/main.ts",
  },
  outdir: "dist",
  chunkNames: "chunks/[hash]",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  mainFields: ["module", "main"],
  target: "node20.19",
  external: Object.keys({ ...dependencies, ...peerDependencies }),
});

execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "--emitDeclarationOnly"], {
  stdio: "inherit",
});

await buildWebApp({ root: "src/console/web", logLevel: "warn" });
