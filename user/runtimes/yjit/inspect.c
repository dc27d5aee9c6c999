/*
 * Finds YJIT's hooks by their symbols, and its layout in its debug information and its accessors.
 */
#include "base/text.h"
#include "binary/debug_types.h"
#include "runtimes/yjit/yjit.h"

#define SUPPORTED "supported: 3.3 to 4.0"
#define UNSTRIPPED "; use a build that is not stripped, as `make install` leaves it"
#define WORD 8
#define BODY_SIZE_MAX 1024

_Static_assert(sizeof(struct yjit_layout) <= LAYOUT_SIZE_MAX, "BPF has to see all of it");

enum rust_symbol {
    ADD_BLOCK_VERSION,
    ENTRY_STUB_HIT,
    CODEGEN_GLOBALS,
    OPTIONS,
    RUST_SYMBOLS
};

/*
 * Both of Rust's manglings spell a path like this. One adds a hash, and the linker may add a
 * suffix.
 */
static bool is_rust_symbol(const char *name, const char *path)
{
    const char *found = name[0] == '_' ? strstr(name, path) : NULL;
    const char *rest = found ? found + strlen(path) : NULL;

    return rest && (!rest[0] || rest[0] == '.' || text_after(rest, "17h"));
}

/* False unless each stands at exactly one address. */
static bool find_rust_symbols(struct elf_file *file, struct elf_symbol ret[RUST_SYMBOLS])
{
    static const char *const paths[RUST_SYMBOLS] = {
        "4yjit4core17add_block_version", "4yjit4core14entry_stub_hit",
        "4yjit7codegen15CODEGEN_GLOBALS", "4yjit7options7OPTIONS"};
    struct elf_symbol symbol;
    size_t found = 0;

    for (size_t position = 0; elf_file_next_symbol(file, &position, &symbol);) {
        for (size_t i = 0; i < RUST_SYMBOLS; i++) {
            if (!is_rust_symbol(symbol.name, paths[i]))
                continue;
            if (ret[i].name && ret[i].address != symbol.address)
                return false;
            found += !ret[i].name;
            ret[i] = symbol;
        }
    }
    return found == RUST_SYMBOLS;
}

/* `*valid` turns false unless the member is there, and has that size. */
static uint32_t offset_of(struct debug_member outer, const char *name, size_t size, bool *valid)
{
    struct debug_member member = debug_member_find(outer, name);

    *valid &= member.found && member.size == size;
    return member.offset;
}

static struct rust_vec_layout vec_layout_of(struct debug_member vec, bool *valid)
{
    vec.offset = 0;
    return (struct rust_vec_layout){offset_of(vec, "pointer", WORD, valid),
                                    offset_of(vec, "len", WORD, valid), vec.size};
}

static bool read_globals(struct debug_types *types, const struct elf_symbol *symbols,
                         struct yjit_layout *layout)
{
    struct debug_member globals =
                            debug_types_find_rust_struct(types, "yjit::codegen::CodegenGlobals"),
                        options = debug_types_find_rust_struct(types, "yjit::options::Options"),
                        code = debug_member_find(globals, "inline_cb"),
                        shared = debug_member_find(debug_member_find(code, "mem_block"), "pointer");
    uint64_t base = symbols[CODEGEN_GLOBALS].address;
    /* The variable is an Option. With the size of its content, it has no tag ahead of that. */
    bool valid =
        globals.size == symbols[CODEGEN_GLOBALS].size && options.size == symbols[OPTIONS].size;

    layout->inline_cb.mem_block = base + offset_of(code, "mem_block", WORD, &valid);
    layout->inline_cb.freed_pages = base + offset_of(code, "freed_pages", WORD, &valid);
    layout->inline_cb.page_size = base + offset_of(code, "page_size", WORD, &valid);
    layout->inline_cb.write_pos = base + offset_of(code, "write_pos", WORD, &valid);
    layout->outlined_write_pos =
        base + offset_of(debug_member_find(globals, "outlined_cb"), "write_pos", WORD, &valid);
    layout->region_start = offset_of(debug_member_follow(shared), "region_start", WORD, &valid);
    layout->frame_pointer =
        symbols[OPTIONS].address + offset_of(options, "frame_pointer", sizeof(bool), &valid);
    return valid;
}

static bool read_blocks(struct debug_types *types, struct yjit_layout *layout)
{
    struct debug_member block = debug_types_find_rust_struct(types, "yjit::core::Block"),
                        payload = debug_types_find_rust_struct(types, "yjit::core::IseqPayload"),
                        version_map = debug_member_find(payload, "version_map"),
                        dead_blocks = debug_member_find(payload, "dead_blocks");
    bool valid = true;

    layout->Block.iseq = offset_of(block, "iseq", WORD, &valid);
    layout->Block.start_addr = offset_of(block, "start_addr", sizeof(uint32_t), &valid);
    layout->Block.end_addr = offset_of(block, "end_addr", sizeof(uint32_t), &valid);
    layout->IseqPayload.version_map = version_map.offset;
    layout->IseqPayload.dead_blocks = dead_blocks.offset;
    layout->VersionMap = vec_layout_of(version_map, &valid);
    layout->VersionList = vec_layout_of(dead_blocks, &valid); /* it has the same type */
    return valid;
}

/* The offset of the field that a function loads from an iseq's body, or 0. */
static uint32_t field_of_accessor(struct elf_file *file, const char *name)
{
    AUTO_VECTOR operand_list operands = {};
    struct elf_symbol function;
    bool has_body = false;

    if (elf_file_symbol(file, name, &function) < 0)
        return 0;

    AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, &function);

    arch_memory_operands(&code, &operands);
    VECTOR_FOREACH (operand, &operands) {
        if (operand->is_fixed || operand->loaded != WORD)
            continue;
        if (has_body)
            return operand->place < BODY_SIZE_MAX ? operand->place : 0;
        has_body = operand->place == offsetof(struct rb_iseq, body);
    }
    return 0;
}

/* The C structs have no debug information in some builds. */
static bool read_body(struct elf_file *file, struct yjit_layout *layout)
{
    uint32_t label = field_of_accessor(file, "rb_iseq_label"),
             payload = field_of_accessor(file, "rb_iseq_get_yjit_payload");
    struct elf_symbol symbol;
    bool has_rjit_blocks = elf_file_symbol(file, "rb_rjit_enabled", &symbol) == 0;

    /* Before the payload come two entries, each with its count of calls, and then RJIT's word. */
    layout->body.location = label - offsetof(struct rb_iseq_location, label);
    layout->body.yjit_payload = payload;
    layout->body.jit_exception = payload - (2 + has_rjit_blocks) * WORD;
    layout->body.jit_entry = layout->body.jit_exception - 2 * WORD;
    return label > offsetof(struct rb_iseq_location, label) && payload > label + 5 * WORD;
}

static int read_layout(struct elf_file *file, const struct elf_symbol *symbols, struct build *build)
{
    AUTO(debug_types_free) struct debug_types *types = NULL;
    struct yjit_layout *layout = (void *)build->layout;
    int r = debug_types_open(elf_file_descriptor(file), &types);

    elf_file_note_error(file, r);
    if (r == -ENODATA)
        return refuse(&build->refusal, r,
                      "this Ruby has no debug information of its own" UNSTRIPPED);
    if (r < 0)
        return refuse(&build->refusal, r, "cannot read this Ruby's debug information: %m");
    if (!read_globals(types, symbols, layout) || !read_blocks(types, layout) ||
        !read_body(file, layout))
        return refuse(&build->refusal, -ENOTSUP, "the structs of this YJIT are not the known ones");
    return 0;
}

static int check_version(struct elf_file *file, struct build *build)
{
    struct elf_symbol numbers, text;
    int32_t version[2];

    if (elf_file_symbol(file, "ruby_api_version", &numbers) < 0 ||
        elf_file_symbol(file, "rb_iseq_path", &text) < 0 ||
        elf_file_symbol(file, "ruby_version", &text) < 0 ||
        elf_file_read(file, numbers.address, version, sizeof(version)) < 0)
        return -ENOENT;

    char name[16] = "";

    elf_file_read_string(file, text.address, name, sizeof(name));
    name[strspn(name, "0123456789.")] = '\0';
    reason_set(&build->version, "%s", name);
    if (version[0] == 3 ? version[1] == 3 || version[1] == 4 : version[0] == 4 && version[1] == 0)
        return 0;
    return refuse(&build->refusal, -ENOTSUP, "Ruby %d.%d is not supported; " SUPPORTED, version[0],
                  version[1]);
}

int yjit_inspect(struct elf_file *file, struct build *build)
{
    struct elf_symbol symbols[RUST_SYMBOLS] = {}, enabled, entry, unused;
    struct yjit_layout *layout = (void *)build->layout;
    int r = check_version(file, build);

    if (r < 0)
        return r;
    if (elf_file_symbol(file, "rb_yjit_enabled_p", &enabled) < 0 ||
        elf_file_symbol(file, "rb_yjit_iseq_gen_entry_point", &entry) < 0 ||
        (elf_file_symbol(file, "rb_yjit_mark_unused", &unused) < 0 &&
         elf_file_symbol(file, "rb_jit_mark_unused", &unused) < 0) ||
        !find_rust_symbols(file, symbols))
        return refuse(&build->refusal, -ENOTSUP,
                      "this Ruby has no YJIT, or no symbols for it" UNSTRIPPED);
    layout->rb_yjit_enabled_p = enabled.address;
    return read_layout(file, symbols, build)
        ?: build_probe_first_argument(build, file, &symbols[ADD_BLOCK_VERSION], YJIT_BLOCK_ADDED)
        ?: build_probe_entry(build, file, &entry, YJIT_ENTRY_BEGUN)
        ?: build_probe_entry(build, file, &symbols[ENTRY_STUB_HIT], YJIT_ENTRY_BEGUN)
        ?: build_probe_entry(build, file, &unused, YJIT_PAGES_FREED);
}
