// A window's requests are two records, both a `struct request_log`. One has all that is listed, and
// the other only the slow requests' profiles, which take far longer to read.
#pragma once

#include "store/record_type.h"

extern const struct record_type request_record_type;
extern const struct record_type slow_profile_record_type;

// What the two share.
void *request_record_create(void);
void request_record_destroy(void *log);
void request_record_merge(void *log, const void *later);
