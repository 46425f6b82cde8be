// Which thread holds the lock that another waits for. A Monitor waits on a Mutex of its own.
#pragma once

#include "ruby/vm.h"

// The Mutex, as a Ruby value; 0 if the thread waits for none.
uint64_t ruby_lock_awaited(const struct ruby *ruby, uint64_t thread);
// Its holder's address, or 0.
uint64_t ruby_lock_holder(const struct ruby *ruby, uint64_t mutex);
