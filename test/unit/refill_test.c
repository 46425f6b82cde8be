// Finding where the allocator takes a heap page, in made-up code, and reading made-up pages.
#include <stdlib.h>
#include <unistd.h>

#include "ruby/refill_sites.h"
#include "unit.h"

#define ADDRESS 0x1000

// With Ruby 3.1's offsets: the count is at 4 and the list at 40.
#define X86_LOAD        "\x48\x8b\x50\x28"                     // mov 40(%rax),%rdx
#define X86_ZERO        "\x31\xc9"                             // xor %ecx,%ecx
#define X86_COUNT       "\x66\x89\x48\x04"                     // mov %cx,4(%rax)
#define X86_LIST        "\x48\xc7\x40\x28\x00\x00\x00\x00"     // movq $0,40(%rax)
#define X86_R12_LOAD    "\x49\x8b\x54\x24\x28"                 // mov 40(%r12),%rdx
#define X86_R12_LIST    "\x49\xc7\x44\x24\x28\x00\x00\x00\x00" // movq $0,40(%r12)
#define X86_R12_COUNT   "\x66\x41\xc7\x44\x24\x04\x00\x00"     // movw $0,4(%r12)
#define X86_TEST        "\x48\x85\xc0"                         // test %rax,%rax
#define X86_REFILL      X86_LOAD X86_ZERO X86_COUNT X86_LIST
#define ARM64_LOAD      "\x54\x14\x40\xf9" // ldr x20,[x2,#40]
#define ARM64_LOAD_PAIR "\x40\x50\x42\xa9" // ldp x0,x20,[x2,#32]
#define ARM64_COUNT     "\x5f\x08\x00\x79" // strh wzr,[x2,#4]
#define ARM64_LIST      "\x5f\x14\x00\xf9" // str xzr,[x2,#40]

#define assert_x86(bytes, sites)   assert_sites(INSTRUCTIONS_X86_64, bytes, sizeof(bytes) - 1, sites)
#define assert_arm64(bytes, sites) assert_sites(INSTRUCTIONS_ARM64, bytes, sizeof(bytes) - 1, sites)

static const struct heap_page_layout *page_layout(uint32_t major, uint32_t minor)
{
    return &ruby_layout_nearest(&(struct ruby_version){major, minor, 0})->page;
}

// Each site is written "OFFSET:REGISTER;".
static void assert_sites(enum instruction_set set, const char *bytes, size_t size,
                         const char *expected)
{
    const struct machine_code code = {set, (const uint8_t *)bytes, size, ADDRESS};
    g_autoptr(GArray) sites = refill_sites_in(&code, page_layout(3, 1));
    g_autoptr(GString) text = g_string_new(NULL);

    for (guint i = 0; i < sites->len; i++) {
        const struct refill_site *site = &g_array_index(sites, struct refill_site, i);

        assert_int_equal(site->page.form, OPERAND_REGISTER);
        g_string_append_printf(text, "%d:%d;", (int)(site->address - ADDRESS), site->page.word);
    }
    assert_string_equal(text->str, expected);
}

static void the_site_is_the_first_store_of_each_copy(void **state)
{
    (void)state;
    assert_x86(X86_REFILL, "6:10;");
    assert_x86(X86_R12_LOAD X86_R12_LIST X86_R12_COUNT, "5:3;");
    assert_x86(X86_ZERO X86_COUNT X86_LOAD X86_LIST, "2:10;");
    assert_x86(X86_REFILL "\xc3" X86_REFILL, "6:10;25:10;");
    assert_arm64(ARM64_LOAD ARM64_COUNT ARM64_LIST, "4:2;");
    assert_arm64(ARM64_LOAD_PAIR ARM64_LIST ARM64_COUNT, "4:2;");
}

static void the_jumps_to_a_store_take_its_place(void **state)
{
    (void)state;
    // je past it; then jmp and jne back into it.
    assert_x86(X86_TEST "\x74\x13" X86_REFILL "\xc3", "3:10;");
    assert_x86(X86_TEST "\x74\x13" X86_REFILL "\xc3\xeb\xeb", "3:10;24:10;");
    assert_x86(X86_TEST "\x74\x13" X86_REFILL "\xc3" X86_TEST "\x75\xe8", "3:10;27:10;");
    // A jump that goes by something else may have a page in the register either way.
    assert_x86("\x48\x85\xdb\x74\x13" X86_REFILL, "11:10;");
    assert_x86(X86_TEST "\x74\x13" X86_REFILL "\xc3\x75\xeb", "11:10;");
    assert_x86(X86_TEST "\x74\x14\x58" X86_REFILL, "12:10;"); // pop %rax
}

static void other_x86_code_is_no_site(void **state)
{
    (void)state;
    assert_x86(X86_ZERO X86_COUNT X86_LIST, "");                     // a page is reset
    assert_x86(X86_LOAD X86_ZERO "\xff\xc1" X86_COUNT X86_LIST, ""); // inc %ecx
    assert_x86(X86_LOAD X86_ZERO X86_COUNT "\x48\x89\x70\x28", "");  // mov %rsi,40(%rax)
    assert_x86(X86_LOAD X86_ZERO X86_COUNT X86_R12_LIST, "");        // another page
    assert_x86(X86_LOAD X86_ZERO X86_COUNT "\x58" X86_LIST, "");     // pop %rax
    assert_x86(X86_LOAD X86_ZERO X86_COUNT "\x74\x08" X86_LIST, ""); // je
    assert_x86(X86_ZERO "\xff\xd3" X86_LOAD X86_COUNT X86_LIST, ""); // call *%rbx
    assert_x86("\x48\x8d\x50\x28" X86_ZERO X86_COUNT X86_LIST, "");  // lea 40(%rax),%rdx
}

static void other_arm64_code_is_no_site(void **state)
{
    (void)state;
    assert_arm64(ARM64_COUNT ARM64_LIST, "");
    assert_arm64(ARM64_LOAD "\x41\x08\x00\x79" ARM64_LIST, "");             // strh w1,[x2,#4]
    assert_arm64(ARM64_LOAD ARM64_COUNT "\x5f\x28\x00\xb9", "");            // str wzr,[x2,#40]
    assert_arm64(ARM64_LOAD ARM64_COUNT "\xe2\x03\x00\xaa" ARM64_LIST, ""); // mov x2,x0
    assert_arm64(ARM64_LOAD ARM64_COUNT "\x54\x00\x00\xb4" ARM64_LIST, ""); // cbz x20
    assert_arm64(ARM64_LOAD ARM64_COUNT "\x10\x00\x00\x94" ARM64_LIST, ""); // bl
}

static void a_site_starts_an_instruction(void **state)
{
    (void)state;
    // The load and the first store are the constant of a movabs.
    assert_x86(X86_ZERO "\x48\xbb" X86_LOAD X86_COUNT X86_LIST, "");
    // After what cannot be decoded, only arm64 tells where the next instruction starts.
    assert_x86("\x06" X86_REFILL, "");
    assert_arm64("\xff\xff\xff\xff" ARM64_LOAD ARM64_COUNT ARM64_LIST, "8:2;");
}

// As in Ruby 3.4.
struct descriptor {
    uint16_t slot_size;
    uint16_t total_slots;
    uint16_t free_slots;
    uint64_t others[4];
    uint64_t start;
    uint64_t freelist;
    uint64_t node[2];
};

static bool read_page(const struct heap_page_layout *layout, const void *descriptor,
                      struct fresh_page *fresh)
{
    return walk_fresh_page(&(struct memory){.pid = getpid()}, layout, (uintptr_t)descriptor, fresh);
}

static void only_a_page_with_free_slots_is_fresh(void **state)
{
    (void)state;
    const struct heap_page_layout *layout = page_layout(3, 4);
    const void **body = aligned_alloc(1 << 16, 1 << 16);
    const uint64_t start = (uintptr_t)body + 64;
    const struct descriptor sound = {160, 409, 7, {0}, start, start + 320, {0}};
    const struct descriptor unsound[] = {
        {160, 409, 0, {0}, start, start + 320, {0}},
        {160, 409, 410, {0}, start, start + 320, {0}},
        {160, 410, 7, {0}, start, start + 320, {0}},
        {160, 409, 7, {0}, start, 0, {0}},
        {160, 409, 7, {0}, start, start + 328, {0}},
        {160, 409, 7, {0}, start, start + 409 * 160UL, {0}},
        {160, 409, 7, {0}, 64, 64, {0}},
        {0, 409, 7, {0}, start, start, {0}},
        {41, 409, 7, {0}, start, start, {0}},
    };
    struct fresh_page fresh = {0};

    *body = &sound;
    assert_true(read_page(layout, &sound, &fresh));
    assert_int_equal(fresh.first_slot, start + 320);
    assert_int_equal(fresh.free_slots, 7);
    assert_int_equal(fresh.slot_size, 160);
    assert_false(read_page(layout, NULL, &fresh));
    for (size_t i = 0; i < G_N_ELEMENTS(unsound); i++) {
        *body = &unsound[i];
        assert_false(read_page(layout, &unsound[i], &fresh));
    }
    assert_false(read_page(layout, &sound, &fresh)); // the body is now another's
    free((void *)body);
}

static void old_pages_have_one_size_of_slot(void **state)
{
    (void)state;
    const void **body = aligned_alloc(1 << 14, 1 << 14);
    const uint64_t start = (uintptr_t)body + 8;
    const uint64_t descriptor[HEAP_PAGE_WORDS] = {409 | 3 << 16, 0, 0, start, start + 40};
    struct fresh_page fresh = {0};

    *body = descriptor;
    assert_true(read_page(page_layout(2, 7), descriptor, &fresh));
    assert_int_equal(fresh.free_slots, 3);
    assert_int_equal(fresh.slot_size, 40);
    free((void *)body);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_site_is_the_first_store_of_each_copy),
        cmocka_unit_test(the_jumps_to_a_store_take_its_place),
        cmocka_unit_test(other_x86_code_is_no_site),
        cmocka_unit_test(other_arm64_code_is_no_site),
        cmocka_unit_test(a_site_starts_an_instruction),
        cmocka_unit_test(only_a_page_with_free_slots_is_fresh),
        cmocka_unit_test(old_pages_have_one_size_of_slot),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
