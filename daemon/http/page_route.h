// The web page at /, and its files.
#pragma once

#include "http/request.h"

#define PAGE_FILES "/page/"

struct reply page_route(const struct request *request);
// For any path under PAGE_FILES.
struct reply page_file_route(const struct request *request);
