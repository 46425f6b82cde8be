#include "process/cgroup.h"

#include <stdbool.h>
#include <string.h>

#include <glib.h>

// The runtimes put the id alone or after a prefix, and with systemd's driver before ".scope":
// ID, docker-ID.scope, crio-ID.scope, cri-containerd-ID.scope, POD.slice:cri-containerd:ID.
static char *container_id_in(const char *name)
{
    const size_t end = strlen(name) - (g_str_has_suffix(name, ".scope") ? strlen(".scope") : 0);

    if (end < CONTAINER_ID_LENGTH || strstr(name, "conmon")) // CRI-O's monitor runs outside
        return NULL;
    const char *id = name + end - CONTAINER_ID_LENGTH;
    if (strspn(id, "0123456789abcdef") != CONTAINER_ID_LENGTH ||
        (id > name && id[-1] != '-' && id[-1] != ':'))
        return NULL;
    return g_strndup(id, CONTAINER_ID_LENGTH);
}

static struct cgroup parse_path(const char *path)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    struct cgroup found = {0};

    for (char **name = names; *name; name++) {
        char *id = container_id_in(*name);

        if (id) {
            cgroup_clear(&found);
            found.container_id = id;
        } else if (g_str_has_suffix(*name, ".service") || g_str_has_suffix(*name, ".scope")) {
            g_free(found.unit);
            found.unit = g_strdup(*name);
        }
    }
    return found;
}

struct cgroup cgroup_parse(const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    struct cgroup best = {0};

    // NUMBER:CONTROLLERS:PATH
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
        if (g_strv_length(fields) < 3)
            continue;

        struct cgroup found = parse_path(fields[2]);
        // In the controllers' own hierarchies, systemd places a unit only where it has to.
        if (*fields[1] && !g_str_equal(fields[1], "name=systemd"))
            g_clear_pointer(&found.unit, g_free);
        if (found.container_id && !best.container_id) {
            cgroup_clear(&best);
            best.container_id = g_steal_pointer(&found.container_id);
            best.unit = g_steal_pointer(&found.unit);
        } else if (!best.unit && g_strcmp0(found.container_id, best.container_id) == 0) {
            best.unit = g_steal_pointer(&found.unit);
        }
        cgroup_clear(&found);
    }
    return best;
}

void cgroup_clear(struct cgroup *cgroup)
{
    g_clear_pointer(&cgroup->container_id, g_free);
    g_clear_pointer(&cgroup->unit, g_free);
}
