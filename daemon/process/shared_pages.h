// Which memory a fork still shares with its parent.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// The kernel shows where pages lie only to those with CAP_SYS_ADMIN.
bool shared_pages_are_visible(void);
// Whether both have the very same anonymous page at that address. Then one is a fork of the other
// or of its ancestor, and neither has written to the page since.
bool shared_pages_include(pid_t one, pid_t other, uint64_t address);
