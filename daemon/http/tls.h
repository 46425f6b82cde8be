// The certificate and key for HTTPS.
#pragma once

#include <glib.h>

// In PEM.
struct tls_identity {
    char *certificates;
    char *key;
};

// Either path may be NULL, which is an error. Fails with ERROR_USAGE.
struct tls_identity *tls_identity_read(const char *certificate_path, const char *key_path,
                                       GError **error);
void tls_identity_free(struct tls_identity *identity);

typedef struct tls_identity tls_identity_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(tls_identity_t, tls_identity_free)
