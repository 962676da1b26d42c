import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    files: ["script/**/*.js"],
    languageOptions: { sourceType: "script", globals: globals.browser },
    rules: {
      // The files share one scope. tsc sees them together, and reports names that none defines.
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
      eqeqeq: "error",
      "no-eval": "error",
      "prefer-const": "error",
      // Text from a trace must never become markup.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "write"].map((property) => ({ property })),
      ],
    },
  },
];
