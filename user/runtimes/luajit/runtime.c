#include "binary/stripped.h"
#include "runtimes/luajit/luajit.h"

#include "runtimes/luajit/luajit.skel.h"

#define VERSION_PREFIX "LuaJIT "

static void read_version(struct elf_file *file, struct build *build)
{
    AUTO_VECTOR address_list places = {};
    char text[32] = "";

    stripped_find_bytes(file, VERSION_PREFIX "2.", strlen(VERSION_PREFIX "2."), &places);
    if (places.count)
        elf_file_read_string(file, places.items[0] + strlen(VERSION_PREFIX), text, sizeof(text));
    text[strspn(text, "0123456789.-beta")] = '\0';
    reason_set(&build->version, "%s", text);
}

/* Only this file's calls go through its pointer, so no other library's reach the probe. */
static int probe_import(struct build *build, struct elf_file *file, const char *name, uint8_t tag)
{
    AUTO_VECTOR address_list sites = {};
    uint64_t pointer;
    int r = elf_file_import_pointer(file, name, &pointer)
                ?: luajit_find_calls_through(file, pointer, &sites);

    if (r < 0 || sites.count == 0)
        return refuse(&build->refusal, -ENOTSUP,
                      "this LuaJIT's calls of %s() cannot be found; it has to be linked with the C "
                      "library dynamically, by GNU ld or gold",
                      name);
    VECTOR_FOREACH (site, &sites)
        r = r ?: build_probe(build, file, *site, tag);
    return r;
}

static int inspect(struct elf_file *file, struct build *build)
{
    struct elf_symbol symbol;

    if (elf_file_symbol(file, "luaJIT_setmode", &symbol) < 0)
        return -ENOENT;
    read_version(file, build);
    if (!luajit_read_layout(file, (void *)build->layout))
        return refuse(&build->refusal, -ENOTSUP,
                      "this LuaJIT's interpreter is not the known one; supported: 2.1 with its JIT "
                      "compiler, LJ_GC64 and unwind tables, which are the defaults");
    return probe_import(build, file, "mprotect", LUAJIT_PROTECTED)
               ?: probe_import(build, file, "munmap", LUAJIT_UNMAPPED);
}

static void decode_trace(struct luajit_state *state, const struct event *event, struct sink *sink)
{
    size_t head_size = offsetof(struct luajit_trace, chunk_name);
    struct luajit_trace trace = {};

    memcpy(&trace, event->payload, MIN(event->size, sizeof(trace)));
    if (event->size > sizeof(trace) || event->size != head_size + trace.chunk_name_size) {
        sink_skip(sink, 0, 0);
        return;
    }
    /* The last traces of an area take the room that was left for stubs. */
    if (trace.area != state->area || trace.start - trace.area < luajit_stub_sizes.in_area_max)
        luajit_load_stubs(trace.area, trace.start, sink);
    state->area = trace.area;
    luajit_load_trace(&trace, sink);
}

static void decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    const struct luajit_area *area = (const void *)event->payload;
    struct luajit_state *state = luajit_state_of(instance);

    if (event->site == LUAJIT_PROTECTED) {
        decode_trace(state, event, sink);
    } else if (event->size == sizeof(*area)) {
        state->area = 0;
        sink_unload(sink, area->start, area->size);
    }
}

static void release(struct instance *instance)
{
    free(luajit_state_of(instance)->threads.items);
    free(instance->state);
}

/*
 * The interpreter's call frame information describes one frame for all of its code. That is not so
 * in the helpers that traces call, or while a trace exits.
 */
static bool read_native_frame(struct unwinding *unwinding, const struct build *build,
                              uint64_t address, const struct machine_frame *frame)
{
    const struct luajit_layout *layout = luajit_layout_of(build);

    return address - layout->interpreter_start >= layout->interpreter_size ||
           (luajit_has_plain_frame(frame) &&
            unwinding_is_after_native_call(unwinding, unwinding->frame.registers[REGISTER_PC]));
}

const struct runtime luajit_runtime = {
    .name = "luajit",
    .bpf_object = luajit_bpf__elf_bytes,
    .inspect = inspect,
    .starts_without_code = true,
    .decode = decode,
    .rundown = luajit_rundown,
    .release = release,
    .unwind = luajit_unwind,
    .read_native_frame = read_native_frame,
    .spell_method = luajit_spell_method,
};
