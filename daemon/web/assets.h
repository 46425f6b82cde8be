// The files of this directory, built into the program.
#pragma once

// NULL if there is none. `path` is like "svg/flamegraph.js".
const char *asset_text(const char *path);
// The Content-Security-Policy under which the page and a flame graph run, and nothing else does.
const char *asset_policy(void);
