// The peer that a blocked Ruby thread waits for, whether it has a native thread or is parked.
#pragma once

#include "process/peers.h"
#include "ruby/vm.h"

// As in process/peers.h. `tid` is 0 for a parked M:N thread. The time is charged like a read's.
char *ruby_thread_peer(const struct ruby *ruby, struct peers *peers, uint64_t address, pid_t tid);
