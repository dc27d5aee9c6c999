/* Julia keeps a copy of each object for its own backtraces, and never frees code. */
#include <zlib.h>

#include "base/text.h"
#include "runtimes/orc/orc.h"

#define LIBRARY "libjulia-codegen.so."
#define REGISTRY "_ZL13DebugRegistry" /* points to an object that begins with `objectmap` */
#define SECTIONS_MAX (4 * MIB)

/* An entry of `objectmap`: a section of code, by its address. */
struct section_node {
    struct tree_links links;
    uint64_t address;
    uint64_t object, SectionSize, slide;
    uint64_t section; /* 1.10: the address of its header in the object; 1.12: its index */
};

typedef VECTOR(struct section_node) section_list;

/* JITDebugInfoRegistry::LazyObjectInfo. Julia inflates the data when a backtrace first needs it. */
struct lazy_object {
    uint64_t data, size, capacity;
    uint64_t uncompressedsize; /* 0 if the data is not compressed */
};

/* Reads a node's object, and the index of its section. The caller frees the image in any case. */
typedef int object_reader(struct target *target, const struct section_node *node,
                          struct object_copy **ret, size_t *ret_section);

static int read_image(struct target *target, uint64_t address, uint64_t size,
                      struct object_copy **ret)
{
    if (size > ORC_OBJECT_SIZE_MAX)
        return -E2BIG;
    *ret = orc_image_new(size);
    return target_read(target, address, (*ret)->tail, size);
}

static int read_plain_object(struct target *target, const struct section_node *node,
                             struct object_copy **ret, size_t *ret_section)
{
    struct llvm_binary binary;
    int r = PEEK(target, node->object, binary)
                ?: read_image(target, binary.Buffer.Data, binary.Buffer.Length, ret);
    const char *first = r ? NULL : orc_image_section(*ret, 0);

    if (!first)
        return r ?: -EUCLEAN;
    *ret_section =
        (node->section - binary.Buffer.Data - (first - (*ret)->tail)) / sizeof(Elf64_Shdr);
    return 0;
}

static int read_lazy_object(struct target *target, const struct section_node *node,
                            struct object_copy **ret, size_t *ret_section)
{
    struct lazy_object lazy, again;
    int r = PEEK(target, node->object, lazy) ?: read_image(target, lazy.data, lazy.size, ret);

    *ret_section = node->section;
    if (PEEK(target, node->object, again) == 0 && memcmp(&lazy, &again, sizeof(lazy)) != 0)
        return -EAGAIN;
    if (r || !lazy.uncompressedsize)
        return r;
    if (lazy.uncompressedsize > ORC_OBJECT_SIZE_MAX)
        return -E2BIG;

    AUTO_FREE struct object_copy *packed = *ret;
    uLongf size = lazy.uncompressedsize;

    *ret = orc_image_new(size);
    r = uncompress((Bytef *)(*ret)->tail, &size, (const Bytef *)packed->tail, packed->size);
    return r == Z_OK && size == lazy.uncompressedsize ? 0 : -EUCLEAN;
}

static int load_section(struct target *target, object_reader *read_object,
                        const struct section_node *node, struct sink *sink)
{
    AUTO_FREE struct object_copy *image = NULL;
    Elf64_Shdr section;
    size_t index = 0;
    int r = read_object(target, node, &image, &index);
    const void *header = r < 0 ? NULL : orc_image_section(image, index);

    if (!header)
        return r ?: -EUCLEAN;
    memcpy(&section, header, sizeof(section));
    if (section.sh_size != node->SectionSize)
        return -EUCLEAN;
    orc_image_place_section(image, index, node->address);
    return orc_image_load(image, sink);
}

/* It reads the tree in one quick pass, since an insertion turns nodes about. */
static int list_sections(struct target *target, uint64_t objectmap, section_list *ret)
{
    AUTO_VECTOR address_list unvisited = {};
    struct tree tree;

    if (PEEK(target, objectmap, tree))
        return -EFAULT;
    if (tree.node_count > SECTIONS_MAX)
        return -E2BIG;
    for (VECTOR_PUSH(&unvisited, tree.root); unvisited.count;) {
        uint64_t address = unvisited.items[--unvisited.count];
        struct section_node node;

        if (!address)
            continue;
        if (ret->count > 2 * tree.node_count || PEEK(target, address, node))
            return -EAGAIN;
        VECTOR_PUSH(ret, node);
        VECTOR_PUSH(&unvisited, node.links.left);
        VECTOR_PUSH(&unvisited, node.links.right);
    }
    return ret->count < tree.node_count ? -EAGAIN : 0;
}

static int find_registry(struct target *target, const struct mapping *library, uint64_t *ret)
{
    AUTO_HOST_FILE(file);

    return host_file_open(target, library, &file) ?: host_file_symbol(&file, REGISTRY, ret);
}

int julia_rundown(struct instance *instance, const mapping_list *mappings, struct sink *sink)
{
    const struct mapping *library = host_file_find(mappings, LIBRARY);

    if (!library)
        return -ENOENT;

    const char *version = basename(library->path) + strlen(LIBRARY);
    object_reader *read_object = text_after(version, "1.10.")   ? read_plain_object
                                 : text_after(version, "1.12.") ? read_lazy_object
                                                                : NULL;
    struct orc_state *state = orc_state_of(instance);
    struct target *target = instance->target;
    AUTO_VECTOR section_list sections = {};
    uint64_t registry = 0;
    int r = read_object ? 0 : -ENOTSUP;

    if (r == 0 && !state->host_root)
        r = find_registry(target, library, &state->host_root);
    if (r == -ENOTSUP)
        return refuse(&instance->note, r,
                      "Julia %.16s: code from before the probes has no names; it can be listed in "
                      "1.10 and 1.12, unless libjulia-codegen is stripped",
                      version);
    r = r ?: PEEK(target, state->host_root, registry);
    if (r == 0 && registry)
        r = list_sections(target, registry, &sections);
    for (size_t i = 0; r == 0 && i < sections.count && !sink_is_full(sink); i++) {
        sink_stamp(sink);

        int loaded = load_section(target, read_object, &sections.items[i], sink);

        if (loaded == -EAGAIN || target->error)
            return loaded;
        if (loaded < 0)
            sink_skip(sink, 0, 0);
    }
    return r;
}

/* Each specialization of `sum` is "julia_sum_123", with a number of its own. */
void julia_spell_method(const struct symbol *symbol, struct buffer *name)
{
    const char *start = text_after(symbol->name, "julia_")
                            ?: text_after(symbol->name, "japi1_")
                                   ?: text_after(symbol->name, "japi3_");

    /* A wrapper that unpacks the arguments keeps its prefix, to tell it from the function. */
    if (text_after(symbol->name, "jfptr_"))
        start = symbol->name;

    const char *number = start ? strrchr(start, '_') : NULL;

    if (number && number[1] && !number[1 + strspn(number + 1, "0123456789")])
        buffer_add(name, start, number - start);
}
