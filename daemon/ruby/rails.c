#include "ruby/rails.h"

#include "process/shortage.h"
#include "ruby/features.h"
#include "ruby/object.h"

// Rails is loaded early, and a count in the target may be anything.
#define MAX_FEATURES 4096

enum rails_use rails_search(struct rails_search *search, const struct ruby *ruby)
{
    if (search->found != RAILS_UNKNOWN || !ruby_vm_is_running(ruby))
        return search->found;

    const unsigned mark = shortage_mark();
    const uint64_t variable = ruby_find_loaded_features(ruby);
    const uint64_t features = memory_word(&ruby->memory, variable);
    const uint64_t count = ruby_count_features(ruby, variable);

    for (; search->next < MIN(count, MAX_FEATURES); search->next++) {
        g_autofree char *path = ruby_string(ruby, ruby_array_at(ruby, features, search->next));

        if (shortage_since(mark))
            return RAILS_UNKNOWN;
        if (path && g_str_has_suffix(path, "/rails/application.rb")) {
            search->found = RAILS_LOADED;
            return search->found;
        }
    }
    if (ruby_vm_is_running(ruby) && !shortage_since(mark))
        search->found = RAILS_ABSENT;
    return search->found;
}
