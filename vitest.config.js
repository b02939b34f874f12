import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (path) => fileURLToPath(new URL(`src/${path}`, import.meta.url));

export default defineConfig({
  resolve: {
    alias: [
      { find: /^runmeter$/, replacement: source("index.ts") },
      { find: /^runmeter\/(\w+)$/, replacement: source("$1/index.ts") },
    ],
  },
  test: {
    include: ["test/**/*.test.js"],
    globalSetup: "test/support/postgres-setup.js",
    testTimeout: 30_000,
    hookTimeout: 60_000,
  },
});
