/*
 * The least that has GDB's JIT interface. For each line of input it registers or unregisters an
 * empty object that many times, and answers.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum action {
    REGISTER = 1,
    UNREGISTER
};

struct entry {
    struct entry *next, *previous;
    const char *object;
    uint64_t size;
};

/* NOLINTBEGIN: the interface has these names */
struct {
    uint32_t version, action;
    struct entry *relevant, *first;
} __jit_debug_descriptor = {1};

void __jit_debug_register_code(void);

__attribute__((noinline)) void __jit_debug_register_code(void)
{
    __asm__ volatile("" : : "r"(__builtin_frame_address(0)) : "memory");
}
/* NOLINTEND */

int main(void)
{
    static struct entry entry = {.object = "", .size = 1};
    char line[32];

    while (fgets(line, sizeof(line), stdin)) {
        for (long count = strtol(line, NULL, 10); count > 0; count--) {
            __jit_debug_descriptor.relevant = &entry;
            __jit_debug_descriptor.first = count % 2 ? NULL : &entry;
            __jit_debug_descriptor.action = count % 2 ? UNREGISTER : REGISTER;
            __jit_debug_register_code();
        }
        puts("done");
        fflush(stdout);
    }
    return 0;
}
