/*
 * WebAssembly code, which belongs to the process and not to an isolate, and never moves. V8 keeps
 * it in C++ objects whose layout it does not publish, and which changes with the build's options.
 * So their members are found by what they hold, and each find is checked against what it points to.
 */
#include "runtimes/v8/v8.h"

#define OBJECT_WORDS 96     /* searched for containers */
#define WIRE_BYTES_WORDS 40 /* searched for a module's bytes: fewer than any NativeModule has */
#define MODULES_MAX 64      /* whose names are remembered */
#define NAMES_MAX (2 * MIB)
#define VISITS_MAX (8 * MIB)
#define TREE_DEPTH_MAX 64
#define TIER_MASK 3
#define WASM_MAGIC 0x016d736100 /* "\0asm", version 1 */

enum wasm_kind {
    WASM_FUNCTION,
    WASM_TO_CAPI,
    WASM_TO_JS,
    WASM_STACK_ENTRY
};

static const struct code_class function_classes[] = {
    {"v8", "none", KIND_FUNCTION},
    {"v8", "liftoff", KIND_FUNCTION},
    {"v8", "turbofan", KIND_FUNCTION},
};

struct module {
    uint64_t address;
    struct v8_range bytes;
    wasm_name_list names;
};

struct v8_modules {
    size_t count, names;
    struct module items[MODULES_MAX]; /* oldest first */
};

/* A node of one of libstdc++'s maps. The map's own header has the root as its parent. */
struct tree_node {
    uint64_t color, parent, left, right;
    uint64_t key, values[2];
};

struct walk {
    const struct v8 *v8;
    uint64_t module;        /* whose code is sought; 0 for the wrappers, which have none */
    struct v8_range region; /* the addresses in which it is sought */
    size_t visits;
};

static void remove_module(struct v8_modules *modules, struct module *module)
{
    modules->names -= module->names.count;
    free(module->names.items);
    modules->count--;
    memmove(module, module + 1, (modules->items + modules->count - module) * sizeof(*module));
}

static struct module *find_module(struct v8_modules *modules, uint64_t address)
{
    for (size_t i = 0; modules && i < modules->count; i++)
        if (modules->items[i].address == address)
            return &modules->items[i];
    return NULL;
}

void v8_modules_forget(struct v8_modules *modules, uint64_t address)
{
    struct module *module = find_module(modules, address);

    if (module)
        remove_module(modules, module);
}

void v8_modules_free(struct v8_modules *modules)
{
    for (size_t i = 0; modules && i < modules->count; i++)
        free(modules->items[i].names.items);
    free(modules);
}

/* NativeModule::wire_bytes_ points to the bytes' address and size. Streaming sets it late. */
static bool find_wire_bytes(struct target *target, uint64_t module, struct v8_range *ret)
{
    uint64_t words[WIRE_BYTES_WORDS];

    if (PEEK(target, module, words))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (words[i] && PEEK(target, words[i], *ret) == 0 && ret->size <= UINT32_MAX &&
            v8_word(target, ret->start) == WASM_MAGIC)
            return true;
    return false;
}

static struct module *get_module(const struct v8 *v8, uint64_t address)
{
    struct v8_modules *modules = v8->state->modules = v8->state->modules ?: NEW(struct v8_modules);
    struct module *known = find_module(modules, address), module = {address};

    if (known || !find_wire_bytes(v8->target, address, &module.bytes))
        return known;
    wasm_read_names(v8->target, module.bytes, &module.names);
    modules->names += module.names.count;
    while (modules->count == MODULES_MAX || (modules->count && modules->names > NAMES_MAX))
        remove_module(modules, modules->items);
    modules->items[modules->count] = module;
    return &modules->items[modules->count++];
}

static int compare_indices(const void *a, const void *b)
{
    return COMPARE(((const struct wasm_name *)a)->index, ((const struct wasm_name *)b)->index);
}

static bool is_still_there(const struct v8 *v8, const struct v8_wasm_code *code)
{
    struct v8_wasm_code now;

    return v8_read_wasm_code(v8->target, v8->layout, code->object, &now) == 0 &&
           now.module == code->module && now.start == code->start && now.index == code->index;
}

/* Appends nothing unless the module names the function. */
static void add_function_name(const struct v8 *v8, const struct v8_wasm_code *code,
                              struct buffer *out)
{
    const struct module *module = get_module(v8, code->module);
    const struct wasm_name *name =
        module ? VECTOR_SEARCH(&module->names, &(struct wasm_name){code->index}, compare_indices)
               : NULL;

    if (!name)
        return;

    /* Twice what a symbol holds, so that it is the symbol that cuts and marks a long name. */
    size_t length = MIN(name->length, 2UL * SYMBOL_TEXT_MAX);

    /* V8 frees code before its module's bytes, so if the code is still there the read was good. */
    if (target_read(v8->target, module->bytes.start + name->offset, buffer_reserve(out, length),
                    length) == 0 &&
        is_still_there(v8, code))
        out->size += length;
}

void v8_load_wasm(const struct v8 *v8, const struct v8_wasm_code *code)
{
    unsigned bits = v8->layout->release.WasmCode_kind_bits;
    unsigned kind = code->flags & ((1U << bits) - 1), tier = code->flags >> bits & TIER_MASK;
    /* Releases with a third bit have put the stack entry where the jump table was. */
    unsigned jump_table = WASM_STACK_ENTRY + (bits > 2);
    struct symbol_parts parts = {.class = &v8_stub_class};
    AUTO_BUFFER struct buffer name = {};
    AUTO_FREE char *index =
        code->index == V8_WASM_ANONYMOUS ? xstrdup("<anonymous>") : xprintf("%d", code->index);

    if (kind > jump_table || tier >= ARRAY_SIZE(function_classes) ||
        code->index < V8_WASM_ANONYMOUS) {
        sink_skip(v8->sink, code->start, code->size);
        return;
    }
    buffer_add_text(&name, "JS:");
    if (kind == WASM_FUNCTION) {
        AUTO_FREE char *unnamed = xprintf("wasm-function[%s]", index);
        size_t before = name.size;

        add_function_name(v8, code, &name);
        buffer_add_text(&name, name.size == before ? unnamed : "");
        parts.class = &function_classes[tier];
        parts.method_id = v8_mix(v8_mix(code->module) ^ code->index) ?: 1;
    } else {
        buffer_add_text(&name, kind == jump_table     ? "jump-table"
                               : kind == WASM_TO_CAPI ? "wasm-to-c"
                               : kind == WASM_TO_JS   ? "wasm-to-js"
                                                      : "wasm-stack-entry");
    }

    AUTO_FREE char *ending = xprintf("-%s-%s", index, function_classes[tier].tier);

    buffer_add_text(&name, ending);
    parts.name = name.data;
    parts.name_length = name.size;
    sink_load(v8->sink, code->start, code->size, &parts);
}

static bool may_visit(struct walk *walk)
{
    return ++walk->visits <= VISITS_MAX && !walk->v8->target->error &&
           !sink_is_full(walk->v8->sink);
}

/* Returns whether the object is a WasmCode of the module. `start` is 0 if it is not known. */
static bool visit_code(struct walk *walk, uint64_t object, uint64_t start)
{
    const struct v8 *v8 = walk->v8;
    struct v8_wasm_code code;

    sink_stamp(v8->sink);
    if (v8_read_wasm_code(v8->target, v8->layout, object, &code) || code.module != walk->module ||
        (start && code.start != start))
        return false;
    /* A large module has several regions, and is visited for each. */
    if (code.start - walk->region.start < walk->region.size &&
        code.size <= walk->region.size - (code.start - walk->region.start))
        v8_load_wasm(v8, &code);
    return true;
}

typedef void visitor(struct walk *walk, const struct tree_node *node);

static void walk_tree(struct walk *walk, uint64_t root, visitor *visit)
{
    uint64_t stack[TREE_DEPTH_MAX] = {root};
    struct tree_node node;

    for (size_t depth = 1; depth && depth < TREE_DEPTH_MAX && may_visit(walk);) {
        if (PEEK(walk->v8->target, stack[--depth], node))
            continue;
        visit(walk, &node);
        if (node.left)
            stack[depth++] = node.left;
        if (node.right)
            stack[depth++] = node.right;
    }
}

/* Walks each std::map in the object. A map is known by its root node, which points back at it. */
static void walk_trees(struct walk *walk, uint64_t object, const uint64_t *words, visitor *visit)
{
    const size_t parent = offsetof(struct tree_node, parent);

    for (size_t i = 0; i + 1 < OBJECT_WORDS; i++)
        if (words[i + 1] &&
            v8_word(walk->v8->target, words[i + 1] + parent) == object + i * V8_WORD)
            walk_tree(walk, words[i + 1], visit);
}

/* A node of NativeModule::owned_code_, or of the wrapper cache. */
static void visit_owned_code(struct walk *walk, const struct tree_node *node)
{
    if (node->key && node->key - walk->region.start < walk->region.size)
        visit_code(walk, node->values[0], node->key);
}

static void visit_module(struct walk *walk)
{
    struct target *target = walk->v8->target;
    uint64_t words[OBJECT_WORDS];

    if (PEEK(target, walk->module, words))
        return;
    /* New code waits in a vector, and goes from there to the map. */
    for (size_t i = 0; i + 2 < OBJECT_WORDS; i++) {
        uint64_t at = words[i], end = words[i + 1], capacity = words[i + 2];

        while (at && at < end && end <= capacity && capacity - words[i] <= VISITS_MAX * V8_WORD &&
               may_visit(walk) && visit_code(walk, v8_word(target, at), 0))
            at += V8_WORD;
    }
    if (PEEK(target, walk->module, words) == 0)
        walk_trees(walk, walk->module, words, visit_owned_code);
}

/* A node of WasmCodeManager::lookup_map_, which has the end and the module of each code region. */
static void visit_region(struct walk *walk, const struct tree_node *node)
{
    walk->module = node->values[1];
    walk->region = (struct v8_range){node->key, node->values[0] - node->key};
    if (walk->module && node->values[0] > node->key)
        visit_module(walk);
}

void v8_run_down_wasm(const struct v8 *v8, uint64_t global_state)
{
    struct walk walk = {v8, .region = {0, UINT64_MAX}};
    uint64_t words[OBJECT_WORDS];

    if (!global_state || PEEK(v8->target, global_state, words))
        return;
    walk_trees(&walk, global_state, words, visit_owned_code);
    walk_trees(&walk, global_state, words, visit_region);
}
