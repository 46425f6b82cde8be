// Takes a snapshot of a real Ruby with its locals, with some of its words changed.
#include <string.h>

#include "base/text.h"
#include "fuzz.h"
#include "inspect/threads/frame_values.h"
#include "inspect/threads/print.h"
#include "live_ruby.h"
#include "ruby/heap/value_text.h"

static void check_text(void *text, G_GNUC_UNUSED void *data)
{
    g_autofree char *printable = text_printable(text);

    g_assert_cmpstr(printable, ==, text);
    g_assert_cmpuint(strlen(text), <=, VALUE_TEXT_MAX_STRING + strlen("..."));
}

static void check_frame(void *item, G_GNUC_UNUSED void *data)
{
    const struct frame_values *values = item;

    if (!values)
        return;
    check_text(values->self, NULL);
    g_ptr_array_foreach(values->texts, check_text, NULL);
}

static void take_snapshot(const struct ruby *ruby, uint8_t way)
{
    g_autoptr(snapshot_t) snapshot =
        snapshot_take(ruby, &(struct snapshot_options){.wants_values = true}, NULL);

    if (!snapshot)
        return;
    for (guint i = 0; i < snapshot->threads->len; i++) {
        const struct thread_snapshot *thread = snapshot->threads->pdata[i];

        g_ptr_array_foreach(thread->values, check_frame, NULL);
        ruby_parked_descriptor(ruby, thread->address);
    }
    g_bytes_unref(way % 2 ? snapshot_to_json(snapshot) : snapshot_to_text(snapshot));
}

int LLVMFuzzerInitialize(G_GNUC_UNUSED int *argc, G_GNUC_UNUSED char ***argv)
{
    live_ruby_start("test/fixtures/waits/locals.rb", NULL, NULL, take_snapshot);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    live_ruby_read(data, size, take_snapshot);
    return 0;
}
