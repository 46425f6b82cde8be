// The encoders that format.c lists, a file each.
#pragma once

#include "format/format.h"

encode_fn pprof_write;
encode_fn collapsed_write;
encode_fn flamegraph_write;
encode_fn speedscope_write;
encode_fn firefox_write;
encode_fn callgrind_write;
encode_fn summary_write;
encode_fn summary_by_line_write;
encode_fn summary_by_gem_write;
encode_fn app_lines_write;
encode_fn calltree_write;
encode_fn page_write;

// As one piece. No profile is refused.
GBytes *pprof_encode(const struct profile *profile, const struct format_options *options);
