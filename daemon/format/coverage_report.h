// Coverage for people, and as LCOV for their viewers.
#pragma once

#include "base/sink.h"
#include "profile/coverage.h"

// A new array of strings: its own notes, and what every reader must know before deleting code.
GPtrArray *coverage_report_notes(const struct coverage *coverage);
void coverage_report_text(const struct coverage *coverage, struct sink *sink);
// A method stands for its first line. Those that cannot be told are left out.
void coverage_report_lcov(const struct coverage *coverage, struct sink *sink);
