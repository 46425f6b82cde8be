// The seed of elf_fuzz.c: a few kilobytes with what rbloupe looks for in a Ruby and in a library.
const char ruby_version[16] = "3.3.0";
void *rb_cObject;
void *ruby_current_vm_ptr;
extern char **environ;

#define USDT(name, arguments)                                                                      \
    __asm__ volatile("990: nop\n.pushsection .note.stapsdt,\"\",%note\n.balign 4\n"                \
                     ".4byte 8, 992f-991f, 3\n.asciz \"stapsdt\"\n"                                \
                     "991: .8byte 990b, 0, semaphore\n"                                            \
                     ".asciz \"ruby\", \"" name "\", \"" arguments "\"\n"                          \
                     "992: .balign 4\n.popsection")

__attribute__((used)) static unsigned short semaphore = 1;

int require_internal(int (*callback)(volatile char *), int count)
{
    volatile char buffer[200];

    USDT("require__entry", "8@%rax 8@-16(%rbp) -4@%edx");
    while (count-- && callback(buffer))
        USDT("raise", "8@%rdi");
    return environ != 0;
}

int mangled(int (*callback)(int)) __asm__("_ZN4acme7invoice5totalIiEEvT_");
int mangled(int (*callback)(int))
{
    USDT("gc__mark__begin", "");
    return callback(1) + callback(2);
}
