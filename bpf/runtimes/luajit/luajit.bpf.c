/*
 * LuaJIT's own calls of mprotect() and munmap(). It makes an area of code executable again as the
 * last step of compiling a trace, and frees its areas only in a flush or when it is closed.
 */
#include "bpf/probe.h"

#include <linux/mman.h>

#include "bpf/runtimes/luajit/trace.h"

/* The jit_State follows the global_State, whose size depends on the release. */
#define GLOBAL_STATE_SIZE_MIN 512
#define GLOBAL_STATE_SIZE_MAX 1024

static __always_inline bool read_jit_state(__u64 address, struct jit_State *ret)
{
    struct lua_State thread;

    return PEEK(NULL, address, *ret) == 0 && ret->cur.gct == 0 && PEEK(NULL, ret->L, thread) == 0 &&
           thread.gct == LUAJIT_THREAD && address - thread.glref >= GLOBAL_STATE_SIZE_MIN &&
           address - thread.glref <= GLOBAL_STATE_SIZE_MAX;
}

/* The caller notes the new protection in its jit_State afterwards, so it has that in a register. */
static __always_inline bool find_jit_state(const struct hit *hit, struct jit_State *ret)
{
#pragma unroll
    for (int i = 0; i < REGISTERS_CALLEE_SAVED; i++)
        if (read_jit_state(register_callee_saved(hit->regs, i), ret))
            return true;
    return false;
}

static __always_inline void on_executable(struct hit *hit, const struct luajit_area *area)
{
    struct jit_State *state = hit->payload + EVENT_PAYLOAD_MAX;
    struct luajit_trace *trace = hit->payload;

    if (!find_jit_state(hit, state)) {
        ask_for_rundown(hit);
        return;
    }
    /* The trace was given up, or it is another area that has been patched. */
    if (!state->cur.traceno || state->cur.mcode - area->start >= area->size)
        return;
    trace->area = area->start;
    luajit_read_trace(NULL, &state->cur, trace);
    emit(hit, __builtin_offsetof(struct luajit_trace, chunk_name) + trace->chunk_name_size,
         trace->start, trace->start + trace->size);
}

static __always_inline void on_hit(struct hit *hit)
{
    struct luajit_area area = {register_argument(hit->regs, 0), register_argument(hit->regs, 1)};
    bool protects = hit->event->site == LUAJIT_PROTECTED;
    struct MCLink link;

    if ((protects && !(register_argument(hit->regs, 2) & PROT_EXEC)) ||
        PEEK(NULL, area.start, link) || link.size != area.size)
        return;
    if (protects) {
        on_executable(hit, &area);
    } else {
        *(struct luajit_area *)hit->payload = area;
        emit(hit, sizeof(area), area.start, area.start + area.size);
    }
}
