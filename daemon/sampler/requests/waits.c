#include "sampler/requests/waits.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/text.h"

#define MAX_KINDS          256 // further ones count only in the total
#define NO_KIND            G_MAXUINT
#define MAPPED_IPV4_OFFSET 12

struct kind {
    char *peer;
    const struct frame *place;
    int64_t count;
    int64_t time_ns;
};

struct waits {
    GArray *kinds;
    guint current;
    guint last_with_peer;
    int64_t count;
};

// An abstract name starts with a NUL, which is written as @ by custom.
static char *path_text(const char *prefix, const struct raw_peer *peer)
{
    const size_t length = MIN(peer->length, sizeof(peer->bytes));
    const bool is_abstract = length && !peer->bytes[0];
    g_autofree char *text = g_strdup_printf("%s%s%.*s", prefix, is_abstract ? "@" : "",
                                            (int)(length - is_abstract), peer->bytes + is_abstract);

    return text_printable(text);
}

static char *address_text(const struct raw_peer *peer)
{
    struct in6_addr address;
    char host[INET6_ADDRSTRLEN] = "";

    memcpy(&address, peer->bytes, sizeof(address));
    if (peer->kind == RAW_PEER_IPV6 && !IN6_IS_ADDR_V4MAPPED(&address)) {
        inet_ntop(AF_INET6, &address, host, sizeof(host));
        return g_strdup_printf("[%s]:%u", host, peer->port);
    }
    inet_ntop(AF_INET, peer->bytes + (peer->kind == RAW_PEER_IPV6 ? MAPPED_IPV4_OFFSET : 0), host,
              sizeof(host));
    return g_strdup_printf("%s:%u", host, peer->port);
}

static char *peer_text(const struct raw_peer *peer)
{
    switch (peer->kind) {
    case RAW_PEER_PIPE:
        return g_strdup("pipe");
    case RAW_PEER_IPV4:
    case RAW_PEER_IPV6:
        return address_text(peer);
    case RAW_PEER_PATH:
        return path_text("", peer);
    case RAW_PEER_CLIENT_OF_PORT:
        return g_strdup_printf("client of :%u", peer->port);
    case RAW_PEER_CLIENT_OF_PATH:
        return path_text("client of ", peer);
    default:
        return NULL;
    }
}

char *peer_name(const struct raw_peer *peer)
{
    g_autofree char *text = peer_text(peer);

    return text ? g_ref_string_new_intern(text) : NULL;
}

static void clear_kind(void *item)
{
    struct kind *kind = item;

    g_clear_pointer(&kind->peer, g_ref_string_release);
    g_clear_pointer(&kind->place, frame_unref);
}

struct waits *waits_new(void)
{
    struct waits *waits = g_new(struct waits, 1);

    *waits = (struct waits){g_array_new(FALSE, FALSE, sizeof(struct kind)), NO_KIND, NO_KIND, 0};
    g_array_set_clear_func(waits->kinds, clear_kind);
    return waits;
}

void waits_free(struct waits *waits)
{
    g_array_unref(waits->kinds);
    g_free(waits);
}

static struct kind *kind_at(const struct waits *waits, guint index)
{
    return &g_array_index(waits->kinds, struct kind, index);
}

// A line may have a frame for a method and another for its block.
static bool is_same_line(const struct frame *a, const struct frame *b)
{
    return a == b ||
           (a && b && a->line == b->line && g_str_equal(a->function->file, b->function->file));
}

static bool is_kind(const struct kind *kind, const char *peer, const struct frame *place)
{
    return kind->peer == peer && is_same_line(kind->place, place);
}

void waits_begin(struct waits *waits, char *peer, const struct frame *place)
{
    guint index = 0;

    while (index < waits->kinds->len && !is_kind(kind_at(waits, index), peer, place))
        index++;
    waits->count++;
    waits->current = index < MAX_KINDS ? index : NO_KIND;
    if (peer)
        waits->last_with_peer = waits->current;
    if (index == MAX_KINDS)
        return;
    if (index == waits->kinds->len) {
        const struct kind kind = {peer ? g_ref_string_acquire(peer) : NULL,
                                  .place = place ? frame_ref(place) : NULL};
        g_array_append_val(waits->kinds, kind);
    }
    kind_at(waits, index)->count++;
}

void waits_continue(struct waits *waits, char *peer, const struct frame *place)
{
    if (waits->last_with_peer != NO_KIND &&
        is_kind(kind_at(waits, waits->last_with_peer), peer, place))
        waits->current = waits->last_with_peer;
    else
        waits_begin(waits, peer, place);
}

void waits_add_time(struct waits *waits, int64_t time_ns)
{
    if (waits->current != NO_KIND)
        kind_at(waits, waits->current)->time_ns += time_ns;
}

int64_t waits_count(const struct waits *waits)
{
    return waits->count;
}

// From the last of the directories that an app's root has by custom, if the path has one.
static char *place_text(const struct frame *place)
{
    static const char *const directories[] = {"/app/", "/lib/", "/config/"};
    const char *path = place->function->file;

    for (size_t i = 0; i < G_N_ELEMENTS(directories); i++) {
        const char *found = g_strrstr(place->function->file, directories[i]);
        if (found && found >= path)
            path = found + 1;
    }
    return frame_line(place) == FRAME_NO_LINE ? g_strdup(path)
                                              : g_strdup_printf("%s:%d", path, frame_line(place));
}

static int compare_waits(const void *left, const void *right)
{
    const int64_t a = ((const struct request_wait *)left)->time_ns;
    const int64_t b = ((const struct request_wait *)right)->time_ns;

    return (a < b) - (a > b);
}

void waits_list(const struct waits *waits, GArray *list)
{
    for (guint i = 0; i < waits->kinds->len; i++) {
        const struct kind *kind = kind_at(waits, i);
        const struct request_wait wait = {.peer = g_strdup(kind->peer),
                                          .place = kind->place ? place_text(kind->place) : NULL,
                                          .count = kind->count,
                                          .time_ns = kind->time_ns};

        g_array_append_val(list, wait);
    }
    g_array_sort(list, compare_waits);
}
