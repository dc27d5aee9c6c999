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
     * A rundown after the first may be for lost events that `dropped` does not count, so the caches
     * are not to be trusted. The rundown fills caches of its own, since what it reads now could be
     * wrong for the older events that are still to be decoded.
     */
    if (v8.state->has_run_down)
        v8_forget_all(v8.state);
    v8.state->has_run_down = true;
    v8.state = &state;
    if (v8.layout->global_wasm_state)
        v8_run_down_wasm(&v8, v8_word(v8.target, instance->bias + v8.layout->global_wasm_state));

    int r = v8_run_down_heap(&v8);

    v8_forget_all(&state);
    return r;
}

bool v8_has_code(struct instance *instance)
{
    struct sink sink = {.flags = RECORD_RUNDOWN, .bytes_max = 1};
    const struct v8 v8 = v8_view(instance, &sink);

    if (v8.layout->global_wasm_state)
        v8_run_down_wasm(&v8, v8_word(v8.target, instance->bias + v8.layout->global_wasm_state));

    bool found = v8_heap_has_code(&v8) || sink.records.count;

    record_list_free(&sink.records);
    return found;
}
