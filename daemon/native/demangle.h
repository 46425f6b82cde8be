// A symbol as its programmer wrote it: C++ without the parameters, Rust without the hash.
#pragma once

// A new string.
char *demangle(const char *symbol);
