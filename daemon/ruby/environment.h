// The few things that are read of a target's environment.
#pragma once

#include "ruby/vm.h"

// Each is NULL if the environment does not say.
typedef struct app_environment {
    char *service;
    char *kamal_service; // its container's name, less the version
    char *version;
    char *gemfile;
} app_environment_t;

// `ruby` need not have a VM.
struct app_environment app_environment_read(const struct ruby *ruby);
void app_environment_clear(struct app_environment *environment);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(app_environment_t, app_environment_clear)
