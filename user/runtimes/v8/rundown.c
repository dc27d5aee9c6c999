/*
 * Lists the code that a running process has now: first its WebAssembly, then what is on its heaps.
 */
#include "runtimes/v8/v8.h"

int v8_rundown(struct instance *instance, struct sink *sink)
{
    struct v8 v8 = v8_view(instance, sink);
    struct v8_state state = {};
    uint32_t major;

    if (PEEK(v8.target, instance->bias + v8.layout->Version_major, major) ||
        major != v8.layout->release.major)
        return -EFAULT;

    /*
     * The daemon may have lost events that `dropped` does not count, so the caches are not to be
     * trusted. The rundown fills caches of its own, since what it reads now could be wrong for the
     * older events that are still to be decoded.
     */
    v8_forget_all(v8.state);
    v8.state = &state;
    if (v8.layout->global_wasm_state)
        v8_run_down_wasm(&v8, v8_word(v8.target, instance->bias + v8.layout->global_wasm_state));

    int r = v8_run_down_heap(&v8);

    v8_forget_all(&state);
    return r;
}
