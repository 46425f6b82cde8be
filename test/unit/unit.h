// cmocka, with the headers that it needs before it.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <glib.h>

static inline void assert_contains(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text ? text : "(null)", part);
}

// For what another thread or process brings about. The limit only turns a hang into a failure.
#define assert_eventually(condition)                                                               \
    do {                                                                                           \
        for (int waited_ms = 0; !(condition); waited_ms++) {                                       \
            if (waited_ms == 120000)                                                               \
                fail_msg("waited in vain for %s", #condition);                                     \
            g_usleep(G_TIME_SPAN_MILLISECOND);                                                     \
        }                                                                                          \
    } while (0)
