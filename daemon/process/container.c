#include "process/container.h"

#include <string.h>

#include <glib.h>
#include <jansson.h>

// The kubelet links each container's log as POD_NAMESPACE_CONTAINER-ID.log, whatever the runtime.
static bool look_up_pod(const char *root, const char *id, struct container *container)
{
    g_autofree char *path = g_strconcat(root, "/var/log/containers", NULL);
    g_autofree char *suffix = g_strdup_printf("-%s.log", id);
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    const char *link;

    while (directory && (link = g_dir_read_name(directory))) {
        if (!g_str_has_suffix(link, suffix))
            continue;
        g_autofree char *names = g_strndup(link, strlen(link) - strlen(suffix));
        g_auto(GStrv) parts = g_strsplit(names, "_", 3);
        if (g_strv_length(parts) != 3)
            continue;
        container->pod = g_strdup(parts[0]);
        container->namespace = g_strdup(parts[1]);
        container->name = g_strdup(parts[2]);
        return true;
    }
    return false;
}

static bool look_up_docker(const char *root, const char *id, struct container *container)
{
    g_autofree char *path =
        g_strdup_printf("%s/var/lib/docker/containers/%s/config.v2.json", root, id);
    json_t *config = json_load_file(path, 0, NULL);
    const char *name = json_string_value(json_object_get(config, "Name"));

    if (name)
        container->name = g_strdup(name + (name[0] == '/'));
    json_decref(config);
    return container->name != NULL;
}

bool container_look_up(const char *root, const char *id, struct container *container)
{
    return look_up_pod(root, id, container) || look_up_docker(root, id, container);
}

void container_clear(struct container *container)
{
    g_clear_pointer(&container->name, g_free);
    g_clear_pointer(&container->pod, g_free);
    g_clear_pointer(&container->namespace, g_free);
}
