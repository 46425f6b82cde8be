#include "source/requirements.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <bpf/btf.h>

#include "error.h"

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

bool requirements_check_release(GError **error)
{
    struct utsname system;
    char *end;

    uname(&system);
    const long major_number = strtol(system.release, &end, 10);
    const long minor_number = *end ? strtol(end + 1, NULL, 10) : 0;
    if (major_number > OLDEST_MAJOR ||
        (major_number == OLDEST_MAJOR && minor_number >= OLDEST_MINOR))
        return true;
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

void requirements_explain(GError **error, int errno_value, const char *action)
{
    if (!requirements_check_privileges(error) || !requirements_check_release(error) ||
        !requirements_check_btf(error))
        return;
    if (errno_value == EPERM)
        g_set_error(error, RBLOUPE_ERROR, ERROR_DENIED,
                    "not permitted to %s: root in a user namespace is not enough, and seccomp, "
                    "kernel lockdown or a security module must allow bpf() and perf_event_open()",
                    action);
    else
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "cannot %s: %s; RBLOUPE_DEBUG=1 shows the details", action,
                    g_strerror(errno_value));
}
