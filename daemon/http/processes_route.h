// /processes: the Ruby processes in scope, and whether each can be profiled.
#pragma once

#include "http/request.h"

struct reply processes_route(const struct request *request);
