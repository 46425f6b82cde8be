// Where an interpreter can be probed for each kind of event: by USDT, or in its own code.
#pragma once

#include "bpf/events.h"
#include "process/elf_file.h"
#include "ruby/layout.h"

enum site_source {
    SOURCE_NONE,
    SOURCE_USDT,
    SOURCE_UPROBE,
};

struct ruby_site {
    struct probe_place place; // with the file's own address
    uint32_t offset;          // in the file, like `semaphore`, which is 0 if there is none
    uint32_t semaphore;
    uint32_t code; // its first bytes, as the file has them
};

struct ruby_sites {
    bool has_usdt;
    bool has_symbols;
    enum site_source sources[PROBE_KINDS];
    uint32_t count;
    struct ruby_site sites[PROBE_MAX_PLACES];
};

void ruby_sites_find(const struct elf_file *file, const struct ruby_version *version,
                     struct ruby_sites *sites);
// A search takes tens of milliseconds, in which a new Ruby goes unsampled. From now on it is only
// for these kinds: a bit for each.
void ruby_sites_search_only(uint32_t kinds);
