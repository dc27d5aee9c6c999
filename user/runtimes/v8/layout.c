/*
 * Node builds V8 with post-mortem metadata: a variable named v8dbg_* for each of many offsets and
 * constants. The rest is placed relative to those, or comes from a table by V8's own version.
 */
#include "base/text.h"
#include "runtimes/v8/v8.h"

#define CONSTANTS_MAX 8192
#define VALUE_MAX 1024 /* of an offset, an index or an instance type that is needed here */
#define SUPPORTED "those of Node 20 to 26 (11.3, 11.8, 12.4, 12.9, 13.6, 14.1, 14.6)"

/* A major release of Node keeps its V8's minor version for life. */
static const struct v8_release releases[] = {
    /* version, ScopeInfo (3), Code (4), WasmCode (4), markers (2) */
    {11, 3, 12, 0, V8_NO_SCOPE, 32, 48, 56, 0, 24, 44, 80, 2, "", ""},
    {11, 8, 12, 0, V8_NO_SCOPE, 24, 40, 44, 0, 24, 44, 80, 2, "", ""},
    {12, 4, 12, 0, 3, 0, 0, 0, 0, 24, 44, 80, 2, "", ""},
    {12, 9, 8, 32, 5, 0, 0, 0, 0, 24, 48, 88, 2, "", ""},
    {13, 6, 8, 32, 5, 0, 0, 0, 1 << 5, 32, 56, 96, 2, "", ">"},
    {14, 1, 8, 32, 5, 0, 0, 0, 1 << 5, 32, 56, 100, 3, "", ">"},
    {14, 6, 8, 32, 5, 0, 0, 0, 1 << 6, 32, 56, 120, 3, "o", "<"},
};

/* What the decoders take for granted. */
static const struct {
    const char *name;
    int32_t value;
} assumptions[] = {
    {"HeapObjectTag", V8_HEAP_OBJECT_TAG},
    {"HeapObjectTagMask", V8_TAG_MASK},
    {"SmiShiftSize", V8_SMI_SHIFT - 1},
    {"CodeKindFieldMask", V8_CODE_KIND_MASK},
    {"IsNotStringMask", -V8_FIRST_NONSTRING_TYPE},
    {"StringRepresentationMask", V8_REPRESENTATION_MASK},
    {"SeqStringTag", V8_SEQUENTIAL},
    {"ConsStringTag", V8_CONS},
    {"ExternalStringTag", V8_EXTERNAL},
    {"SlicedStringTag", V8_SLICED},
    {"ThinStringTag", V8_THIN},
    {"OneByteStringTag", V8_ONE_BYTE},
};

struct metadata {
    struct elf_file *file;
    VECTOR(struct elf_symbol) constants; /* named without their prefix */
    const char *missing;
};

/* A field's or a type's name ends in "__" and a C++ type, which varies. */
static bool find(const struct metadata *metadata, const char *name, int32_t *ret)
{
    VECTOR_FOREACH (constant, &metadata->constants) {
        const char *rest = text_after(constant->name, name);

        if (rest && (!*rest || text_after(rest, "__"))) {
            if (elf_file_read(metadata->file, constant->address, ret, sizeof(*ret)) < 0)
                *ret = 0; /* it is in .bss */
            return true;
        }
    }
    return false;
}

static uint16_t get_or(const struct metadata *metadata, const char *name, uint16_t fallback)
{
    int32_t value;

    return find(metadata, name, &value) && value > 0 && value < VALUE_MAX ? value : fallback;
}

static uint16_t get_either(struct metadata *metadata, const char *name, const char *other)
{
    uint16_t value = get_or(metadata, name, 0) ?: get_or(metadata, other, 0);

    if (!value)
        metadata->missing = name;
    return value;
}

static uint16_t get(struct metadata *metadata, const char *name)
{
    return get_either(metadata, name, name);
}

static uint16_t words_after(uint16_t offset, int count)
{
    return offset + count * V8_WORD;
}

static void read_types(struct metadata *metadata, struct v8_layout *layout)
{
    layout->type.Code = get(metadata, "type_Code");
    layout->type.FixedArray = get(metadata, "type_FixedArray");
    layout->type.FreeSpace = get(metadata, "type_FeedbackVector") + 2; /* Filler is between */
    /* Its size is in words in just those builds, from within Node 24, that omit its type. */
    layout->FreeSpace.size_unit = get_or(metadata, "type_FreeSpace", 0) ? 1 : V8_WORD;
    layout->type.InstructionStream = get(metadata, "type_InstructionStream");
    layout->type.IrRegExpData = get_or(metadata, "type_IrRegExpData", 0);
    layout->type.Map = get(metadata, "type_Map");
    layout->type.ScopeInfo = get(metadata, "type_ScopeInfo");
    layout->type.Script = get(metadata, "type_Script");
    layout->type.SharedFunctionInfo = get(metadata, "type_SharedFunctionInfo");
    layout->Map.instance_type = get(metadata, "class_Map__instance_type");

    /* Four kinds for WebAssembly follow the regexps; 11.x has a fifth before C_WASM_ENTRY. */
    layout->kind.baseline = get(metadata, "CodeKindBaseline");
    layout->kind.maglev = layout->kind.baseline + 1;
    layout->kind.turbofan = layout->kind.baseline + 2;
    layout->kind.c_wasm_entry = layout->kind.baseline - 2;
    layout->kind.js_to_wasm = layout->kind.c_wasm_entry - (layout->release.major == 11 ? 2 : 1);
    layout->kind.regexp = layout->kind.js_to_wasm - 4;
}

static void read_code(struct metadata *metadata, struct v8_layout *layout)
{
    const struct v8_release *release = &layout->release;

    layout->Code.deoptimization_data = get_or(metadata, "class_Code__deoptimization_data", V8_WORD);
    layout->Code.wrapper = get_or(metadata, "class_Code__wrapper", 0);
    layout->Code.instruction_stream =
        release->Code_instruction_stream ?: get(metadata, "class_Code__instruction_stream");
    layout->Code.instruction_start = words_after(layout->Code.instruction_stream, 1);
    layout->Code.flags = release->Code_flags ?: get(metadata, "class_Code__flags");
    layout->Code.instruction_size =
        release->Code_instruction_size ?: get(metadata, "class_Code__instruction_size");
    layout->Code.osr_offset = layout->Code.instruction_size + 3 * sizeof(int32_t);
    layout->InstructionStream.code = V8_WORD;
    layout->InstructionStream.body = get(metadata, "class_InstructionStream__instruction_start");

    layout->FixedArray.length = get(metadata, "class_FixedArrayBase__length");
    layout->FixedArray.data = get(metadata, "class_FixedArray__data");
    layout->DeoptimizationData.shared_info = words_after(
        layout->FixedArray.data, get(metadata, "DeoptimizationDataOptimizationIdIndex") + 1);

    if (layout->type.IrRegExpData) {
        layout->RegExpData.source = get(metadata, "class_RegExpData__source");
        layout->RegExpData.latin1_code =
            words_after(get(metadata, "class_IrRegExpData__capture_name_map"), -2);
    } else {
        layout->RegExpData.source = words_after(layout->FixedArray.data, 1);
        layout->RegExpData.latin1_code = words_after(layout->RegExpData.source, 2);
    }
    layout->RegExpData.flags = words_after(layout->RegExpData.source, 1);
    layout->RegExpData.uc16_code = words_after(layout->RegExpData.latin1_code, 1);
}

static void read_functions(struct metadata *metadata, struct v8_layout *layout)
{
    layout->SharedFunctionInfo.function_data = V8_WORD;
    layout->SharedFunctionInfo.name_or_scope_info =
        get(metadata, "class_SharedFunctionInfo__name_or_scope_info");
    layout->SharedFunctionInfo.script =
        get_either(metadata, "class_SharedFunctionInfo__script",
                   "class_SharedFunctionInfo__script_or_debug_info");
    layout->SharedFunctionInfo.function_literal_id =
        get(metadata, "class_SharedFunctionInfo__flags") + sizeof(int32_t);

    /* The indices count from the word after the object's map. */
    layout->ScopeInfo.context_local_count =
        words_after(V8_WORD, get(metadata, "scopeinfo_idx_ncontextlocals"));
    layout->ScopeInfo.variable_part =
        words_after(V8_WORD, get(metadata, "scopeinfo_idx_first_vars"));

    layout->Script.source = get(metadata, "class_Script__source");
    layout->Script.name = get(metadata, "class_Script__name");
    layout->Script.line_offset = words_after(layout->Script.name, 1);
    layout->Script.column_offset = words_after(layout->Script.name, 2);
    layout->Script.id = words_after(get(metadata, "class_Script__line_ends"), 1);
    /* A WebAssembly script uses the same slot, and only that name is published. */
    layout->Script.infos = get(metadata, "class_Script__wasm_weak_instance_list");

    layout->String.length = get(metadata, "class_String__length");
    layout->String.chars = get(metadata, "class_SeqOneByteString__chars");
    layout->String.first = get(metadata, "class_ConsString__first");
    layout->String.second = get(metadata, "class_ConsString__second");
    layout->String.parent = get(metadata, "class_SlicedString__parent");
    layout->String.offset = get(metadata, "class_SlicedString__offset");
    layout->String.actual = get(metadata, "class_ThinString__actual");
    layout->String.resource = get(metadata, "class_ExternalString__resource");
    layout->String.resource_data = words_after(layout->String.resource, 1);
}

/* A V8 that does not describe these is still served, without lines. */
static struct v8_debug_layout read_debug_layout(struct metadata metadata,
                                                const struct v8_layout *layout)
{
    uint16_t array = layout->FixedArray.data;
    uint16_t wrapper = get_or(&metadata, "class_BytecodeArray__wrapper", 0);
    struct elf_symbol sizes;
    struct v8_debug_layout debug = {
        .ByteArray = get(&metadata, "type_ByteArray"),
        .TrustedByteArray = get_either(&metadata, "type_TrustedByteArray", "type_ByteArray"),
        .BytecodeArray = get(&metadata, "type_BytecodeArray"),
        .Code_position_table = words_after(layout->Code.deoptimization_data, 1),
        /* Without a wrapper, it follows the constants and the handlers. */
        .BytecodeArray_position_table = wrapper ? words_after(wrapper, 1) : words_after(array, 2),
        .BytecodeArray_data = get(&metadata, "class_BytecodeArray__data"),
        .literals = words_after(array, get(&metadata, "DeoptimizationDataLiteralArrayIndex")),
        .inlining_positions =
            words_after(array, get(&metadata, "DeoptimizationDataInliningPositionsIndex")),
        .JSFunction_shared = get(&metadata, "class_JSFunction__shared"),
    };

    if (elf_file_symbol(metadata.file, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE",
                        &sizes) == 0 &&
        sizes.size / V8_OPERAND_SCALES <= UINT8_MAX) {
        debug.kBytecodeSizes = sizes.address;
        debug.bytecodes = sizes.size / V8_OPERAND_SCALES;
    }
    debug.is_known = !metadata.missing;
    return debug;
}

static int read_version_part(struct elf_file *file, const char *name, uint32_t *ret)
{
    struct elf_symbol symbol;

    return elf_file_symbol(file, name, &symbol)
               ?: elf_file_read(file, symbol.address, ret, sizeof(*ret));
}

static int read_release(struct elf_file *file, struct build *build, struct v8_layout *layout)
{
    struct elf_symbol symbol;
    uint32_t major = 0, minor = 0;

    if (elf_file_symbol(file, "_ZN2v88internal7Version6major_E", &symbol) < 0 ||
        elf_file_read(file, symbol.address, &major, sizeof(major)) < 0 ||
        read_version_part(file, "_ZN2v88internal7Version6minor_E", &minor) < 0)
        return refuse(&build->refusal, -ENOTSUP,
                      "this V8 is stripped of its version; use a build that keeps its symbol "
                      "table, as those from nodejs.org do");
    layout->Version_major = symbol.address;
    reason_set(&build->version, "%u.%u", major, minor);
    for (size_t i = 0; i < ARRAY_SIZE(releases); i++) {
        if (releases[i].major == major && releases[i].minor == minor) {
            layout->release = releases[i];
            return 0;
        }
    }
    return refuse(&build->refusal, -ENOTSUP, "V8 %u.%u is not supported; supported: " SUPPORTED,
                  major, minor);
}

static int read_metadata(struct metadata *metadata, struct v8_layout *layout,
                         struct reason *refusal)
{
    int32_t value;

    if (find(metadata, "TaggedSize", &value) && value != V8_WORD)
        return refuse(refusal, -ENOTSUP,
                      "this V8 is built with pointer compression, which is not supported; use a "
                      "default build of Node");
    for (size_t i = 0; i < ARRAY_SIZE(assumptions); i++)
        if (!find(metadata, assumptions[i].name, &value) || value != assumptions[i].value)
            return refuse(refusal, -ENOTSUP, "this V8 has an unknown layout: v8dbg_%s is not %d",
                          assumptions[i].name, assumptions[i].value);
    read_types(metadata, layout);
    read_code(metadata, layout);
    read_functions(metadata, layout);
    if (metadata->missing)
        return refuse(refusal, -ENOTSUP,
                      "this V8 has an unknown layout: v8dbg_%s is missing or out of range",
                      metadata->missing);
    layout->debug = read_debug_layout(*metadata, layout);
    return 0;
}

int v8_read_layout(struct elf_file *file, struct build *build)
{
    struct v8_layout *layout = (void *)build->layout;
    struct metadata metadata = {.file = file};
    struct elf_symbol symbol;

    for (size_t position = 0; elf_file_next_symbol(file, &position, &symbol);) {
        symbol.name = symbol.name[0] == 'v' ? text_after(symbol.name, "v8dbg_") : NULL;
        if (symbol.name && metadata.constants.count < CONSTANTS_MAX)
            VECTOR_PUSH(&metadata.constants, symbol);
    }
    if (!metadata.constants.count)
        return -ENOENT;

    int r = read_release(file, build, layout) ?: read_metadata(&metadata, layout, &build->refusal);

    free(metadata.constants.items);
    /* Compilers mangle a static in an anonymous namespace in two ways. */
    if (r == 0 && (!elf_file_symbol(file, "_ZN2v88internal4wasm12_GLOBAL__N_117global_wasm_stateE",
                                    &symbol) ||
                   !elf_file_symbol(file, "_ZN2v88internal4wasm12_GLOBAL__N_1L17global_wasm_stateE",
                                    &symbol)))
        layout->global_wasm_state = symbol.address;
    return r;
}
