// Tells whether the timer interrupted the VM between publishing a frame and filling it in.
//
// Before 3.4, the interpreter or YJIT may move `ec->cfp` first. For a few instructions the leaf is
// then whatever was last called at that depth, whole and plausible, under the wrong caller. Nothing
// in memory gives it away, but the code does: it is about to store into that frame's `iseq` or
// `ep`, which it never does to a frame that is running.
#pragma once

#include "bpf/arch.h"

#if ARCH_IS_X86
#include "bpf/half_built_x86.h"
#else
#include "bpf/half_built_arm64.h"
#endif

// Of the unwinder's walk, once it has begun (half_built.bpf.c).
int unwind_leaf_is_half_built(__u32 cpu);
