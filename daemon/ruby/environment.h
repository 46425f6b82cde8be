// The one thing that is read of a target's environment: the name of its service.
#pragma once

#include "ruby/vm.h"

// NULL if it names none. `ruby` need not have a VM.
char *ruby_environment_service(const struct ruby *ruby);
