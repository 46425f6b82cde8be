#include "kernel/requirements.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "base/error.h"

#define OLDEST_MAJOR 5
#define OLDEST_MINOR 10
// From this level on, Debian's and Ubuntu's kernels do not accept CAP_PERFMON.
#define PARANOID_NEEDS_ADMIN 3

static bool has_capability(unsigned int capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

static long perf_paranoia(void)
{
    g_autofree char *text = NULL;

    if (!g_file_get_contents("/proc/sys/kernel/perf_event_paranoid", &text, NULL, NULL))
        return 0;
    return strtol(text, NULL, 10);
}

bool requirements_check_privileges(GError **error)
{
    if (has_capability(CAP_SYS_ADMIN))
        return true;
    if (!has_capability(CAP_BPF) || !has_capability(CAP_PERFMON)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_DENIED,
                    "sampling needs root: run rbloupe with sudo, or grant it CAP_BPF, CAP_PERFMON, "
                    "CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
        return false;
    }
    if (perf_paranoia() >= PARANOID_NEEDS_ADMIN) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_DENIED,
                    "kernel.perf_event_paranoid is %ld, at which CAP_PERFMON is not enough: grant "
                    "CAP_SYS_ADMIN, or set it to 2",
                    perf_paranoia());
        return false;
    }
    return true;
}

bool requirements_check_reading(GError **error)
{
    if (has_capability(CAP_SYS_PTRACE) &&
        (has_capability(CAP_DAC_READ_SEARCH) || has_capability(CAP_DAC_OVERRIDE)))
        return true;
    g_set_error(error, RBLOUPE_ERROR, ERROR_DENIED,
                "other users' processes cannot be read: run rbloupe with sudo, or grant it "
                "CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
    return false;
}

bool requirements_have_release(long major, long minor)
{
    struct utsname system;
    char *end;

    uname(&system);
    const long major_number = strtol(system.release, &end, 10);
    const long minor_number = *end ? strtol(end + 1, NULL, 10) : 0;
    return major_number > major || (major_number == major && minor_number >= minor);
}

bool requirements_check_release(GError **error)
{
    struct utsname system;

    if (requirements_have_release(OLDEST_MAJOR, OLDEST_MINOR))
        return true;
    uname(&system);
    g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                "Linux %s is too old: upgrade to %d.%d or later", system.release, OLDEST_MAJOR,
                OLDEST_MINOR);
    return false;
}

bool requirements_check_btf(GError **error)
{
    struct btf *btf = btf__load_vmlinux_btf();

    if (!btf) {
        g_set_error(
            error, RBLOUPE_ERROR, ERROR_FAILED,
            "the kernel's BTF is missing (/sys/kernel/btf/vmlinux): use a kernel built with "
            "CONFIG_DEBUG_INFO_BTF=y, and in a container mount /sys");
        return false;
    }
    btf__free(btf);
    return true;
}

// Returns 0 or an errno value.
static int try_loading(const struct bpf_insn *program, size_t length)
{
    const int fd = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "GPL", program, length, NULL);

    if (fd < 0)
        return -fd;
    close(fd);
    return 0;
}

// Lockdown hides a helper from the verifier, which then calls a program that uses it invalid.
// /sys/kernel/security/lockdown would tell too, but few containers have it.
static bool kernel_reads_are_locked_down(void)
{
    static const struct bpf_insn reader[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_10},
        {.code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_1, .imm = -8},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2, .imm = 8},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3},
        {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0},
        {.code = BPF_JMP | BPF_EXIT},
    };
    const size_t length = G_N_ELEMENTS(reader);
    const size_t after_call = 2;

    return try_loading(reader, length) == EINVAL &&
           try_loading(reader + length - after_call, after_call) == 0;
}

static bool check_lockdown(GError **error)
{
    if (!kernel_reads_are_locked_down())
        return true;
    g_set_error(error, RBLOUPE_ERROR, ERROR_DENIED,
                "the kernel is in lockdown at the level 'confidentiality', which forbids BPF to "
                "read kernel memory: boot with lockdown=integrity (see "
                "/sys/kernel/security/lockdown)");
    return false;
}

void requirements_explain(GError **error, int errno_value, const char *action)
{
    if (!requirements_check_privileges(error) || !requirements_check_release(error) ||
        !requirements_check_btf(error) || !check_lockdown(error))
        return;
    if (errno_value == EPERM)
        g_set_error(error, RBLOUPE_ERROR, ERROR_DENIED,
                    "not permitted to %s: root in a user namespace is not enough, and seccomp "
                    "and security modules must allow bpf() and perf_event_open()",
                    action);
    else
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "cannot %s: %s; RBLOUPE_DEBUG=1 shows the details", action,
                    g_strerror(errno_value));
}
