// The `endpoint` label: the Rails action or the job that a sample's stack serves.
#pragma once

#include "bpf/records.h"
#include "ruby/vm.h"

// One process's controller and job classes, by address and era.
struct endpoints;

struct endpoints *endpoints_new(void);
void endpoints_free(struct endpoints *endpoints);
// "PostsController#index" or "MailJob#perform", which the caller frees; NULL if there is none.
char *endpoints_name(struct endpoints *endpoints, const struct ruby *ruby,
                     const struct raw_sample *sample);
