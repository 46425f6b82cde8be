// What `rbloupe doctor` has to say: an array that owns its `struct finding`s.
#pragma once

#include <glib.h>

enum verdict {
    VERDICT_OK,
    VERDICT_WARNING, // profiles work, with something missing
    VERDICT_FAILED,
};

struct finding {
    enum verdict verdict;
    const char *topic; // static
    char *text;        // may hold a target's text
};

GPtrArray *findings_new(void);
void findings_add(GPtrArray *findings, enum verdict verdict, const char *topic, const char *format,
                  ...) G_GNUC_PRINTF(4, 5);
