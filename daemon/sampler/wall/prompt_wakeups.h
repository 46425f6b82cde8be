// Asks the kernel to wake the calling thread on time.
//
// A late tick would come when a busy thread lets go of its CPU, or along with another's timer, and
// so see threads blocked or just woken more often than they are.
#pragma once

#include <stdbool.h>

void prompt_wakeups_set(bool is_prompt);
