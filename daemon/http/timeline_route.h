// /timeline: the history's CPU time by service, window by window.
#pragma once

#include "http/request.h"

struct reply timeline_route(const struct request *request);
