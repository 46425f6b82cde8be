// Who may be answered. It does not change once made, so any thread may ask it.
#pragma once

#include "http/cross_site.h"
#include "http/network.h"
#include "http/request.h"
#include "http/tls.h"

// The flags, as typed. Each is NULL if not given, and an item of a list may itself be a list.
struct access_settings {
    char **networks;
    char **host_names;
    char *token_path;
    char *certificate_path;
    char *key_path;
};

void access_settings_clear(struct access_settings *settings);

typedef struct access_settings access_settings_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(access_settings_t, access_settings_clear)

struct visitor {
    struct in6_addr address;
    struct site_headers headers;
    const char *authorization; // NULL if it sent none
    bool asks_for_health;
};

struct access;

// `listen_host` is the name or address in --listen. Fails with ERROR_USAGE.
struct access *access_new(const struct access_settings *settings, const char *listen_host,
                          GError **error);
void access_free(struct access *access);

// NULL for plain HTTP.
const struct tls_identity *access_tls(const struct access *access);
bool access_allows_address(const struct access *access, const struct in6_addr *address);
// If false, `*refusal` is the reply.
bool access_admits(const struct access *access, const struct visitor *visitor,
                   struct reply *refusal);

typedef struct access access_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(access_t, access_free)
