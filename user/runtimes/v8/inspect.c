/* Decides whether a file holds a V8 that can be served, and which of its functions to probe. */
#include "runtimes/v8/v8.h"

#define INTERNAL "_ZN2v88internal"
#define LOG_FUNCTION_COMPILATION(handle)                                                           \
    INTERNAL "8Compiler22LogFunctionCompilationEPNS0_7IsolateENS0_16LogEventListener7CodeTagENS0"  \
             "_" handle "INS0_6ScriptEEENS6_INS0_18SharedFunctionInfoEEENS6_INS0_14FeedbackVector" \
             "EEENS6_INS0_12AbstractCodeEEENS0_8CodeKindEd"
#define PUBLISH_CODE INTERNAL "4wasm12NativeModule11PublishCodeE"
#define PUBLISH_CODE_LOCKED                                                        \
    INTERNAL "4wasm12NativeModule17PublishCodeLockedESt10unique_ptrINS1_8WasmCode" \
             "ESt14default_deleteIS4_EE"

/* Those that are the same on each architecture. */
static const struct v8_hook hooks[] = {
    {"Compiler::LogFunctionCompilation", 0, 0, V8_FUNCTION_COMPILED,
     .symbols = {LOG_FUNCTION_COMPILATION("6Handle"), LOG_FUNCTION_COMPILATION("12DirectHandle")}},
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
    /* Some builds inline this into the two PublishCode(), so it serves only for jump tables. */
    {NULL, 0, 0, V8_WASM_TABLE_PUBLISHED,
     .symbols = {PUBLISH_CODE_LOCKED, PUBLISH_CODE_LOCKED "PNS1_18AssumptionsJournalE"}},
    {"WasmEngine::LogWrapperCode", 13, 0, V8_WASM_WRAPPER_MADE,
     .symbols = {INTERNAL "4wasm10WasmEngine14LogWrapperCodeEPNS1_8WasmCodeE"}},
    {"WasmEngine::FreeNativeModule", 0, 0, V8_WASM_MODULE_FREED,
     .symbols = {INTERNAL "4wasm10WasmEngine16FreeNativeModuleEPNS1_12NativeModuleE"}},

    {NULL, 0, 0, V8_WASM_FREED, .symbols = {INTERNAL "4wasm8WasmCodeD1Ev"}},
    /* V8 11 may inline that destructor, and reports freed code only by whole modules and pages. */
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

/*
 * Code::FlushICache() begins with an instruction that is dear to probe, and may end in a cheap one.
 */
static int probe_flush(struct elf_file *file, struct build *build,
                       const struct elf_symbol *function)
{
    AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, function);
    AUTO_VECTOR call_site_list calls = {};
    struct elf_symbol flush;

    if (elf_file_symbol(file, INTERNAL "21FlushInstructionCacheEPvm", &flush) == 0 &&
        arch_call_sites(&code, flush.address, 0, &calls) == 0 && calls.count == 1)
        return build_probe(build, file, calls.items[0].address, V8_CODE_FLUSHED);
    return build_probe_entry(build, file, function, V8_CODE_BUILT);
}

static int probe(struct elf_file *file, struct build *build, const struct elf_symbol *function,
                 enum v8_site site)
{
    if (site == V8_CODE_BUILT)
        return probe_flush(file, build, function);
    if (site == V8_BUILTINS_PLACED)
        return build_probe_returns(build, file, function, site);
    return build_probe_entry(build, file, function, site);
}

static int add_hook(struct elf_file *file, struct build *build, const struct v8_hook *hook)
{
    uint16_t major = ((const struct v8_layout *)build->layout)->release.major;
    struct elf_symbol function;

    if (major < hook->since || major > (hook->until ?: major))
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(hook->symbols) && hook->symbols[i]; i++)
        if (elf_file_symbol(file, hook->symbols[i], &function) == 0)
            return probe(file, build, &function, hook->site);
    if (hook->name && !build->unhooked.text[0])
        reason_set(&build->unhooked,
                   "this V8 is stripped of %s, so brief code gets no names; install its debug "
                   "symbols and restart jitsymd, or use a build from nodejs.org",
                   hook->name);
    return 0;
}

int v8_inspect(struct elf_file *file, struct build *build)
{
    const struct v8_layout *layout = (const void *)build->layout;
    int r = v8_read_layout(file, build);

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(hooks); i++)
        r = add_hook(file, build, &hooks[i]);
    r = r ?: add_hook(file, build, &v8_architecture.regexp_hook);
    if (r < 0)
        return r;
    build->data = v8_list_builtins(file);
    if (!layout->global_wasm_state)
        reason_set(&build->advice, "this V8 is stripped of its local symbols: WebAssembly that is "
                                   "compiled before the probes are in stays unnamed");
    return 0;
}
