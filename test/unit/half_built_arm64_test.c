// The arm64 code that pushes a frame, as compilers wrote it. This runs on any processor.
#include "bpf/half_built_arm64.h"
#include "unit.h"

#define CODE          0x10000
#define CONTEXT       0x20000
#define FRAME_POINTER (CONTEXT + CONTEXT_FRAME * sizeof(__u64))
#define VALUES        0x30000
#define CALLER        0x40000

#define STORE_EP 0xf9001020 // str x0, [x1, #32]

// Debian 11's libruby 2.7.4, from 0x20e244. The frame is in x2, the caller's in x7, `ec` in x24.
static const uint32_t published_first[] = {
    0xf9000b02,         // str x2, [x24, #16]
    0xf81c80e0,         // stur x0, [x7, #-56]
    0xa9012444,         // stp x4, x9, [x2, #16]
    0xf900145f,         // str xzr, [x2, #40]
    0x710000df,         // cmp w6, #0x0
    0x54000c0d,         // b.le 20e3d8
    0x8b26cca0,         // add x0, x5, w6, sxtw #3
    0xd2800101,         // mov x1, #0x8
    0xd503201f,         // nop
    0xf80084a1,         // str x1, [x5], #8
    0xeb0000bf,         // cmp x5, x0
    0x54ffffc1,         // b.ne 20e268
    0xa9002003,         // stp x3, x8, [x0]
    0xd2800063,         // mov x3, #0x3
    0x91006001,         // add x1, x0, #0x18
    0xf2a22223,         // movk x3, #0x1111, lsl #16
    0xf8010c03,         // str x3, [x0, #16]!
    0xf9000441,         // str x1, [x2, #8]
    0xf9001040,         // str x0, [x2, #32]
    0xf9001841,         // str x1, [x2, #48]
    0xd2800680,         // mov x0, #0x34
    0xa94153f3,         // ldp x19, x20, [sp, #16]
    [101] = 0xaa0503e0, // mov x0, x5
    0x17ffffa6,         // b 20e274
};

// The same library, from 0x21cfa4. All is addressed from the caller's frame, in x22.
static const uint32_t from_the_caller[] = {
    0xf9000a80, // str x0, [x20, #16]
    0xf81c82df, // stur xzr, [x22, #-56]
    0x91006024, // add x4, x1, #0x18
    0xa93deadf, // stp xzr, x26, [x22, #-40]
    0xf81f02df, // stur xzr, [x22, #-16]
    0xa9001438, // stp x24, x5, [x1]
    0xf8010c43, // str x3, [x2, #16]!
    0xf81d02c4, // stur x4, [x22, #-48]
    0xf81e82c2, // stur x2, [x22, #-24]
    0xf81f82c4, // stur x4, [x22, #-8]
    0x36f8107c, // tbz w28, #31, 21d1d8
};

// Debian 12's libruby 3.1.2, from 0x22d3d0. The frame is in x4, the caller's in x6, `ec` in x0.
static const uint32_t filled_first[] = {
    0xd10100c4, // sub x4, x6, #0x40
    0xf94004a5, // ldr x5, [x5, #8]
    0xf9000428, // str x8, [x1, #8]
    0xf9400c48, // ldr x8, [x2, #24]
    0xf94008a2, // ldr x2, [x5, #16]
    0xb940fc41, // ldr w1, [x2, #252]
    0xf9400449, // ldr x9, [x2, #8]
    0x11000821, // add w1, w1, #0x2
    0x8b21cc61, // add x1, x3, w1, sxtw #3
    0x91010021, // add x1, x1, #0x40
    0xeb01009f, // cmp x4, x1
    0x54000249, // b.ls 22d444
    0x900001a1, // adrp x1, 261000
    0xa9012867, // stp x7, x10, [x3, #16]
    0xd2800067, // mov x7, #0x3
    0x3dc25020, // ldr q0, [x1, #2368]
    0xaa0303e1, // mov x1, x3
    0xf2a22227, // movk x7, #0x1111, lsl #16
    0x9100a062, // add x2, x3, #0x28
    0x3d800060, // str q0, [x3]
    0xf8020c27, // str x7, [x1, #32]!
    0xf81c00c9, // stur x9, [x6, #-64]
    0xa9009482, // stp x2, x5, [x4, #8]
    0xa9018488, // stp x8, x1, [x4, #24]
    0xa902889f, // stp xzr, x2, [x4, #40]
    0xf9001c9f, // str xzr, [x4, #56]
    0xf9000804, // str x4, [x0, #16]
    0xd2800680, // mov x0, #0x34
    0xd65f03c0, // ret
};

static const uint32_t *code;
static size_t code_size;

#define USE_CODE(words) (code = (words), code_size = sizeof(words))

// It takes the place of process/memory.c.
bool memory_read(const struct memory *memory G_GNUC_UNUSED, uint64_t address, void *to, size_t size)
{
    if (address - CODE >= code_size)
        return false;
    memcpy(to, (const char *)code + (address - CODE), size);
    return true;
}

// For a thread that was interrupted before instruction `at`.
static bool is_half_built(size_t at, const __u64 registers[32], __u64 leaf)
{
    struct interrupted state = {.ip = CODE + at * INSTRUCTION_SIZE};
    enum frame_access access = ACCESS_NONE;

    interrupted_save(&state, registers);
    interrupted_rewind(&state);
    for (int i = 0; i < STEPS_AHEAD && access == ACCESS_NONE; i++)
        access = access_next(NULL, &state, leaf, FRAME_POINTER);
    return access == ACCESS_FILLS_FRAME;
}

static void a_frame_is_half_built_from_its_publication_to_its_ep(void **state G_GNUC_UNUSED)
{
    const __u64 frame = CALLER - 56;
    const __u64 registers[32] = {
        [0] = VALUES, [2] = frame, [5] = VALUES, [7] = CALLER, [24] = CONTEXT};

    USE_CODE(published_first);
    assert_false(is_half_built(0, registers, CALLER));
    for (size_t at = 1; at <= 21; at++)
        assert_int_equal(is_half_built(at, registers, frame), at <= 18);
    assert_true(is_half_built(101, registers, frame));
    assert_true(is_half_built(102, registers, frame));
}

static void so_it_is_with_negative_offsets(void **state G_GNUC_UNUSED)
{
    const __u64 frame = CALLER - 56;
    const __u64 registers[32] = {
        [0] = frame, [1] = VALUES, [2] = VALUES, [20] = CONTEXT, [22] = CALLER};

    USE_CODE(from_the_caller);
    assert_false(is_half_built(0, registers, CALLER));
    for (size_t at = 1; at < G_N_ELEMENTS(from_the_caller); at++)
        assert_int_equal(is_half_built(at, registers, frame), at <= 8);
}

static void a_frame_that_is_filled_first_never_is(void **state G_GNUC_UNUSED)
{
    const __u64 frame = CALLER - 64;
    __u64 registers[32] = {[0] = CONTEXT, [1] = CALLER, [3] = VALUES, [4] = CALLER, [6] = CALLER};

    USE_CODE(filled_first);
    assert_false(is_half_built(0, registers, CALLER));
    registers[4] = frame;
    for (size_t at = 1; at < G_N_ELEMENTS(filled_first); at++) {
        registers[1] = at <= 6 ? CALLER : VALUES;
        assert_false(is_half_built(at, registers, at <= 26 ? CALLER : frame));
    }
}

static void each_form_of_store_has_its_address_and_its_width(void **state G_GNUC_UNUSED)
{
    static const struct {
        uint32_t word;
        int x1; // from the frame
        bool fills;
    } stores[] = {
        {0x3d800420, 0, true}, // str q0, [x1, #16]
        {0x3d800420, 8, true},    {0x3d800420, 24, false},
        {0x3c9d0020, 56, true},                           // stur q0, [x1, #-48]
        {0x3c9d0020, 48, false},  {0xad000420, -8, true}, // stp q0, q1, [x1]
        {0xad000420, -16, false}, {0xad3e0420, 96, true}, // stp q0, q1, [x1, #-64]
        {0xad3e0420, 104, false}, {0xfd001020, 0, true},  // str d0, [x1, #32]
        {0xfd001020, -8, false},  {0x6d008420, 0, true},  // stp d0, d1, [x1, #8]
        {0x6d008420, -8, false},  {0xf8010c20, 0, true},  // str x0, [x1, #16]!
        {0xf8008420, 16, true},                           // str x0, [x1], #8
        {0xf8008420, 8, false},   {0xa8810820, 8, true},  // stp x0, x2, [x1], #16
        {0xa8810820, 0, false},   {0xf9000c20, 0, false}, // str x0, [x1, #24]
        {0xf9401020, 0, false},                           // ldr x0, [x1, #32]
        {0xa9410820, 0, false},                           // ldp x0, x2, [x1, #16]
        {0x3dc00420, 0, false},                           // ldr q0, [x1, #16]
        {0xf8226820, -22, false}, // str x0, [x1, x2], whose bits would read as an offset of 38
    };

    for (size_t i = 0; i < G_N_ELEMENTS(stores); i++) {
        const uint32_t words[] = {stores[i].word};
        const __u64 registers[32] = {[1] = CALLER + stores[i].x1};

        USE_CODE(words);
        if (is_half_built(0, registers, CALLER) != stores[i].fills)
            fail_msg("%08x with x1 at %d", stores[i].word, stores[i].x1);
    }
}

static void a_store_counts_only_if_it_is_reached_with_its_base(void **state G_GNUC_UNUSED)
{
    static const struct {
        uint32_t word;
        bool counts;
    } before[] = {
        {0xf9400841, false}, // ldr x1, [x2, #16]
        {0xa94107e0, false}, // ldp x0, x1, [sp, #16]
        {0xd10100c1, false}, // sub x1, x6, #0x40
        {0xf8408420, false}, // ldr x0, [x1], #8
        {0x94000010, false}, // bl
        {0xd63f0040, false}, // blr x2
        {0xd61f0040, false}, // br x2
        {0xd65f03c0, false}, // ret
        {0x14000000, false}, // b to itself
        {0xf9000a62, false}, // str x2, [x19, #16], which sets `ec->cfp`
        {0x3dc00041, true},  // ldr q1, [x2]
        {0x4f000401, true},  // movi v1.4s, #0
        {0xb4000201, true},  // cbz x1
        {0x54000201, true},  // b.ne
    };
    const __u64 registers[32] = {[1] = CALLER, [19] = CONTEXT};

    for (size_t i = 0; i < G_N_ELEMENTS(before); i++) {
        const uint32_t words[] = {before[i].word, STORE_EP};

        USE_CODE(words);
        if (is_half_built(0, registers, CALLER) != before[i].counts)
            fail_msg("after %08x", before[i].word);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_is_half_built_from_its_publication_to_its_ep),
        cmocka_unit_test(so_it_is_with_negative_offsets),
        cmocka_unit_test(a_frame_that_is_filled_first_never_is),
        cmocka_unit_test(each_form_of_store_has_its_address_and_its_width),
        cmocka_unit_test(a_store_counts_only_if_it_is_reached_with_its_base),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
