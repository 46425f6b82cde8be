// Which JIT a process has turned on.
#pragma once

struct ruby;

// "yjit", "zjit", "rjit" or "none". NULL if that cannot be told, as before Ruby has read
// its options. Until it has once succeeded, a call takes up to thousands of reads.
const char *ruby_jit_name(const struct ruby *ruby);
