/* The reads through which the decoders in bpf/runtimes see a target when they run in the daemon. */
#include "bpf/runtimes/peek.h"

#include "target/target.h"

int peek(struct target *target, __u64 address, void *ret, size_t size)
{
    return target_read(target, address, ret, size);
}

int peek_string(struct target *target, __u64 address, char *ret, size_t size)
{
    int r = target_read_string(target, address, ret, size);

    return r == -ENAMETOOLONG ? (int)size - 1 : r;
}
