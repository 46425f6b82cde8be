// Classes and modules: their real names, whatever `name` is overridden to say, and their methods.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "ruby/vm.h"

enum class_naming {
    CLASS_NAMED,
    CLASS_ANONYMOUS, // for now: assigning it to a constant would name it
    CLASS_OF_OBJECT, // the singleton class of one plain object
    CLASS_UNREADABLE,
};

// Sets the way to the name of a class that was named as it was made.
void ruby_class_set_name_path(const struct ruby_layout *layout, struct walk_layout *walk);
// Learns how names are stored, from a class whose name is known, and proves it on that class.
bool ruby_class_calibrate(const struct ruby *ruby, uint64_t klass, const char *name);
// If it is named, sets what goes before its methods' names: "Order#" or "Mailer.".
enum class_naming ruby_class_prefix(const struct ruby *ruby, uint64_t klass, char **prefix);
// A new string; NULL for a singleton class, and for one without a name.
char *ruby_class_name(const struct ruby *ruby, uint64_t klass);
// Whether it is a singleton class that Ruby has made for a class and never shown to the program.
bool ruby_class_is_unseen(const struct ruby *ruby, uint64_t klass);
// The next in the chain of ancestors, or 0.
uint64_t ruby_class_super(const struct ruby *ruby, uint64_t klass);
// The method entry in the class's own table, or 0.
uint64_t ruby_class_method(const struct ruby *ruby, uint64_t klass, uint64_t id);
