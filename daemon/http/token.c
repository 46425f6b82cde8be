#include "http/token.h"

#include <string.h>

#include "base/error.h"
#include "base/text_file.h"

// In Base64 it must still fit in a request's headers.
#define MAX_LENGTH 4096

static struct token digest(const void *secret, size_t size)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    struct token token;
    gsize digest_size = sizeof(token.sha256);

    g_checksum_update(checksum, secret, (gssize)size);
    g_checksum_get_digest(checksum, token.sha256, &digest_size);
    return token;
}

// Whatever might be a comment or a second token is refused, rather than taken for part of it.
static const char *find_fault(const char *word)
{
    if (!*word)
        return "is empty";
    if (strpbrk(word, "\r\n"))
        return "has more than one line";
    if (strlen(word) > MAX_LENGTH)
        return "has more than " G_STRINGIFY(MAX_LENGTH) " characters";
    for (; *word; word++) {
        if (g_ascii_isspace(*word))
            return "has more than one word";
        if (!g_ascii_isgraph(*word))
            return "has a character that is not visible ASCII";
    }
    return NULL;
}

bool token_read(const char *path, struct token *token, GError **error)
{
    g_autofree char *text = text_file_read(path, error);

    if (!text)
        return false;

    const char *fault = find_fault(text);
    if (fault) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "'%s' %s; it must hold the token alone, such as `openssl rand -hex 32` prints",
                    path, fault);
        return false;
    }
    *token = digest(text, strlen(text));
    return true;
}

static bool matches(const struct token *token, const void *secret, size_t size)
{
    const struct token given = digest(secret, size);
    volatile uint8_t difference = 0; // so that the compiler cannot stop at the first one

    for (size_t i = 0; i < sizeof(given.sha256); i++)
        difference |= given.sha256[i] ^ token->sha256[i];
    return difference == 0;
}

static bool matches_password(const struct token *token, const char *base64)
{
    gsize size = 0;
    g_autofree guchar *pair = g_base64_decode(base64, &size);
    const guchar *colon = memchr(pair, ':', size);

    return colon && matches(token, colon + 1, size - (size_t)(colon + 1 - pair));
}

bool token_is_offered(const char *authorization)
{
    return authorization &&
           (g_ascii_strncasecmp(authorization, "Bearer ", strlen("Bearer ")) == 0 ||
            g_ascii_strncasecmp(authorization, "Basic ", strlen("Basic ")) == 0);
}

bool token_is_in(const struct token *token, const char *authorization)
{
    g_auto(GStrv) words = g_strsplit(authorization, " ", 2);

    if (g_strv_length(words) != 2)
        return false;

    const char *credentials = g_strstrip(words[1]);
    if (g_ascii_strcasecmp(words[0], "Bearer") == 0)
        return matches(token, credentials, strlen(credentials));
    return g_ascii_strcasecmp(words[0], "Basic") == 0 && matches_password(token, credentials);
}
