#include "ruby/process.h"

#include "base/clock.h"

#define BOOT_ATTEMPTS 20
#define BOOT_PAUSE_US (10 * G_TIME_SPAN_MILLISECOND)
#define BOOT_CPU_NS   (200 * NS_PER_MS) // for all attempts but the last

static struct ruby_vm *attach_while_booting(pid_t pid, const struct ruby_image *image)
{
    const int64_t limit_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + BOOT_CPU_NS;

    for (int attempt = 1;
         attempt < BOOT_ATTEMPTS && clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < limit_ns; attempt++) {
        struct ruby_vm *vm = ruby_vm_attach(pid, image, NULL);
        if (vm)
            return vm;
        g_usleep(BOOT_PAUSE_US);
    }
    return NULL;
}

bool ruby_process_open(struct ruby_process *process, pid_t pid, bool awaits_boot, GError **error)
{
    struct ruby *ruby = &process->ruby;

    *process = (struct ruby_process){.image = ruby_image_find(pid, error)};
    if (!process->image)
        return false;
    if (awaits_boot)
        ruby->vm = attach_while_booting(pid, process->image);
    if (!ruby->vm)
        ruby->vm = ruby_vm_attach(pid, process->image, error);
    if (ruby->vm)
        ruby->memory = memory_open(pid);
    return ruby->vm != NULL;
}

void ruby_process_clear(struct ruby_process *process)
{
    memory_close(&process->ruby.memory);
    g_clear_pointer(&process->ruby.vm, ruby_vm_unref);
    g_clear_pointer(&process->image, ruby_image_unref);
}
