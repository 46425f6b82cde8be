// Whose code a function is, by its file.
#pragma once

#include <stdbool.h>

#include "profile/frame.h"

enum code_origin {
    ORIGIN_APP,
    ORIGIN_GEM,
    ORIGIN_RUBY, // C methods, the standard library, RubyGems, launchers such as bin/rails
    ORIGIN_GC,
    ORIGIN_NATIVE,
    ORIGIN_KERNEL,
    ORIGIN_NONE, // a marker, such as FRAME_UNKNOWN
};

enum code_origin origin_of(const struct function *function);
// A new string without the version; NULL unless it is ORIGIN_GEM.
char *origin_gem(const struct function *function);
// Whether it has no lines of its own, so that its caller's line is the one to look at.
bool origin_is_callers(const struct function *function);
// Whether it is the app's, and in a file. Code from a plain `eval` may be anyone's.
bool origin_is_apps_file(const struct function *function);
// Whether it only passes a `require` or a `load` on.
bool origin_is_loader(const struct function *function);
// A new string if it is the frame of a `require`: the feature. Else NULL.
char *origin_feature(const struct function *function);
// Whether it is the stub that RubyGems, Bundler or a package installs to start a gem's program.
bool origin_is_launcher(const struct function *function);
