// Which route answers which path.
#pragma once

#include "http/request.h"

struct reply routes_answer(const char *method, const char *path, const struct request *request);
