import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { build as buildWebApp } from "vite";

const { dependencies, peerDependencies } = JSON.parse(readFileSync("package.json", "utf8")) as Record<
  string,
  object
>;

rmSync("dist", { recursive: true, force: true });

// Node loads a few chunks several times faster than a hundred modules. Splitting keeps one copy of each class.
const { metafile } = await build({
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
  metafile: true,
  splitting: true,
  format: "esm",
  platform: "node",
  mainFields: ["module", "main"],
  target: "node20.19",
  external: Object.keys({ ...dependencies, ...peerDependencies }),
});

const bundled = new Set(Object.keys(metafile.inputs).flatMap((path) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
const notices = [...bundled].sort().map((folder) => {
  const licence = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  return `## ${folder.split("node_modules/").at(-1)}\n\n${readFileSync(`${folder}/${licence}`, "utf8")}`;
});
writeFileSync("dist/licenses.md", ["# Libraries bundled in these files\n", ...notices].join("\n"));

execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "--emitDeclarationOnly"], {
  stdio: "inherit",
});

await buildWebApp({ root: "src/console/web", logLevel: "warn" });
