import js from "@eslint/js";
import { defineConfig } from "eslint/config";

export default defineConfig(js.configs.recommended, {
  // These run in Rhino's shell.
  files: ["programs/*.js"],
  languageOptions: { sourceType: "script", globals: { arguments: "readonly", print: "readonly" } },
});
