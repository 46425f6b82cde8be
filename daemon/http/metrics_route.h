// /metrics: Prometheus's text format.
#pragma once

#include "http/request.h"

struct reply metrics_route(const struct request *request);
