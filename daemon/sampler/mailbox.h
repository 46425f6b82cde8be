// Lets any thread have a function run on the thread that owns some state, and wait for it.
#pragma once

#include <glib.h>

struct mailbox;

struct mailbox *mailbox_new(GError **error);
void mailbox_free(struct mailbox *mailbox);

void mailbox_call(struct mailbox *mailbox, void (*function)(void *data), void *data);
// For the owning thread: readable while calls wait.
int mailbox_fd(const struct mailbox *mailbox);
void mailbox_serve(struct mailbox *mailbox);
