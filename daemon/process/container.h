// A container's names, from the files that its runtime keeps. No API is asked.
#pragma once

#include <stdbool.h>

// Each is NULL where there is none.
struct container {
    char *name;
    char *kamal_service; // what stays of that name from one deploy to the next
    char *pod;
    char *namespace;
};

// `root` is put before the runtimes' paths. False if they do not know the id, or not yet.
bool container_look_up(const char *root, const char *id, struct container *container);
void container_clear(struct container *container);
