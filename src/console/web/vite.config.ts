import { defineConfig } from "vite";

export default defineConfig({
  build: {
    outDir: "../../../dist/console",
    emptyOutDir: true,
    // The content security policy allows no data: URL.
    assetsInlineLimit: 0,
    // The first versions with light-dark().
    cssTarget: ["chrome123", "firefox120", "safari17.5"],
    // swr's "use client" is for server components, of which there are none.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
    license: { fileName: "licenses.md" },
  },
});
