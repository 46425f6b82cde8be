// Reads the heap of a real Ruby, with some of its words changed.
#include "format/coverage_report.h"
#include "fuzz.h"
#include "inspect/coverage/reading.h"
#include "inspect/heap/dump.h"
#include "inspect/heap/report.h"
#include "live_ruby.h"

#define MEMORY (64 << 20)

static void read_heap(const struct ruby *ruby, uint8_t way)
{
    const struct heap_options options = {MEMORY, 100, way % 4 == 0};
    g_auto(heap_reading_t) reading = {0};
    g_auto(sink_t) sink = sink_to_memory();

    if (way % 4 == 1) {
        g_autoptr(heap_dump_t) dump = heap_dump_take(ruby, NULL);

        if (dump)
            heap_dump_write(dump, &sink);
    } else if (way % 4 == 2) {
        g_autoptr(coverage_t) coverage =
            coverage_read(ruby, &(struct coverage_options){MEMORY, 1000, true}, NULL);

        if (coverage)
            coverage_report_lcov(coverage, &sink);
    } else if (heap_reading_take(ruby, &options, &reading, NULL)) {
        heap_report_write(&reading, "", &sink);
    }
}

int LLVMFuzzerInitialize(G_GNUC_UNUSED int *argc, G_GNUC_UNUSED char ***argv)
{
    live_ruby_start("test/fixtures/heap.rb", "holders", "14", read_heap);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    live_ruby_read(data, size, read_heap);
    return 0;
}
