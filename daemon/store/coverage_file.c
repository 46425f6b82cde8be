#include "store/coverage_file.h"

#include <string.h>

#include "base/log.h"
#include "format/coverage_json.h"
#include "format/gunzip.h"
#include "format/gzip.h"
#include "profile/service_coverage.h"
#include "store/archive.h"
#include "store/faults.h"

#define NAME       "coverage.jsonl.gz"
#define MAX_LINE   (64 << 20)
#define DISK_PARTS 4 // it may take one of these

static void take_line(GHashTable *services, GString *line)
{
    g_autoptr(GBytes) text = g_bytes_new_static(line->str, line->len);
    g_autofree char *service = NULL;
    g_autoptr(coverage_t) coverage = coverage_json_read(text, SERVICE_MAX_METHODS, &service, NULL);

    if (coverage && service)
        coverage_join(service_coverage_get(services, service), coverage, KIN_SAME_APP);
    else
        log_line("warning: one service's coverage in " NAME " is damaged, and starts afresh");
    g_string_truncate(line, 0);
}

static void load(GHashTable *services, void *store)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) file = archive_read_extra(store_archive(store), NAME, &error);
    g_autoptr(gunzip_t) gunzip = file ? gunzip_new(file) : NULL;
    g_autoptr(GString) line = g_string_new(NULL);
    size_t size = 0;

    for (const uint8_t *bytes;
         gunzip && line->len < MAX_LINE && (bytes = gunzip_peek(gunzip, 1, &size)) && size;) {
        const uint8_t *end = memchr(bytes, '\n', size);
        const size_t part = end ? (size_t)(end - bytes) + 1 : size;

        g_string_append_len(line, (const char *)bytes, (gssize)part);
        gunzip_skip(gunzip, part);
        if (end)
            take_line(services, line);
    }
    if (error || (gunzip && !gunzip_check(gunzip, &error)))
        log_line("warning: cannot read all of " NAME ": %s", error->message);
}

static GBytes *encode(GHashTable *services)
{
    struct gzip *gzip = gzip_new();
    GHashTableIter each;

    g_hash_table_iter_init(&each, services);
    for (void *name, *coverage; g_hash_table_iter_next(&each, &name, &coverage);) {
        g_auto(sink_t) sink = sink_to_memory();

        coverage_json_write(coverage, name, &sink);
        gzip_write(gzip, (const uint8_t *)sink.text->str, sink.text->len);
    }
    return gzip_finish(gzip);
}

// Enough of the oldest that the rest should take `share` of the room that all did, but not the
// last.
static void forget_oldest(GHashTable *services, double share)
{
    g_autoptr(GList) all = g_hash_table_get_values(services);
    double weight = 0;

    for (const GList *link = all; link; link = link->next)
        weight += ((const struct coverage *)link->data)->count + 1;
    for (double excess = weight * (1 - share); excess > 0 && g_hash_table_size(services) > 1;) {
        const char *oldest = service_coverage_oldest(services);

        excess -= service_coverage_get(services, oldest)->count + 1;
        g_hash_table_remove(services, oldest);
    }
}

static void save(GHashTable *services, void *store)
{
    struct archive *archive = store_archive(store);
    const int64_t room = archive_max_bytes(archive) / DISK_PARTS;
    g_autoptr(GBytes) file = encode(services);
    g_autoptr(GError) error = NULL;

    while ((int64_t)g_bytes_get_size(file) > room && g_hash_table_size(services) > 1) {
        forget_oldest(services, (double)room / (double)g_bytes_get_size(file));
        g_bytes_unref(file);
        file = encode(services);
    }
    // An older file must not stay: it would claim to have watched what it has missed.
    const bool fits = (int64_t)g_bytes_get_size(file) <= room;
    if (!fits) {
        g_bytes_unref(file);
        file = gzip_finish(gzip_new());
    }
    if (archive_write_extra(archive, NAME, file, &error) && !fits)
        g_set_error(&error, RBLOUPE_ERROR, ERROR_FAILED,
                    "coverage needs more than a quarter of --max-disk");
    if (error)
        faults_note_write(store_faults(store), error);
}

struct coverage_keeper coverage_file_keeper(struct store *store)
{
    return (struct coverage_keeper){load, save, store};
}
