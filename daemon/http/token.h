// The secret that --token-file asks of clients.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

// Digests are compared, so that the time taken tells nothing of the token, not even its length.
struct token {
    uint8_t sha256[32];
};

// The file holds one word of visible ASCII. Fails with ERROR_USAGE, and never quotes the file.
bool token_read(const char *path, struct token *token, GError **error);
// Whether an Authorization header gives it: as a bearer token, or as any user's Basic password.
bool token_is_in(const struct token *token, const char *authorization);

// Whether an Authorization header, which may be NULL, has a scheme that can carry the token.
bool token_is_offered(const char *authorization);
