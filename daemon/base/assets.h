// The files of daemon/web, built into the program.
#pragma once

// NULL if there is none. `path` is like "svg/flamegraph.js".
const char *asset_text(const char *path);
