/* Puts a run of events together into the object that they are about, and loads its functions. */
#include "runtimes/orc/orc.h"

#define THREADS_MAX 16 /* that are in the probe at one time */
#define NAME_LENGTH_MAX (4UL * SYMBOL_TEXT_MAX)

/* A symbol of the object, by the key under which the probe sends its address. */
struct keyed_symbol {
    struct orc_name_key name;
    uint16_t section;
    uint64_t offset;
};

/* A run that was cut short by a drop is never ended, so the oldest gives way to a new one. */
static struct pending_object *pending_of(struct orc_state *state, uint32_t tid)
{
    struct pending_object *unused = NULL;

    VECTOR_FOREACH (pending, &state->pending) {
        if (pending->tid == tid)
            return pending;
        if (!pending->received)
            unused = pending;
    }
    if (!unused && state->pending.count == THREADS_MAX) {
        orc_pending_clear(state->pending.items);
        memmove(state->pending.items, state->pending.items + 1,
                --state->pending.count * sizeof(*unused));
    }
    unused = unused ?: VECTOR_PUSH(&state->pending, (struct pending_object){});
    unused->tid = tid;
    return unused;
}

static void take_part(struct pending_object *pending, const struct event *event)
{
    const struct orc_part *part = (const void *)event->payload;

    if (event->size < sizeof(*part))
        return;
    if (part->offset == 0)
        pending->received = pending->parts.size = pending->places.count = 0;
    pending->received += event->size;
    if (pending->received <= ORC_SENT_MAX)
        buffer_add_block(&pending->parts, part, event->size);
}

static void take_places(struct pending_object *pending, const struct event *event)
{
    const struct orc_place *places = (const void *)event->payload;

    pending->received += event->size;
    for (size_t i = 0; pending->received <= ORC_SENT_MAX && i < event->size / sizeof(*places); i++)
        VECTOR_PUSH(&pending->places, places[i]);
}

static bool copy_parts(const struct pending_object *pending, struct object_copy *image)
{
    for (struct cursor parts = buffer_cursor(&pending->parts); parts.left;) {
        struct cursor part = cursor_block(&parts);
        uint64_t offset;

        memcpy(&offset, cursor_take(&part, sizeof(offset)), sizeof(offset));
        if (offset > image->size || part.left > image->size - offset)
            return false;
        memcpy(image->tail + offset, part.data, part.left);
    }
    return true;
}

static struct orc_name_key key_of(const char *name)
{
    struct orc_name_key key = {strnlen(name, NAME_LENGTH_MAX)};
    size_t size = MIN(key.length, sizeof(key.end));

    memcpy(key.end, name + key.length - size, size);
    return key;
}

static int compare_keys(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct orc_name_key));
}

/* The linker tells where each symbol is, and any one of them tells where its section is. */
static int place_sections(const struct pending_object *pending, struct object_copy *image)
{
    CLEANUP(object_functions_free) struct object_functions tables = {};
    AUTO_VECTOR VECTOR(struct keyed_symbol) keyed = {};
    int r =
        object_list_functions(&(struct object){.size = image->size, .copy = image}, false, &tables);
    const Elf64_Sym *symbols = (const void *)tables.symbols.data;

    if (r < 0 || tables.symbols.size + tables.names.size > pending->received)
        return r ?: -EUCLEAN;
    for (size_t i = 0; i < tables.symbols.size / sizeof(*symbols); i++)
        if (symbols[i].st_shndx != SHN_UNDEF && symbols[i].st_name < tables.names.size)
            VECTOR_PUSH(&keyed,
                        (struct keyed_symbol){key_of(tables.names.data + symbols[i].st_name),
                                              symbols[i].st_shndx, symbols[i].st_value});
    VECTOR_SORT(&keyed, compare_keys);
    VECTOR_FOREACH (place, &pending->places) {
        const struct keyed_symbol *symbol = VECTOR_SEARCH(&keyed, &place->name, compare_keys);

        if (symbol && (symbol == keyed.items || compare_keys(symbol - 1, symbol)) &&
            (symbol + 1 == keyed.items + keyed.count || compare_keys(symbol + 1, symbol)))
            orc_image_place_section(image, symbol->section, place->address - symbol->offset);
    }
    return 0;
}

static int load_object(const struct pending_object *pending, const struct event *event,
                       struct sink *sink)
{
    const struct orc_object *object = (const void *)event->payload;

    if (event->size != sizeof(*object) || object->size > ORC_OBJECT_SIZE_MAX ||
        object->sent != pending->received || object->sent > ORC_SENT_MAX)
        return -EUCLEAN;

    AUTO_FREE struct object_copy *image = orc_image_new(object->size);

    if (!copy_parts(pending, image))
        return -EUCLEAN;
    return place_sections(pending, image) ?: orc_image_load(image, sink);
}

void orc_decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    const struct orc_memory_block *block = (const void *)event->payload;

    if (event->site == ORC_MEMORY_RELEASED) {
        if (event->size == sizeof(*block))
            sink_unload(sink, block->Address, block->AllocatedSize);
        return;
    }

    struct orc_state *state = orc_state_of(instance);
    struct pending_object *pending = pending_of(state, event->tid);

    if (event->site == ORC_OBJECT_PART) {
        take_part(pending, event);
    } else if (event->site == ORC_SYMBOL_PLACES) {
        take_places(pending, event);
    } else {
        if (load_object(pending, event, sink) < 0)
            sink_skip(sink, 0, 0);
        orc_pending_clear(pending);
        /* Only now is it known that the process uses ORC, and does not merely hold it. */
        if (!state->has_host)
            reason_set(&instance->note, "any code that it linked before its probes went in has no "
                                        "names: only Julia's and PostgreSQL's can be listed");
    }
}
