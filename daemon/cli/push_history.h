// History as push reads it to catch up. Neither of the two knows the other.
#pragma once

#include "push/catch_up.h"
#include "store/history.h"

struct push_history push_history_of(struct history *history);
