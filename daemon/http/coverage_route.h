// /coverage: which methods have run.
#pragma once

#include "http/request.h"

struct reply coverage_route(const struct request *request);
