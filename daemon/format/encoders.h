// The encoders that format.c lists, a file each.
#pragma once

#include "format/format.h"

encode_fn pprof_encode;
encode_fn collapsed_encode;
encode_fn flamegraph_encode;
encode_fn speedscope_encode;
encode_fn firefox_encode;
encode_fn callgrind_encode;
encode_fn summary_encode;
encode_fn summary_by_line_encode;
encode_fn summary_by_gem_encode;
encode_fn calltree_encode;
encode_fn page_encode;

// With a note in the gzip header, for gzip_note() to find.
GBytes *pprof_encode_with_note(const struct profile *profile, const struct format_options *options,
                               GBytes *note);
