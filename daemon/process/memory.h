// Another process's memory. It is never stopped, so what is read may be changing.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct memory {
    pid_t pid;
    int file; // its /proc/PID/mem, or 0
};

// Reads need only the pid. But without the file, each gives the process a private copy of any page
// that it shared with its forks. The file stays with the image that the process has now.
struct memory memory_open(pid_t pid);
void memory_close(struct memory *memory);

// All of it or, with errno set, failure.
bool memory_read(const struct memory *memory, uint64_t address, void *to, size_t size);
// As many whole words as can be read from `address` on, up to `count`.
size_t memory_read_words(const struct memory *memory, uint64_t address, uint64_t *to, size_t count);
// 0 if it cannot be read.
uint64_t memory_word(const struct memory *memory, uint64_t address);
// Whether the C string at `address` is `text`.
bool memory_holds_text(const struct memory *memory, uint64_t address, const char *text);
