// What `serve`, `record` and `trace` share: the processes that the user named, the command that we
// launch, the sampler that watches them, and the signals that arrive meanwhile.
#pragma once

#include <stdbool.h>

#include <glib.h>

#include "sampler/sampler.h"

#define SESSION_RATE_HELP "Samples a second of CPU or wall time (default 99, at most 10000)"
G_STATIC_ASSERT(SAMPLER_DEFAULT_RATE == 99 && SAMPLER_MAX_RATE == 10000);

#define SESSION_NATIVE_HELP   "Go on into machine code: extensions, the interpreter and the kernel"
#define SESSION_OVERHEAD_HELP "The most that probes may cost a process, of its CPU (default 2%)"

struct session;

// The text of the flags, and the command; each may be NULL.
struct session_settings {
    char *const *pids;
    const char *rate;
    const char *max_overhead;
    const char *slow;
    char **command;
    bool has_no_budget;
    const struct profile_type *type; // the only one that will be asked for; NULL if any may be
    bool allows_calls;               // with any type
};

// It only checks the settings' form, and fails with ERROR_USAGE.
struct session *session_new(const struct session_settings *settings, GError **error);
// Starts the sampler. The command is held until session_release_command(). No thread may run yet.
bool session_start(struct session *session, GError **error);
// Does nothing if there is no command.
bool session_release_command(struct session *session, GError **error);
// Call it once nothing uses the sampler. The command, if any, goes on.
void session_stop_sampling(struct session *session);
void session_free(struct session *session);

struct sampler *session_sampler(const struct session *session);
// Fails, saying why, if pids were named and no Ruby among them or their descendants can be
// profiled.
bool session_check_pids(const struct session *session, GError **error);
// Fails once no further process can be opened. Then we must not exit with 0.
bool session_check_workers(struct session *session, GError **error);

// Sleeps until a signal comes, a named process or the command exits, the workers die, or the time
// is up (-1: never).
// Signals that the command would not get by itself are passed on to it.
void session_wait(struct session *session, int timeout_ms);
bool session_was_asked_to_stop(const struct session *session);
// Whether the command or any named process still runs.
bool session_has_live_root(const struct session *session);
bool session_has_command(const struct session *session);
bool session_command_is_running(const struct session *session);
// A process crashed while it was probed, so we must not exit with 0.
void session_note_crash(struct session *session);
// Waits for the command, if there is one, and returns the status to exit with.
int session_wait_for_command(struct session *session);

typedef struct session session_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(session_t, session_free)
