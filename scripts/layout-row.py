#!/usr/bin/env -S gdb -nx -batch -x
"""Usage: layout-row.py FILE

Prints the row of daemon/ruby/layout.c for an x86-64 build of Ruby 3.4 or later. FILE is its
libruby, or the program that Ruby is linked into, with DWARF.

Prints no row if a member has vanished, or has moved from where rbloupe's code takes it to be, but a
line for each such member. docs/ruby-versions.md says what to do then.
"""

import re
import sys
from pathlib import Path
from typing import NamedTuple, Union

import gdb

Row = dict[str, Union[int, bool, str, "Row"]]

WORD = 8
GC_RUNNING = 0x20
LINE_WIDTH = 100
LAYOUT_HEADER = Path(__file__).resolve().parent.parent / "daemon/ruby/layout.h"
HEXADECIMAL = ("_mask", "_flag", "old_flags")

VM = "struct rb_vm_struct"
RACTOR = "struct rb_ractor_struct"
THREAD = "struct rb_thread_struct"
CONTEXT = "struct rb_execution_context_struct"
FRAME = "struct rb_control_frame_struct"
BODY = "struct rb_iseq_constant_body"
DEFINITION = "struct rb_method_definition_struct"
CLASS = "struct rb_classext_struct"
OBJSPACE = "struct rb_objspace"
POOL = "struct rb_heap_struct"
PAGE = "struct heap_page"
CACHE = "struct ractor_newobj_heap_cache"

# What no row can change: for each file, the offsets in words that it takes for granted. A member
# that has had several names has them all, with "|" between.
FIXED_WORDS: dict[str, dict[str, dict[str, int]]] = {
    "bpf/walk/abi.h": {
        "struct RBasic": {"flags": 0, "klass": 1},
        "struct RString": {"len": 2, "as.heap.ptr": 3},
        "struct RArray": {"as.heap.len": 2, "as.ary": 2, "as.heap.ptr": 4},
        "struct RSymbol": {"fstr": 3},
        "struct RTypedData": {"data": 4},
        "struct vm_svar": {"cref_or_me": 1},
        "struct rb_method_entry_struct": {"def": 2, "called_id": 3, "owner": 4},
        DEFINITION: {
            "type": 0, "body.iseq.iseqptr": 1, "body.refined.orig_me": 1, "body.iseq.cref": 2,
            "original_id": 4,
        },
        "struct rb_iseq_struct": {"body": 2},
        BODY: {
            "type": 0, "iseq_encoded": 1, "location.pathobj": 8, "location.label": 10,
            "location.first_lineno": 11,
        },
        CONTEXT: {"vm_stack": 0, "vm_stack_size": 1, "cfp": 2},
        THREAD: {"ractor": 3},
        FRAME: {"pc": 0, "iseq|_iseq": 2, "self": 3, "ep": 4, "jit_return": 6},
    },
    "daemon/ruby/class.c": {"struct rb_id_table": {"capa": 0, "items": 2}},
    "daemon/ruby/ids.c": {"rb_symbols_t": {"last_id|next_id": 0, "ids": 2}},
    "daemon/ruby/iseq.c": {
        "struct iseq_insn_info": {"body": 0, "size": 2, "succ_index_table": 3},
        "struct iseq_insn_info_entry": {"line_no": 0},
        "struct succ_index_table": {"succ_part": 6},
        "struct succ_dict_block": {"bits": 2},
    },
    "daemon/ruby/method.c": {"struct rb_cref_struct": {"klass_or_self": 2}},
    "daemon/ruby/threads.c": {VM: {"ractor.set": 1}, THREAD: {"lt_node": 0, "self": 2}},
    "daemon/ruby/vitals.c": {POOL: {"slot_size": 0}},
    "daemon/ruby/vm.c": {VM: {"self": 0}},
}

# Likewise, the bytes from one member to another.
FIXED_DISTANCES: list[tuple[str, str, str, str, int]] = [
    ("bpf/walk/abi.h", BODY, "type", "iseq_size", 4),
    ("bpf/genuine.h", OBJSPACE, "profile.marking_time_ns", "profile.marking_start_time", 8),
    ("bpf/genuine.h", OBJSPACE, "profile.sweeping_time_ns", "profile.sweeping_start_time", 8),
    ("daemon/ruby/proof.c", BODY, "parent_iseq", "local_iseq", 8),
    ("bpf/walk/abi.h", CONTEXT, "machine.stack_start", "machine.stack_maxsize", 16),
    ("daemon/ruby/calibrate.c", VM, "ractor.main_thread", "ractor.sync.lock_owner", 48),
    ("daemon/ruby/calibrate.c", RACTOR, "threads.running_ec", "threads.main", 8),
    ("daemon/ruby/calibrate.c", THREAD, "scheduler", "name", 16),
    ("daemon/ruby/threads.c", RACTOR, "threads.set", "threads.cnt", 16),
    ("daemon/ruby/threads.c", RACTOR, "threads.set", "threads.sched.running", 72),
    ("daemon/ruby/vitals.c", OBJSPACE, "profile.minor_gc_count", "profile.major_gc_count", 8),
    ("daemon/ruby/vm.c", VM, "orig_progname", "progname", 8),
]

# And the constants of bpf/walk/abi.h.
FIXED_VALUES: dict[str, int] = {
    "RUBY_T_CLASS": 0x02, "RUBY_T_MODULE": 0x03, "RUBY_T_STRING": 0x05, "RUBY_T_ARRAY": 0x07,
    "RUBY_T_DATA": 0x0C, "RUBY_T_SYMBOL": 0x14, "RUBY_T_IMEMO": 0x1A, "RUBY_T_ICLASS": 0x1C,
    "RUBY_T_MOVED": 0x1E, "RUBY_T_MASK": 0x1F, "RUBY_FL_USHIFT": 12,
    "imemo_cref": 1, "imemo_svar": 2, "imemo_ment": 6, "imemo_iseq": 7,
    "RSTRING_NOEMBED": 1 << 13, "RARRAY_EMBED_FLAG": 1 << 13, "RUBY_ENCODING_SHIFT": 22,
    "VM_METHOD_TYPE_ISEQ": 0, "VM_METHOD_TYPE_CFUNC": 1, "VM_METHOD_TYPE_BMETHOD": 4,
    "VM_METHOD_TYPE_REFINED": 11,
    "ISEQ_TYPE_METHOD": 1, "ISEQ_TYPE_BLOCK": 2, "ISEQ_TYPE_CLASS": 3, "ISEQ_TYPE_RESCUE": 4,
    "ISEQ_TYPE_ENSURE": 5, "ISEQ_TYPE_EVAL": 6, "ISEQ_TYPE_MAIN": 7, "ISEQ_TYPE_PLAIN": 8,
    "VM_ENV_FLAG_LOCAL": 0x02, "VM_FRAME_FLAG_BMETHOD": 0x40, "VM_FRAME_MAGIC_MASK": 0x7FFF0001,
    "VM_FRAME_MAGIC_METHOD": 0x11110001, "VM_FRAME_MAGIC_TOP": 0x44440001,
    "VM_FRAME_MAGIC_CFUNC": 0x55550001, "VM_FRAME_MAGIC_IFUNC": 0x66660001,
    "VM_FRAME_MAGIC_DUMMY": 0x79990001,
    "gc_mode_marking": 1, "gc_mode_sweeping": 2, "RUBY_ID_SCOPE_SHIFT": 4,
}

problems: list[str] = []


class Member(NamedTuple):
    bit: int
    type: gdb.Type


def find_type(name: str) -> gdb.Type | None:
    try:
        return gdb.lookup_type(name).strip_typedefs()
    except gdb.error:
        return None


def find_member(structure: str, names: str) -> Member | None:
    for path in names.split("|"):
        bit, inside = 0, find_type(structure)
        for name in path.split("."):
            fields = inside.fields() if inside is not None and inside.code in (
                gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION) else []
            field = next((field for field in fields if field.name == name), None)
            if field is None:
                break
            bit, inside = bit + field.bitpos, field.type.strip_typedefs()
        else:
            return None if inside is None else Member(bit, inside)
    return None


def has(structure: str, names: str) -> bool:
    return find_member(structure, names) is not None


# What has vanished is noted and counts as 0, so that one run names all of it.
def size(structure: str) -> int:
    found = find_type(structure)
    if found is None:
        problems.append(f"{structure} has vanished")
    return 0 if found is None else found.sizeof


def bit(structure: str, names: str) -> int:
    member = find_member(structure, names)
    if member is None and size(structure):
        problems.append(f"{structure}: {names} has vanished")
    return 0 if member is None else member.bit


def offset(structure: str, names: str) -> int:
    return bit(structure, names) // 8


def distance(structure: str, first: str, second: str) -> int:
    return offset(structure, second) - offset(structure, first)


def value(expression: str) -> int:
    try:
        return int(gdb.parse_and_eval(expression))
    except gdb.error:
        problems.append(f"{expression} has vanished")
        return 0


def expect(file: str, what: str, found: int, assumed: int) -> None:
    if found != assumed:
        problems.append(f"{what} has moved: it is {found}, and {file} assumes {assumed}")


def expect_words(file: str, structure: str, members: dict[str, int]) -> None:
    for names, word in members.items():
        found = offset(structure, names)
        if has(structure, names):
            expect(file, f"{structure}: {names}", found, word * WORD)


def expect_distance(file: str, structure: str, first: str, second: str, assumed: int) -> None:
    found = distance(structure, first, second)
    if has(structure, first) and has(structure, second):
        expect(file, f"{structure}: {second}, from {first},", found, assumed)


def expect_bit(file: str, structure: str, name: str, origin: int, assumed: int) -> None:
    found = bit(structure, name) - origin
    if has(structure, name):
        expect(file, f"{structure}: the bit {name}", found, assumed)


def check_fixed() -> None:
    for file, structures in FIXED_WORDS.items():
        for structure, members in structures.items():
            expect_words(file, structure, members)
    for fixed in FIXED_DISTANCES:
        expect_distance(*fixed)
    for name, assumed in FIXED_VALUES.items():
        known = len(problems)
        found = value(name)
        if len(problems) == known:
            expect("bpf/walk/abi.h", name, found, assumed)
    expect_bit("bpf/walk/abi.h", OBJSPACE, "flags.mode", bit(OBJSPACE, "flags"), 0)


def gc_flag(name: str) -> int:
    return bit(OBJSPACE, f"flags.{name}") - bit(OBJSPACE, "flags")


def version_fields() -> Row:
    row: Row = {"major": value("ruby_api_version[0]"), "minor": value("ruby_api_version[1]")}
    if value("ruby_patchlevel") < 0:
        row["snapshot"] = {
            "date": '"' + gdb.parse_and_eval("ruby_release_date").string() + '"',
            "gc_counts": offset(OBJSPACE, "profile.minor_gc_count"),
            "measure_bit": gc_flag("measure_gc"),
        }
    return row


def id_storage() -> str:
    if find_type("struct id_entry_dir") is None:
        return "IDS_IN_ARRAYS"
    expect_words("daemon/ruby/ids.c", "struct id_entry_dir", {"capa": 0, "entries": 1})
    expect_words("daemon/ruby/ids.c", "struct rb_darray_meta", {"size": 0, "capa": 1})
    expect_words("daemon/ruby/ids.c", "struct sym_id_entry", {"sym": 0, "str": 1})
    return "IDS_IN_DATA"


def object_fields() -> Row:
    return {
        "nil": value("RUBY_Qnil"),
        "old_flags": value("RUBY_FL_PROMOTED"),
        "moved_destination": offset("struct RMoved", "destination"),
        "string_embedded": offset("struct RString", "as.embed.ary"),
        "array_length_mask": value("RARRAY_EMBED_LEN_MASK"),
        "encoding_entry_size": size("struct rb_encoding_entry"),
        # These two changed places within 3.3, and a bit too many costs only some reads.
        "shared_mask": 1 << bit(DEFINITION, "aliased") | 1 << bit(DEFINITION, "no_redef_warning"),
        "definition_serial": offset(DEFINITION, "method_serial"),
        "id_storage": id_storage(),
    }


# The member was renamed when ZJIT ceased to keep it up to date.
def context_machine() -> int:
    if not has(FRAME, "_iseq"):
        return 0
    if find_type("struct zjit_jit_frame") is not None:
        expect_words("bpf/walk/abi.h", "struct zjit_jit_frame", {"pc": 0, "iseq": 1})
    return offset(CONTEXT, "machine.stack_start")


def thread_fields() -> Row:
    return {
        "frame_size": size(FRAME),
        "context_thread": offset(CONTEXT, "thread_ptr"),
        "context_machine": context_machine(),
        "has_ractors": True,
        "vm_main_thread": offset(VM, "ractor.main_thread"),
        "thread_vm": offset(THREAD, "vm"),
        "thread_context": offset(THREAD, "ec"),
        "thread_native": offset(THREAD, "nt"),
        "native_pthread": offset("struct rb_native_thread", "thread_id"),
        "thread_queue_node": offset(THREAD, "sched.node.readyq"),
        "fences_frame_push": True,
        "thread_name_near": offset(THREAD, "name"),
    }


def heap_owner_fields() -> Row:
    if not has(RACTOR, "objspace"):
        return {"vm_heap_near": offset(VM, "gc.objspace")}
    lists = "ractor.sched.running_threads"
    expect_distance("daemon/ruby/calibrate.c", VM, lists, "ractor.sched.timeslice_threads", 16)
    expect_bit("bpf/walk/collector.h", OBJSPACE, "flags.during_global_gc",
               bit(OBJSPACE, "flags.during_gc"), 1)
    return {
        "ractor_heap_near": offset(RACTOR, "objspace"),
        "vm_barriers": distance(VM, lists, "ractor.sched.barrier_serial"),
    }


# Where each Ractor has a heap, the main one's live slots are not the process's.
def live_slot_fields() -> dict[str, int]:
    if has(RACTOR, "objspace"):
        return {}
    return {
        "pool_freed": offset(POOL, "total_freed_objects"),
        "pool_final": offset(POOL, "final_slots_count"),
    }


def collector_fields() -> Row:
    counts = "profile.minor_gc_count"
    pools = find_member(OBJSPACE, "heaps")
    has_wall_time = has(OBJSPACE, "profile.invoke_wall_time")
    expect_distance("daemon/ruby/calibrate.c", OBJSPACE, "profile.invoke_time", counts,
                    (1 + has_wall_time) * WORD)
    return {
        "gc_flags": offset(OBJSPACE, "flags"),
        "gc_running_bit": gc_flag("during_gc"),
        "heap": {
            "pools": offset(OBJSPACE, "heaps"),
            "pool_count": pools.type.range()[1] + 1 if pools else 0,
            "pool_size": size(POOL),
            "slots": offset(POOL, "total_slots"),
            "pool_allocations": offset(POOL, "total_allocated_objects"),
            **live_slot_fields(),
            "has_wall_time": has_wall_time,
            "count": distance(OBJSPACE, counts, "profile.count"),
            "time": distance(OBJSPACE, counts, "profile.marking_time_ns"),
            "sweep_time": distance(OBJSPACE, counts, "profile.sweeping_time_ns"),
            "cause": distance(OBJSPACE, "profile.latest_gc_info", counts),
            # Where walk_gc_flags() puts it.
            "minor_flag": GC_RUNNING << max(gc_flag("during_minor_gc") - gc_flag("during_gc"), 0),
        },
    }


# From 4.1 on, objects are cut from free regions, and these describe only lists of free slots.
def allocator_fields() -> Row:
    if has(PAGE, "free_region"):
        return {}
    expect_words("bpf/heap_page.h", PAGE, {"slot_size": 0})
    return {
        "page": {
            "size_log": value("HEAP_PAGE_ALIGN").bit_length() - 1,
            "has_slot_size": True,
            **{name: offset(PAGE, name)
               for name in ("total_slots", "free_slots", "start", "freelist")},
        },
        "cache": {"pool_size": size(CACHE), "page": offset(CACHE, "using_page"), "is_apart": True},
    }


def code_fields() -> Row:
    return {
        "body_lines": offset(BODY, "insns_info"),
        "body_parent": offset(BODY, "parent_iseq"),
        "line_entry_size": size("struct iseq_insn_info_entry"),
    }


def class_field(name: str) -> int:
    if has("struct RClass", name):
        return offset("struct RClass", name)
    return size("struct RClass") + offset(CLASS, name)


def class_fields() -> Row:
    permanent = "permanent_classpath"
    expect_bit("daemon/ruby/class.c", CLASS, permanent, offset(CLASS, permanent) * 8, 0)
    return {
        "class_storage": "CLASS_IN_FIELDS",
        "singleton_flag": value("RUBY_FL_SINGLETON"),
        "class_super": class_field("super"),
        "class_methods": class_field("m_tbl"),
        "class_attached": class_field("as.singleton_class.attached_object"),
        "class_permanent": class_field(permanent),
        "class_path": class_field("classpath"),
    }


def check_widths(row: Row, widths: dict[str, int]) -> None:
    for name, field in row.items():
        if isinstance(field, dict):
            check_widths(field, widths)
        elif isinstance(field, int) and name in widths and not 0 <= field < 1 << widths[name]:
            problems.append(f"{name} would be {field}, which its type in layout.h cannot hold")


# A field that is 0 or false is left out. Each text ends with a comma.
def texts_of(row: Row) -> list[str]:
    texts: list[str] = []
    for name, field in row.items():
        if isinstance(field, dict):
            inner = texts_of(field)
            inner[0] = f".{name} = {{{inner[0]}"
            inner[-1] = f"{inner[-1][:-1]}}},"
            texts += inner
        elif field is True:
            texts.append(f".{name} = true,")
        elif field or name == "minor":
            texts.append(f".{name} = {field:{'#x' if name.endswith(HEXADECIMAL) else ''}},")
    return texts


def lines_of(row: Row) -> list[str]:
    lines: list[str] = []
    for text in texts_of(row):
        if lines and len(f"{lines[-1]} {text}") <= LINE_WIDTH and "{" not in text:
            lines[-1] += f" {text}"
        else:
            so_far = "".join(lines)
            lines.append(" " * (12 if so_far.count("{") > so_far.count("}") else 8) + text)
    return lines


def fail(lines: list[str]) -> None:
    print(*dict.fromkeys(lines), sep="\n", file=sys.stderr)
    gdb.execute("quit 1")


def main() -> None:
    gdb.execute("set language c")
    program = gdb.current_progspace()
    file = program.filename if program else None
    if file is None:
        fail([__doc__.strip()])
    if find_type(VM) is None:
        fail([f"{file} has no DWARF for Ruby's VM: give the libruby or program that holds the "
              "interpreter, built with -g and not stripped."])
    check_fixed()
    groups = [version_fields(), object_fields(), thread_fields(),
              heap_owner_fields() | collector_fields() | allocator_fields(), code_fields(),
              class_fields()]
    if not problems:
        widths = re.findall(r"uint(\d+)_t (\w+);", LAYOUT_HEADER.read_text())
        for group in groups:
            check_widths(group, {name: int(bits) for bits, name in widths})
    if problems:
        fail(problems)
    print("    {", *(line for group in groups for line in lines_of(group)), "    },", sep="\n")


# gdb exits with 0 after an exception.
try:
    main()
except (gdb.error, OSError) as error:
    fail([str(error)])
