// Another process's memory. It is never stopped, so what is read may be changing.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "process/read_budget.h"

#define MEMORY_EXCERPTS     12
#define MEMORY_EXCERPT_SIZE 1024

// A read costs much the same up to a kilobyte, and the parts of one structure mostly lie close
// together, on either side. With these, a piece of work reads around each address, and nothing
// twice.
struct memory_excerpts {
    uint32_t taken; // the only field that must start as 0
    struct memory_excerpt {
        uint64_t start;
        uint64_t size;
        uint8_t bytes[MEMORY_EXCERPT_SIZE];
    } latest[MEMORY_EXCERPTS];
};

struct memory {
    pid_t pid;
    int file;                         // its /proc/PID/mem, or 0
    struct read_account *account;     // that pays for each read; may be NULL
    struct memory_excerpts *excerpts; // may be NULL
};

// Reads need only the pid. But without the file, each gives the process a private copy of any page
// that it shared with its forks. The file stays with the image that the process has now.
struct memory memory_open(pid_t pid);
void memory_close(struct memory *memory);

// All of it or, with errno set, failure. One that says nothing of the process is a shortage too
// (process/shortage.h).
bool memory_read(const struct memory *memory, uint64_t address, void *to, size_t size);
// As many whole words as can be read from `address` on, up to `count`.
size_t memory_read_words(const struct memory *memory, uint64_t address, uint64_t *to, size_t count);
// 0 if it cannot be read.
uint64_t memory_word(const struct memory *memory, uint64_t address);
// Whether the C string at `address` is `text`.
bool memory_holds_text(const struct memory *memory, uint64_t address, const char *text);
