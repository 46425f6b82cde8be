#include "ruby/c_calls.h"

#include "process/control_flow.h"
#include "process/elf_sites.h"

#define MAX_NOTES 16 // of one name

static GArray *new_addresses(void)
{
    return g_array_new(FALSE, FALSE, sizeof(uint64_t));
}

static GArray *addresses_of(const GArray *notes, const char *name)
{
    GArray *addresses = new_addresses();

    for (guint i = 0; i < notes->len && addresses->len < MAX_NOTES; i++) {
        const struct usdt_note *note = &g_array_index(notes, struct usdt_note, i);

        if (g_str_equal(note->provider, "ruby") && g_str_equal(note->name, name))
            g_array_append_val(addresses, note->address);
    }
    return addresses;
}

static void add_calls(const struct elf_file *file, uint64_t note, struct c_call_places *places)
{
    g_autoptr(GArray) calls = control_flow_indirect_calls(file, note);

    for (guint i = 0; i < calls->len && places->entries->len < MAX_NOTES; i++) {
        const struct elf_range call = g_array_index(calls, struct elf_range, i);

        g_array_append_val(places->entries, call.start);
        g_array_append_vals(places->exits, &(uint64_t){call.start + call.size}, 1);
    }
}

static bool follows_any(const struct elf_file *file, uint64_t note, const GArray *returns)
{
    for (guint i = 0; i < returns->len; i++) {
        if (control_flow_reaches(file, g_array_index(returns, uint64_t, i), note))
            return true;
    }
    return false;
}

static bool any_rejoins_at(const struct elf_file *file, const GArray *notes, uint64_t address)
{
    for (guint i = 0; i < notes->len; i++) {
        if (control_flow_rejoin(file, g_array_index(notes, uint64_t, i)) == address)
            return true;
    }
    return false;
}

// A note of a return that follows no call is where the VM unwinds, unless it shares its code with
// the notes of Ruby methods.
static GArray *find_unwindings(const struct elf_file *file, const GArray *notes,
                               const GArray *returns)
{
    g_autoptr(GArray) of_c = addresses_of(notes, "cmethod__return");
    g_autoptr(GArray) of_ruby = addresses_of(notes, "method__entry");
    GArray *unwindings = new_addresses();

    for (guint i = 0; i < of_c->len; i++) {
        const uint64_t note = g_array_index(of_c, uint64_t, i);
        const uint64_t place = control_flow_rejoin(file, note);

        if (place && !follows_any(file, note, returns) && !any_rejoins_at(file, of_ruby, place))
            g_array_append_val(unwindings, place);
    }
    return unwindings;
}

struct c_call_places c_calls_find(const struct elf_file *file, const GArray *notes)
{
    g_autoptr(GArray) entry_notes = addresses_of(notes, "cmethod__entry");
    struct c_call_places places = {new_addresses(), new_addresses()};

    for (guint i = 0; i < entry_notes->len; i++)
        add_calls(file, g_array_index(entry_notes, uint64_t, i), &places);

    g_autoptr(GArray) unwindings = find_unwindings(file, notes, places.exits);
    g_array_append_vals(places.exits, unwindings->data, unwindings->len);
    return places;
}

void c_call_places_clear(struct c_call_places *places)
{
    g_clear_pointer(&places->entries, g_array_unref);
    g_clear_pointer(&places->exits, g_array_unref);
}
