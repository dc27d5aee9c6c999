/*
 * Finds the code on V8's heaps. Their roots and page lists are out of reach, and a walk from object
 * to object would derail while the process runs. So memory is searched for the words that objects
 * of the wanted types begin with, their maps, and each hit is checked through what it points to.
 *
 * Executable memory gives the code. Optimized code knows its function. Sparkplug's code and a
 * regexp's do not, so the rest of the memory is then searched for the objects that own them.
 */
#include "base/text.h"
#include "runtimes/v8/v8.h"

#define CODES_MAX (1 * MIB)
#define PAGE_WORDS (V8_PAGE_SIZE / V8_WORD)
#define OBJECT_WORDS_MAX 16 /* the most words of an object that are looked at */
#define PAGES_AT_ONCE 16384
#define MAP_GUESSES_MAX 65536
#define CODES_AT_ONCE 64 /* that are named from one state of the cache of reads */
#define IRREGEXP 2       /* a regexp's type tag */

/* How sure it is that an object that points to some code is alive. Dead objects still point. */
enum standing {
    UNCLAIMED,
    IN_FREE_SPACE,
    ALLOCATED
};

struct found {
    struct v8_code code;
    uint64_t owner; /* its function or regexp; 0 if there are two of the same standing */
    enum standing standing;
};

/* The pointer by which an owner refers to some code: to the Code, or to its wrapper. */
struct handle {
    uint64_t object;
    struct found *found;
};

struct walk {
    const struct v8 *v8;
    mapping_list mappings;
    struct {
        uint64_t stream, shared, regexp, free_space;
    } maps;
    size_t guesses;
    VECTOR(struct found) codes; /* by address */
    VECTOR(struct handle) handles;
    bool disturbed; /* some code was moved or freed during the walk */

    uint64_t base;
    uint64_t free_until, code_until; /* the ends of the last free block and code that were seen */
    uint64_t words[PAGE_WORDS + OBJECT_WORDS_MAX]; /* a copy of the memory at `base` */
    struct v8_copy copy;
};

typedef void scanner(struct walk *walk, size_t count);

static uint64_t word_at(const uint64_t *object, uint16_t offset)
{
    return offset < OBJECT_WORDS_MAX * V8_WORD ? object[offset / V8_WORD] : 0;
}

/*
 * Gives the scanner each stretch of resident memory, up to the end of its V8 page. Reading the rest
 * would bring it in, and V8 reserves far more than it uses.
 */
static int scan_mapping(struct walk *walk, const struct mapping *mapping, scanner *scan)
{
    const uint64_t page_size = getpagesize();
    struct target *target = walk->v8->target;
    bool resident[PAGES_AT_ONCE];

    for (uint64_t start = mapping->start & -V8_PAGE_SIZE; start < mapping->end;
         start += PAGES_AT_ONCE * page_size) {
        size_t count = MIN(PAGES_AT_ONCE, (mapping->end - start) / page_size);
        int r = target_resident(target, start, count, resident);

        if (r < 0)
            return r;
        for (size_t i = 0, end; i < count; i = end) {
            walk->base = start + i * page_size;
            end = i + 1;
            if (!resident[i] || walk->base < mapping->start)
                continue;
            while (end < count && resident[end] && end * page_size % V8_PAGE_SIZE)
                end++;

            size_t size = (end - i) * page_size;

            memset(walk->words + size / V8_WORD, 0, OBJECT_WORDS_MAX * sizeof(uint64_t));
            if (target_read(target, walk->base, walk->words, size) == 0)
                scan(walk, size / V8_WORD);
        }
    }
    return target->error;
}

static int scan_memory(struct walk *walk, bool executable, scanner *scan)
{
    int r = 0;

    walk->free_until = 0;
    VECTOR_FOREACH (mapping, &walk->mappings) {
        bool anonymous = !mapping->path[0] || text_after(mapping->path, "[anon:");
        bool holds_a_page = roundup(mapping->start, V8_PAGE_SIZE) < mapping->end;

        if (r == 0 && anonymous && mapping->executable == executable &&
            (executable || (mapping->writable && holds_a_page)))
            r = scan_mapping(walk, mapping, scan);
    }
    return r;
}

/* The maps of V8's own types are on one page of the read-only heap, which all isolates share. */
static void find_maps(struct walk *walk)
{
    const struct v8_layout *layout = walk->v8->layout;
    uint16_t regexp_type = layout->type.IrRegExpData ?: layout->type.FixedArray;
    struct target *target = walk->v8->target;
    uint64_t meta_map = v8_field(target, walk->maps.stream, 0);
    uint64_t page = walk->maps.stream & -V8_PAGE_SIZE;
    const struct mapping *mapping = mapping_list_find(&walk->mappings, walk->maps.stream);
    size_t size = mapping ? MIN(mapping->end - page, V8_PAGE_SIZE) : 0;

    if (v8_type(target, layout, meta_map) != layout->type.Map ||
        target_read(target, page, walk->words, size) < 0)
        return;
    for (size_t i = 0; i < size / V8_WORD; i++) {
        uint64_t map = page + i * V8_WORD + V8_HEAP_OBJECT_TAG;
        uint16_t type;

        if (walk->words[i] != meta_map || V8_PEEK(target, map, layout->Map.instance_type, type))
            continue;
        /* Where a type has several maps, the plain one comes first. */
        if (type == layout->type.SharedFunctionInfo && !walk->maps.shared)
            walk->maps.shared = map;
        if (type == layout->type.FreeSpace && !walk->maps.free_space)
            walk->maps.free_space = map;
        if (type == regexp_type && !walk->maps.regexp)
            walk->maps.regexp = map;
    }
}

static bool is_pointer(uint64_t word)
{
    return v8_is_object(word) && word > UINT32_MAX && !(word >> v8_architecture.address_bits);
}

/* Finds the copy of the builtins, and the first InstructionStream, which leads to all the maps. */
static void scan_for_landmarks(struct walk *walk, size_t count)
{
    const struct v8 *v8 = walk->v8;
    const uint64_t *words = walk->words;
    struct v8_code code;

    for (size_t i = 0; i < count; i += getpagesize() / V8_WORD) {
        if (v8_begins_builtins(v8, &words[i])) {
            sink_stamp(v8->sink);
            v8_load_builtins(v8, walk->base + i * V8_WORD);
        }
    }
    for (size_t i = 0; i < count && !walk->maps.stream; i++)
        if (is_pointer(words[i]) &&
            is_pointer(word_at(&words[i], v8->layout->InstructionStream.code)) &&
            ++walk->guesses < MAP_GUESSES_MAX && v8_find_code(v8, walk->base + i * V8_WORD, &code))
            walk->maps.stream = words[i];
}

/* The sweeper marks a free block at its start, and leaves the dead objects in it as they were. */
static void note_free_space(struct walk *walk, size_t index)
{
    uint64_t address = walk->base + index * V8_WORD, word = walk->words[index + 1];
    uint64_t size = (word >> V8_SMI_SHIFT) * walk->v8->layout->FreeSpace.size_unit;

    if (!(uint32_t)word && address % V8_PAGE_SIZE + size <= V8_PAGE_SIZE)
        walk->free_until = MAX(walk->free_until, address + size);
}

static void scan_for_code(struct walk *walk, size_t count)
{
    target_cache(walk->v8->target, true);
    for (size_t i = 0; i < count && walk->codes.count < CODES_MAX; i++) {
        uint64_t address = walk->base + i * V8_WORD;
        struct found found = {};

        if (address < walk->free_until || !walk->words[i])
            continue;
        if (walk->words[i] == walk->maps.free_space)
            note_free_space(walk, i);
        if (walk->words[i] != walk->maps.stream || !v8_find_code(walk->v8, address, &found.code))
            continue;

        /* If this header lies within the code that was found last, that code is dead. */
        if (address < walk->code_until)
            walk->codes.count--;
        walk->code_until = found.code.start + found.code.size;
        VECTOR_PUSH(&walk->codes, found);
    }
    target_cache(walk->v8->target, false);
}

static int compare_handles(const void *a, const void *b)
{
    return COMPARE(((const struct handle *)a)->object, ((const struct handle *)b)->object);
}

static struct found *find_held(const struct walk *walk, uint64_t object, uint32_t kind)
{
    const struct handle *handle =
        VECTOR_SEARCH(&walk->handles, &(struct handle){object}, compare_handles);

    return handle && v8_kind(&handle->found->code) == kind ? handle->found : NULL;
}

static void claim(const struct walk *walk, struct found *found, uint64_t owner)
{
    enum standing standing = owner < walk->free_until ? IN_FREE_SPACE : ALLOCATED;

    if (standing >= found->standing) {
        found->owner = standing > found->standing ? owner : 0;
        found->standing = standing;
    }
}

/* A script lists its functions weakly, so the collector strikes out those that are dead. */
static bool is_listed_by_script(const struct v8 *v8, uint64_t shared)
{
    const struct v8_layout *layout = v8->layout;
    uint64_t script = v8_field(v8->target, shared, layout->SharedFunctionInfo.script);
    uint64_t infos = v8_field(v8->target, script, layout->Script.infos);
    uint32_t id;

    return V8_PEEK(v8->target, shared, layout->SharedFunctionInfo.function_literal_id, id) == 0 &&
           v8_field(v8->target, infos, layout->FixedArray.data + (uint64_t)id * V8_WORD) ==
               (shared | V8_WEAK_TAG);
}

/* Older releases keep a regexp's data in a plain FixedArray, which begins with a type tag. */
static bool is_regexp_data(const struct v8_layout *layout, const uint64_t *object)
{
    return layout->type.IrRegExpData ||
           word_at(object, layout->FixedArray.data) == (uint64_t)IRREGEXP << V8_SMI_SHIFT;
}

static void scan_for_owners(struct walk *walk, size_t count)
{
    const struct v8_layout *layout = walk->v8->layout;
    const uint16_t regexp_codes[] = {layout->RegExpData.latin1_code, layout->RegExpData.uc16_code};
    const __auto_type maps = walk->maps;

    target_cache(walk->v8->target, true);
    for (size_t i = 0; i < count; i++) {
        const uint64_t *object = &walk->words[i];
        uint64_t owner = walk->base + i * V8_WORD + V8_HEAP_OBJECT_TAG;
        struct found *found;

        if (*object == maps.free_space) {
            note_free_space(walk, i);
        } else if (*object == maps.shared) {
            found = find_held(walk, word_at(object, layout->SharedFunctionInfo.function_data),
                              layout->kind.baseline);
            if (found && is_listed_by_script(walk->v8, owner))
                claim(walk, found, owner);
        } else if (*object == maps.regexp && is_regexp_data(layout, object)) {
            for (size_t j = 0; j < ARRAY_SIZE(regexp_codes); j++) {
                found = find_held(walk, word_at(object, regexp_codes[j]), layout->kind.regexp);
                if (found)
                    claim(walk, found, owner);
            }
        }
    }
    target_cache(walk->v8->target, false);
}

static bool needs_owner(const struct v8_layout *layout, const struct v8_code *code)
{
    return v8_kind(code) == layout->kind.baseline || v8_kind(code) == layout->kind.regexp;
}

/* In releases that have code wrappers, a regexp's FixedArray holds that and not the Code. */
static uint64_t handle_of(const struct v8 *v8, const struct v8_code *code)
{
    const struct v8_layout *layout = v8->layout;

    return v8_kind(code) == layout->kind.regexp && layout->Code.wrapper &&
                   !layout->type.IrRegExpData
               ? v8_field(v8->target, code->object, layout->Code.wrapper)
               : code->object;
}

static bool is_owned_by(const struct v8 *v8, const struct v8_code *code, uint64_t owner)
{
    const struct v8_layout *layout = v8->layout;
    uint64_t handle = handle_of(v8, code);

    if (v8_kind(code) == layout->kind.regexp)
        return v8_field(v8->target, owner, layout->RegExpData.latin1_code) == handle ||
               v8_field(v8->target, owner, layout->RegExpData.uc16_code) == handle;
    if (v8_kind(code) == layout->kind.baseline)
        return v8_field(v8->target, owner, layout->SharedFunctionInfo.function_data) == handle;
    return v8_function_of_optimized(v8, code) == owner;
}

static bool is_unchanged(struct walk *walk, const struct v8_code *code)
{
    struct v8_code now;

    if (v8_find_code(walk->v8, code->stream - V8_HEAP_OBJECT_TAG, &now) &&
        now.object == code->object && now.size == code->size && v8_kind(&now) == v8_kind(code))
        return true;
    walk->disturbed = true;
    return false;
}

static bool is_stub(const struct v8_layout *layout, const struct v8_code *code)
{
    return !v8_is_function(layout, code) && v8_kind(code) != layout->kind.regexp;
}

/* Adds a record to the view's sink, unless the names cannot be read. */
static void name_code(const struct v8 *v8, struct v8_copy *copy, struct found *found)
{
    const struct v8_layout *layout = v8->layout;
    const struct v8_code *code = &found->code;
    struct v8_copier copier = {v8->target, layout, copy};
    AUTO_BUFFER struct buffer name = {};

    if (is_stub(layout, code)) {
        v8_load_stub(v8, code);
        return;
    }
    if (!needs_owner(layout, code))
        found->owner = v8_function_of_optimized(v8, code);
    /* Code without an owner is dead, or so new that its event is yet to come. */
    if (!found->owner)
        return;
    if (v8_kind(code) == layout->kind.regexp) {
        v8_copy_regexp(&copier, v8_field(v8->target, found->owner, layout->RegExpData.source),
                       v8_smi(v8_field(v8->target, found->owner, layout->RegExpData.flags)));
        if (copy->names.complete) {
            v8_spell_regexp(layout, &copy->names, &name);
            v8_load_regexp(v8, code, &name);
        }
        return;
    }
    v8_copy_function(&copier, found->owner,
                     v8_field(v8->target, found->owner, layout->SharedFunctionInfo.script));
    copy->names.code = *code;
    if (copy->names.complete)
        v8_load_function(v8, &copy->names);
}

/* A name counts only if the code and its owner are still in place after it was read. */
static void load_some(struct walk *walk, struct found **codes, size_t count)
{
    struct sink *sink = walk->v8->sink, named = {.flags = sink->flags, .bytes_max = SIZE_MAX};
    struct v8 v8 = *walk->v8;
    size_t next = 0;

    named.debug_bytes_max = sink->debug_bytes_max - MIN(sink->bytes, sink->debug_bytes_max);
    v8.sink = &named;
    sink_stamp(&named);
    target_cache(v8.target, true);
    for (size_t i = 0; i < count; i++)
        name_code(&v8, &walk->copy, codes[i]);
    target_cache(v8.target, true);
    for (size_t i = 0; i < count; i++) {
        const struct v8_code *code = &codes[i]->code;
        bool has_name =
            next < named.records.count && named.records.items[next].start == code->start;
        const struct record *record = has_name ? &named.records.items[next++] : NULL;
        bool stub = is_stub(v8.layout, code);

        if (!is_unchanged(walk, code) || !(stub ? has_name : codes[i]->owner))
            continue;
        if (record && (stub || is_owned_by(&v8, code, codes[i]->owner)))
            sink_copy(sink, record);
        else
            sink_skip(sink, code->start, code->size);
    }
    target_cache(v8.target, false);
    record_list_free(&named.records);
}

static void load_all(struct walk *walk, bool owned)
{
    AUTO_VECTOR VECTOR(struct found *) codes = {};

    VECTOR_FOREACH (found, &walk->codes)
        if (needs_owner(walk->v8->layout, &found->code) == owned)
            VECTOR_PUSH(&codes, found);
    for (size_t i = 0; i < codes.count && !sink_is_full(walk->v8->sink); i += CODES_AT_ONCE)
        load_some(walk, codes.items + i, MIN(codes.count - i, CODES_AT_ONCE));
}

static int find_landmarks(struct walk *walk)
{
    return target_mappings(walk->v8->target, &walk->mappings)
               ?: scan_memory(walk, true, scan_for_landmarks);
}

static int walk_heap(struct walk *walk)
{
    const struct v8 *v8 = walk->v8;
    int r = find_landmarks(walk);

    if (r < 0 || !walk->maps.stream)
        return r; /* V8 may have made no code yet */
    find_maps(walk);
    if (!walk->maps.shared || !walk->maps.regexp || !walk->maps.free_space)
        return -EUCLEAN;
    r = scan_memory(walk, true, scan_for_code);
    /* Optimized code is named first, in case the long search for owners runs out of time. */
    load_all(walk, false);
    VECTOR_FOREACH (found, &walk->codes)
        if (needs_owner(v8->layout, &found->code))
            VECTOR_PUSH(&walk->handles, (struct handle){handle_of(v8, &found->code), found});
    VECTOR_SORT(&walk->handles, compare_handles);
    if (r == 0 && walk->handles.count)
        r = scan_memory(walk, false, scan_for_owners);
    load_all(walk, true);
    /* Code that moved before it was named is unnamed at its new place, so ask for another try. */
    return r ?: walk->codes.count == CODES_MAX ? -E2BIG : walk->disturbed ? -EAGAIN : 0;
}

int v8_run_down_heap(const struct v8 *v8)
{
    AUTO_FREE struct walk *walk = NEW(struct walk);

    walk->v8 = v8;

    int r = walk_heap(walk);

    mapping_list_free(&walk->mappings);
    free(walk->codes.items);
    free(walk->handles.items);
    return r;
}

bool v8_heap_has_code(const struct v8 *v8)
{
    AUTO_FREE struct walk *walk = NEW(struct walk);

    walk->v8 = v8;
    find_landmarks(walk);
    mapping_list_free(&walk->mappings);
    return walk->maps.stream;
}
