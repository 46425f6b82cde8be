// Reads a history file of version 2, and only those sections that are asked for. It is untrusted.
// Errors say what is wrong with it, as in "it is cut short".
#pragma once

#include "store/record_type.h"
#include "store/row_sink.h"

struct file_source {
    // Fewer bytes at the file's end.
    GBytes *(*read)(const void *data, size_t offset, size_t size, GError **error);
    const void *data;
};

struct file_reader;

bool file_reader_recognises(GBytes *file_start);
// It reads the header, and finds the stacks and the summary there.
struct file_reader *file_reader_open(struct file_source source, GError **error);
void file_reader_free(struct file_reader *reader);

const History__Header *file_reader_header(const struct file_reader *reader);
// NULL if the file has none of that name.
const History__Section *file_reader_section(const struct file_reader *reader, const char *name);
// What file_reader_read() needs while it runs.
int64_t file_reader_memory(const struct file_reader *reader, const History__Section *rows);
// No row is handed on unless all are sound.
bool file_reader_read(const struct file_reader *reader, const History__Section *rows,
                      const struct row_sink *sink, GError **error);
// A new one. NULL, with no error, if the file has none of that type. With a `list`, it may lack
// the requests that are not in that (record_type.h).
void *file_reader_record(const struct file_reader *reader, const struct record_type *type,
                         const void *list, GError **error);

typedef struct file_reader file_reader_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(file_reader_t, file_reader_free)
