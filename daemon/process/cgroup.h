// What a process's control groups say of where it runs, in version 1, 2 or both.
#pragma once

#define CONTAINER_ID_LENGTH 64

// Each is NULL where there is none.
struct cgroup {
    char *container_id; // of the innermost container
    char *unit;         // the innermost systemd service or scope, if that is inside the container
};

// From the text of /proc/PID/cgroup.
struct cgroup cgroup_parse(const char *text);
void cgroup_clear(struct cgroup *cgroup);
