// An array of bits.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

static inline uint8_t *bits_new(size_t count)
{
    return g_malloc0(count / 8 + 1);
}

static inline bool bits_has(const uint8_t *bits, size_t index)
{
    return bits[index / 8] >> index % 8 & 1;
}

static inline void bits_add(uint8_t *bits, size_t index)
{
    bits[index / 8] |= (uint8_t)(1U << index % 8);
}
