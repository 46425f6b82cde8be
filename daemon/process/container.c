#include "process/container.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <glib.h>
#include <jansson.h>

#include "base/file.h"

#define MAX_CONFIG_SIZE (1 << 20)
#define MAX_LINKS       65536

// The kubelet links each container's log as POD_NAMESPACE_CONTAINER-ID.log, whatever the runtime.
static bool look_up_pod(const char *root, const char *id, struct container *container)
{
    g_autofree char *path = g_strconcat(root, "/var/log/containers", NULL);
    g_autofree char *suffix = g_strdup_printf("-%s.log", id);
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    const char *link;

    for (int i = 0; directory && i < MAX_LINKS && (link = g_dir_read_name(directory)); i++) {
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

// Beside a container, process 1's root is the target's, where this could be a pipe or a device.
static json_t *read_config(const char *path)
{
    const int fd = file_open_regular(path);
    struct stat info;

    if (fd < 0)
        return NULL;
    // No more than its stated size: /proc/kmsg is regular too, and a read takes from it for good.
    g_autoptr(GString) text = fstat(fd, &info) == 0 && info.st_size <= MAX_CONFIG_SIZE
                                  ? file_read_start(fd, (size_t)info.st_size)
                                  : NULL;
    close(fd);
    return text ? json_loadb(text->str, text->len, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL)
                : NULL;
}

// Kamal names a container SERVICE-ROLE[-DESTINATION]-VERSION, and gives it the first three as
// labels.
static char *kamal_service(const char *name, const json_t *labels)
{
    const char *service = json_string_value(json_object_get(labels, "service"));
    const char *role = json_string_value(json_object_get(labels, "role"));
    const char *destination = json_string_value(json_object_get(labels, "destination"));

    if (!service || !role)
        return NULL;

    g_autofree char *stem =
        g_strjoin("-", service, role, destination && *destination ? destination : NULL, NULL);
    return g_str_has_prefix(name, stem) && name[strlen(stem)] == '-' ? g_steal_pointer(&stem)
                                                                     : NULL;
}

static bool look_up_docker(const char *root, const char *id, struct container *container)
{
    g_autofree char *path =
        g_strdup_printf("%s/var/lib/docker/containers/%s/config.v2.json", root, id);
    json_t *config = read_config(path);
    const char *name = json_string_value(json_object_get(config, "Name"));

    if (name) {
        container->name = g_strdup(name + (name[0] == '/'));
        container->kamal_service = kamal_service(
            container->name, json_object_get(json_object_get(config, "Config"), "Labels"));
    }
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
    g_clear_pointer(&container->kamal_service, g_free);
    g_clear_pointer(&container->pod, g_free);
    g_clear_pointer(&container->namespace, g_free);
}
