/* V8, as Node.js builds it: JavaScript, regexps and stubs on a moving heap, and WebAssembly. */
#include "runtimes/v8/v8.h"

#include "runtimes/v8/v8.skel.h"

#define PENDING_REGEXPS_MAX 256
#define INTERNAL "_ZN2v88internal"
#define LOG_FUNCTION_COMPILATION(handle)                                                           \
    INTERNAL "8Compiler22LogFunctionCompilationEPNS0_7IsolateENS0_16LogEventListener7CodeTagENS0"  \
             "_" handle "INS0_6ScriptEEENS6_INS0_18SharedFunctionInfoEEENS6_INS0_14FeedbackVector" \
             "EEENS6_INS0_12AbstractCodeEEENS0_8CodeKindEd"
#define GET_CODE INTERNAL "23RegExpMacroAssemblerX647GetCodeENS0_"
#define PUBLISH_CODE INTERNAL "4wasm12NativeModule11PublishCodeE"
#define PUBLISH_CODE_LOCKED                                                        \
    INTERNAL "4wasm12NativeModule17PublishCodeLockedESt10unique_ptrINS1_8WasmCode" \
             "ESt14default_deleteIS4_EE"

/*
 * A hook that tells of new or moved code is needed, in one of its spellings: without it, a range
 * would keep the name of its last owner. `name` is for the message that says so.
 */
static const struct hook {
    const char *name;
    uint16_t since, until; /* major versions; 0 if it has no end */
    enum v8_site site;
    const char *symbols[2];
} hooks[] = {
    {"Compiler::LogFunctionCompilation", 0, 0, V8_FUNCTION_COMPILED,
     .symbols = {LOG_FUNCTION_COMPILATION("6Handle"), LOG_FUNCTION_COMPILATION("12DirectHandle")}},
    {"RegExpMacroAssemblerX64::GetCode", 0, 0, V8_REGEXP_ASSEMBLED,
     .symbols = {GET_CODE "6HandleINS0_6StringEEE",
                 GET_CODE "12DirectHandleINS0_6StringEEENS_4base5FlagsINS0_10RegExpFlagEiiEE"}},
    {"Code::FlushICache", 0, 0, V8_CODE_BUILT, .symbols = {"_ZNK2v88internal4Code11FlushICacheEv"}},
    {"InstructionStream::Relocate", 0, 11, V8_MOVED,
     .symbols = {INTERNAL "17InstructionStream8RelocateEl"}},
    {"InstructionStream::Relocate", 12, 0, V8_MOVED_IN_ALLOCATION,
     .symbols = {INTERNAL "17InstructionStream8RelocateERNS0_21WritableJitAllocationEl"}},
    {"Isolate::Deinit", 0, 0, V8_ISOLATE_ENDED, .symbols = {INTERNAL "7Isolate6DeinitEv"}},
    {"NativeModule::PublishCode", 0, 0, V8_WASM_PUBLISHED,
     .symbols = {PUBLISH_CODE "NS1_19UnpublishedWasmCodeE",
                 PUBLISH_CODE "St10unique_ptrINS1_8WasmCodeESt14default_deleteIS4_EEPNS1_18As"
                              "sumptionsJournalE"}},
    {"NativeModule::PublishCode", 0, 0, V8_WASM_BATCH_PUBLISHED,
     .symbols = {PUBLISH_CODE "NS_4base6VectorINS1_19UnpublishedWasmCodeEEE",
                 PUBLISH_CODE "NS_4base6VectorISt10unique_ptrINS1_8WasmCodeESt14default_delet"
                              "eIS6_EEEE"}},
    /* Some builds inline this into those two, so it serves only for jump tables. */
    {NULL, 0, 0, V8_WASM_TABLE_PUBLISHED,
     .symbols = {PUBLISH_CODE_LOCKED, PUBLISH_CODE_LOCKED "PNS1_18AssumptionsJournalE"}},
    {"WasmEngine::LogWrapperCode", 13, 0, V8_WASM_WRAPPER_MADE,
     .symbols = {INTERNAL "4wasm10WasmEngine14LogWrapperCodeEPNS1_8WasmCodeE"}},
    {"WasmEngine::FreeNativeModule", 0, 0, V8_WASM_MODULE_FREED,
     .symbols = {INTERNAL "4wasm10WasmEngine16FreeNativeModuleEPNS1_12NativeModuleE"}},

    {NULL, 0, 0, V8_WASM_FREED, .symbols = {INTERNAL "4wasm8WasmCodeD1Ev"}},
    /* For builds that inline the destructor, and have no other way to tell of freed pages. */
    {NULL, 0, 11, V8_WASM_SPACE_FREED,
     .symbols = {INTERNAL "4wasm15WasmCodeManager16FreeNativeModuleENS_4base6VectorINS0_13"
                          "VirtualMemoryEEEm"}},
    {NULL, 0, 11, V8_PAGE_SWEPT,
     .symbols = {INTERNAL "18CodeObjectRegistry16ReinitializeFromEOSt6vectorImSaImEE"}},
    {NULL, 0, 11, V8_RANGE_SWEPT,
     .symbols = {INTERNAL "15ThreadIsolation16JitPageReference27UnregisterAllocationsExcept"
                          "EmmRKSt6vectorImSaImEE"}},
    {NULL, 0, 11, V8_CHUNK_FREED,
     .symbols = {INTERNAL "15MemoryAllocator4FreeENS1_8FreeModeEPNS0_11MemoryChunkE"}},
    {NULL, 12, 0, V8_RANGE_FREED,
     .symbols = {INTERNAL "15ThreadIsolation16JitPageReference15UnregisterRangeEmm"}},
    {NULL, 0, 0, V8_PAGE_FREED, .symbols = {INTERNAL "15ThreadIsolation17UnregisterJitPageEmm"}},
    {NULL, 0, 0, V8_BUILTINS_PLACED,
     .symbols = {INTERNAL "9CodeRange21RemapEmbeddedBuiltinsEPNS0_7IsolateEPKhm"}},
};

static int add_hook(struct elf_file *file, struct build *build, const struct hook *hook)
{
    struct elf_symbol function;

    for (size_t i = 0; i < ARRAY_SIZE(hook->symbols) && hook->symbols[i]; i++)
        if (elf_file_symbol(file, hook->symbols[i], &function) == 0)
            return (hook->site == V8_BUILTINS_PLACED ? build_probe_returns : build_probe_entry)(
                build, file, &function, hook->site);
    if (!hook->name)
        return 0;
    return refuse(&build->refusal, -ENOTSUP,
                  "this V8 is stripped of %s; use a build that keeps its symbol table, as those "
                  "from nodejs.org do",
                  hook->name);
}

static int inspect(struct elf_file *file, struct build *build)
{
    const struct v8_layout *layout = (const void *)build->layout;
    int r = v8_read_layout(file, build);
    uint16_t major = layout->release.major;

    for (const struct hook *hook = hooks; r == 0 && hook < hooks + ARRAY_SIZE(hooks); hook++)
        if (major >= hook->since && major <= (hook->until ?: major))
            r = add_hook(file, build, hook);
    if (r < 0)
        return r;
    build->data = v8_list_builtins(file);
    if (!layout->global_wasm_state)
        reason_set(&build->advice, "this V8 is stripped of its local symbols: WebAssembly that is "
                                   "compiled before the probes are in stays unnamed");
    return 0;
}

static void forget_all(struct v8_state *state)
{
    v8_lines_free(state->lines);
    v8_modules_free(state->modules);
    VECTOR_FOREACH (regexp, &state->regexps)
        buffer_free(&regexp->name);
    free(state->regexps.items);
    *state = (struct v8_state){.dropped = state->dropped};
}

static void release(struct instance *instance)
{
    forget_all(instance->state);
    free(instance->state);
}

static struct v8 view(struct instance *instance, struct sink *sink)
{
    instance->state = instance->state ?: NEW(struct v8_state);
    return (struct v8){instance->target, instance->build, (const void *)instance->build->layout,
                       instance->state, sink};
}

/* The event's payload, if it has the size of the type. */
#define PAYLOAD(event, type) ((event)->size == sizeof(type) ? (const type *)(event)->payload : NULL)

static const struct v8_names *names_of(const struct event *event)
{
    const struct v8_names *names = (const void *)event->payload;

    return event->size >= offsetof(struct v8_names, text) && event->size == v8_names_size(names)
               ? names
               : NULL;
}

/* BPF cannot fault a page in, and the characters of an external string may be untouched. */
static void load_late(const struct v8 *v8, const struct v8_names *seen)
{
    AUTO_FREE struct v8_copy *copy = xmalloc(sizeof(*copy));
    struct v8_names *names = &copy->names;

    v8_copy_function(&(struct v8_copier){v8->target, v8->layout, copy}, seen->shared,
                     seen->script.object);
    names->code = seen->code;
    names->isolate = seen->isolate;
    if (names->complete && !memcmp(&names->place, &seen->place, sizeof(names->place)))
        v8_load_function(v8, names);
    else
        sink_skip(v8->sink, seen->code.start, seen->code.size);
}

/* Empty if the thread has none. */
static struct buffer take_regexp(struct v8_state *state, uint32_t tid)
{
    VECTOR_FOREACH (regexp, &state->regexps) {
        struct buffer name = regexp->name;

        if (regexp->tid == tid) {
            *regexp = state->regexps.items[--state->regexps.count];
            return name;
        }
    }
    return (struct buffer){};
}

static void on_regexp(const struct v8 *v8, uint32_t tid, const struct v8_names *names)
{
    struct buffer abandoned = take_regexp(v8->state, tid);
    struct v8_pending_regexp regexp = {.tid = tid};

    buffer_free(&abandoned);
    if (names->complete && v8->state->regexps.count < PENDING_REGEXPS_MAX) {
        v8_spell_regexp(v8->layout, names, &regexp.name);
        VECTOR_PUSH(&v8->state->regexps, regexp);
    }
}

static void on_code(const struct v8 *v8, uint32_t tid, const struct v8_code *code)
{
    AUTO_BUFFER struct buffer regexp = take_regexp(v8->state, tid);

    if (v8_kind(code) == v8->layout->kind.regexp)
        v8_load_regexp(v8, code, &regexp);
    else
        v8_load_stub(v8, code);
}

static void on_page_swept(const struct v8 *v8, const struct event *event)
{
    const struct v8_sweep *sweep = (const void *)event->payload;

    if (event->size < offsetof(struct v8_sweep, gaps) || sweep->count > V8_GAPS_MAX ||
        event->size != offsetof(struct v8_sweep, gaps) + sweep->count * sizeof(sweep->gaps[0]))
        return;
    for (uint32_t i = 0; i < sweep->count; i++) {
        uint32_t start = sweep->gaps[i].start, end = sweep->gaps[i].end;

        /* A shorter gap is a header and padding, with no room for another object. */
        if (end <= V8_PAGE_SIZE && start < end && end - start > V8_CODE_ALIGNMENT)
            sink_unload(v8->sink, sweep->page + start, end - start);
    }
}

/* Where V8 has mapped its builtins from the file, the file's symbols already name them. */
static void on_builtins(const struct v8 *v8, uint64_t start)
{
    CLEANUP(mapping_list_free) mapping_list mappings = {};
    const struct mapping *mapping =
        target_mappings(v8->target, &mappings) < 0 ? NULL : mapping_list_find(&mappings, start);

    if (!mapping || mapping->path[0] != '/')
        v8_load_builtins(v8, start);
}

static void decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    const struct v8_wasm_code *wasm = PAYLOAD(event, struct v8_wasm_code);
    const struct v8_range *range = PAYLOAD(event, struct v8_range);
    const struct v8_code *code = PAYLOAD(event, struct v8_code);
    const struct v8_move *move = PAYLOAD(event, struct v8_move);
    const __u64 *address = PAYLOAD(event, __u64);
    const struct v8_names *names = names_of(event);
    const struct v8 v8 = view(instance, sink);
    enum v8_site site = event->site;

    if (v8.state->dropped != event->dropped)
        forget_all(v8.state);
    v8.state->dropped = event->dropped;

    if (site == V8_FUNCTION_COMPILED && names)
        (names->complete ? v8_load_function : load_late)(&v8, names);
    else if (site == V8_REGEXP_ASSEMBLED && names)
        on_regexp(&v8, event->tid, names);
    else if (site == V8_CODE_BUILT && code)
        on_code(&v8, event->tid, code);
    else if ((site == V8_MOVED || site == V8_MOVED_IN_ALLOCATION) && move)
        sink_move(sink, move->from, move->to.start, move->to.size);
    else if ((site == V8_RANGE_FREED || site == V8_PAGE_FREED || site == V8_CHUNK_FREED ||
              site == V8_WASM_SPACE_FREED) &&
             range)
        sink_unload(sink, range->start, range->size);
    else if (site == V8_PAGE_SWEPT || site == V8_RANGE_SWEPT)
        on_page_swept(&v8, event);
    else if (site == V8_ISOLATE_ENDED && address)
        v8_lines_forget(v8.state->lines, *address);
    else if (site == V8_BUILTINS_PLACED && address)
        on_builtins(&v8, *address);
    else if (site >= V8_WASM_PUBLISHED && site <= V8_WASM_WRAPPER_MADE && wasm)
        v8_load_wasm(&v8, wasm);
    else if (site == V8_WASM_FREED && wasm)
        sink_unload(sink, wasm->start, wasm->size);
    else if (site == V8_WASM_MODULE_FREED && address)
        v8_modules_forget(v8.state->modules, *address);
    else
        sink_skip(sink, 0, 0);
}

static int rundown(struct instance *instance, struct sink *sink)
{
    struct v8 v8 = view(instance, sink);
    struct v8_state state = {};
    uint32_t major;

    if (PEEK(v8.target, instance->bias + v8.layout->Version_major, major) ||
        major != v8.layout->release.major)
        return -EFAULT;

    /* What is true now is not to be used for the older events that are still to be decoded. And a
     * rundown may be due to events that the daemon has lost, which `dropped` does not count. */
    forget_all(v8.state);
    v8.state = &state;
    if (v8.layout->global_wasm_state)
        v8_run_down_wasm(&v8, v8_word(v8.target, instance->bias + v8.layout->global_wasm_state));

    int r = v8_run_down_heap(&v8);

    forget_all(&state);
    return r;
}

const struct runtime v8_runtime = {
    .name = "v8",
    .bpf_object = v8_bpf__elf_bytes,
    .inspect = inspect,
    .decode = decode,
    .rundown = rundown,
    .release = release,
    .spell_method = v8_spell_without_tier,
};
