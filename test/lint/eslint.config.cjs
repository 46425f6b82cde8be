// CommonJS, because the packages are in the cache and only require() searches NODE_PATH.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  { files: ["daemon/web/**"], languageOptions: { globals: globals.browser } },
  { ignores: ["daemon/web/**"], languageOptions: { globals: globals.node } },
  // A test may send its functions to a page.
  { files: ["test/**"], languageOptions: { globals: globals.browser } },
];
