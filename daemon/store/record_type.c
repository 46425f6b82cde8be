#include "store/record_type.h"

#include "store/figure_record.h"
#include "store/request_record.h"
#include "store/version_record.h"

const struct record_type *const record_types[RECORD_KIND_COUNT] = {
    [RECORD_FIGURES] = &figure_record_type,
    [RECORD_REQUESTS] = &request_record_type,
    [RECORD_SLOW_PROFILES] = &slow_profile_record_type,
    [RECORD_VERSIONS] = &version_record_type,
};
