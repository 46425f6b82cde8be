// The section "versions".
#pragma once

#include "store/record_type.h"

extern const struct record_type version_record_type;
