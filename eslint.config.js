import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/", ".aws-sam/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  {
    files: ["functions/local/console/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      // File names are users' text, and must never be parsed as markup.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
      ],
    },
  },
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
  // These are injected into the page.
  { files: ["tests/browser/*witness.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  // CloudFront calls `handler` by name, and refuses a function that exports it.
  { files: ["infra/edge/*.js"], rules: { "no-unused-vars": ["error", { varsIgnorePattern: "^handler$" }] } },
];
