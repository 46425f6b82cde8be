// The one GError domain. A message is a single line that names the cause and, if any, the cure.
#pragma once

#include <glib.h>

#define RBLOUPE_ERROR (g_quark_from_static_string("rbloupe"))

enum rbloupe_error {
    ERROR_FAILED,
    ERROR_USAGE,       // what the user typed is wrong
    ERROR_NO_PROCESS,  // it does not exist, or no longer
    ERROR_NOT_RUBY,    // it maps no CRuby
    ERROR_NOT_READY,   // it maps CRuby, but no VM runs yet
    ERROR_UNSUPPORTED, // its Ruby matches none of our layouts
    ERROR_DENIED,      // we lack a privilege
    ERROR_NO_ROOM,     // it does not fit within --max-memory
    ERROR_CANCELLED,   // whoever asked has left, or we are stopping
};
