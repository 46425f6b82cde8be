// The commands of the rbloupe program.
#pragma once

#include <glib.h>

#define EXIT_USAGE 2

// Each is given the arguments from its own name on. It returns the exit status, unless it sets
// `error`, which then decides the status.
int serve_command(char **arguments, GError **error);
int record_command(char **arguments, GError **error);
int report_command(char **arguments, GError **error);
int top_command(char **arguments, GError **error);
int snapshot_command(char **arguments, GError **error);
int heap_command(char **arguments, GError **error);
int coverage_command(char **arguments, GError **error);
int trace_command(char **arguments, GError **error);
int doctor_command(char **arguments, GError **error);
