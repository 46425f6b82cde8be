#include "http/tls.h"

#include <stdbool.h>
#include <string.h>

#include <microhttpd.h>

#include "base/error.h"
#include "base/text_file.h"

static char *read_pem(const char *flag, const char *path, const char *kind, GError **error)
{
    g_autofree char *text = text_file_read(path, error);
    g_autofree char *marker = g_strconcat(kind, "-----", NULL);

    if (!text) {
        g_prefix_error(error, "%s: ", flag);
        return NULL;
    }
    if (!strstr(text, marker)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "%s: '%s' is not in PEM, or is the wrong file: it has no line -----BEGIN %s",
                    flag, path, marker);
        return NULL;
    }
    return g_steal_pointer(&text);
}

G_GNUC_PRINTF(2, 0) static void keep_first_message(void *data, const char *format, va_list values)
{
    char **message = data;

    if (!*message)
        *message = g_strchomp(g_strdup_vprintf(format, values));
}

static enum MHD_Result
answer_nothing(G_GNUC_UNUSED void *data, G_GNUC_UNUSED struct MHD_Connection *connection,
               G_GNUC_UNUSED const char *path, G_GNUC_UNUSED const char *method,
               G_GNUC_UNUSED const char *version, G_GNUC_UNUSED const char *upload,
               G_GNUC_UNUSED size_t *upload_size, G_GNUC_UNUSED void **request_state)
{
    return MHD_NO;
}

// Starts a server with no socket, to hear from the TLS library before any sampling begins.
static bool try_out(const struct tls_identity *identity, char **complaint)
{
    struct MHD_Daemon *trial = MHD_start_daemon(
        MHD_USE_TLS | MHD_USE_NO_LISTEN_SOCKET | MHD_USE_ERROR_LOG, 0, NULL, NULL, answer_nothing,
        NULL, MHD_OPTION_EXTERNAL_LOGGER, keep_first_message, complaint, MHD_OPTION_HTTPS_MEM_CERT,
        identity->certificates, MHD_OPTION_HTTPS_MEM_KEY, identity->key, MHD_OPTION_END);

    if (trial)
        MHD_stop_daemon(trial);
    return trial != NULL;
}

struct tls_identity *tls_identity_read(const char *certificate_path, const char *key_path,
                                       GError **error)
{
    g_autoptr(tls_identity_t) identity = g_new0(struct tls_identity, 1);
    g_autofree char *complaint = NULL;

    if (!certificate_path || !key_path) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "%s is missing; HTTPS needs it beside %s",
                    key_path ? "--tls-cert" : "--tls-key", key_path ? "--tls-key" : "--tls-cert");
        return NULL;
    }
    identity->certificates = read_pem("--tls-cert", certificate_path, "CERTIFICATE", error);
    if (!identity->certificates)
        return NULL;
    identity->key = read_pem("--tls-key", key_path, "PRIVATE KEY", error);
    if (!identity->key)
        return NULL;
    if (strstr(identity->key, "BEGIN ENCRYPTED") || strstr(identity->key, "4,ENCRYPTED")) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "--tls-key: '%s' has a passphrase; `openssl pkey` writes a copy without one",
                    key_path);
        return NULL;
    }
    if (!try_out(identity, &complaint)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "cannot serve HTTPS with --tls-cert '%s' and --tls-key '%s': %s",
                    certificate_path, key_path,
                    complaint ? complaint : "libmicrohttpd was built without TLS");
        return NULL;
    }
    return g_steal_pointer(&identity);
}

void tls_identity_free(struct tls_identity *identity)
{
    if (!identity)
        return;
    g_free(identity->certificates);
    g_free(identity->key);
    g_free(identity);
}
