// A quick hash of a sequence of interned pointers.
#pragma once

#include <stdint.h>

#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

static inline uint64_t hash_add(uint64_t hash, const void *pointer)
{
    return (((hash << 29) | (hash >> 35)) ^ (uintptr_t)pointer) * HASH_MULTIPLIER;
}

static inline uint32_t hash_finish(uint64_t hash)
{
    return (uint32_t)(((hash ^ (hash >> 32)) * HASH_MULTIPLIER) >> 32);
}
