// /snapshot: every thread of one profiled process, now.
#pragma once

#include "http/request.h"

struct reply snapshot_route(const struct request *request);
