// Keeps other sites' pages out. A browser on an allowed network runs them from an allowed address.
//
// Such a page can ask under our own name, which its browser declares as cross-origin. Or it can
// point its site's name at our address (DNS rebinding), and then only the Host header gives it
// away.
#pragma once

#include <stdbool.h>

#include <glib.h>

// Each is NULL if the request lacks it.
struct site_headers {
    const char *host;
    const char *origin;
    const char *fetch_site;        // Sec-Fetch-Site
    const char *fetch_destination; // Sec-Fetch-Dest
    const char *fetch_mode;        // Sec-Fetch-Mode
    const char *language;          // Accept-Language
    const char *user_agent;
};

// True of every browser's request, whatever its page does; false for curl, pprof and scrapers.
bool site_headers_are_browsers(const struct site_headers *headers);

// Following a link to us does not count: the page that had the link cannot read the reply.
bool site_headers_are_foreign(const struct site_headers *headers);

// A new set of names that no other site controls. It starts with this host's own.
GHashTable *host_names_new(void);
// NAME or NAME:PORT; the port is ignored. Fails with ERROR_USAGE.
bool host_names_add(GHashTable *names, const char *text, GError **error);
// Whether a Host header is one of `names`, localhost or an IP address.
bool host_names_cover(GHashTable *names, const char *host_header);
