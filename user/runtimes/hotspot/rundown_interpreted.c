/* Lists the methods that may have run in the interpreter. */
#include "runtimes/hotspot/hotspot.h"

#define LOADERS_MAX MIB
#define CLASSES_MAX (4 * MIB)
#define METHODS_MAX 65535 /* of one class, as the class file format has it */

struct walk {
    const struct instance *instance;
    struct target *target;
    const struct hotspot_layout *layout;
    struct sink *sink;
    bool lists_all; /* and not only those that have counters or a profile */
    struct hotspot_blob blob;
    uint64_t methods[METHODS_MAX];
};

static void visit_class(struct walk *walk, uint64_t class)
{
    const struct hotspot_layout *layout = walk->layout;
    struct target *target = walk->target;
    uint64_t array;
    int32_t helper;
    uint32_t count;

    /* Only a class with instances has methods; _layout_helper is negative for an array. */
    if (PEEK(target, class + layout->Klass._layout_helper, helper) || helper <= 0 ||
        PEEK(target, class + layout->InstanceKlass._methods, array) ||
        PEEK(target, array + layout->Array._length, count) || count > METHODS_MAX ||
        target_read(target, array + layout->Array._data, walk->methods, count * sizeof(uint64_t)))
        return;
    for (uint32_t i = 0; i < count && !sink_is_full(walk->sink); i++) {
        if (!walk->lists_all &&
            !hotspot_method_has(target, walk->methods[i], layout->Method._method_counters) &&
            !hotspot_method_has(target, walk->methods[i], layout->Method._method_data))
            continue;
        hotspot_read_interpreted(target, layout, walk->methods[i], &walk->blob);
        if (walk->blob.named)
            hotspot_load(walk->instance, &walk->blob, NULL, walk->sink);
    }
}

static struct walk *walk_new(const struct instance *instance, struct sink *sink)
{
    struct walk *walk = xmalloc(sizeof(*walk));

    walk->instance = instance;
    walk->target = instance->target;
    walk->layout = (const void *)instance->build->layout;
    walk->sink = sink;
    walk->lists_all = hotspot_only_interprets(walk->target, walk->layout, instance->bias);
    return walk;
}

void hotspot_load_class(struct instance *instance, uint64_t class, struct sink *sink)
{
    AUTO_FREE struct walk *walk = walk_new(instance, sink);

    visit_class(walk, class);
}

static void list_by_loaders(const struct walk *walk, address_list *classes)
{
    const struct hotspot_layout *layout = walk->layout;
    uint64_t next_loader = walk->instance->bias + layout->ClassLoaderDataGraph_head, loader, class;

    for (size_t i = 0; i < LOADERS_MAX && !PEEK(walk->target, next_loader, loader) && loader; i++) {
        for (uint64_t next = loader + layout->ClassLoaderData._klasses;
             classes->count < CLASSES_MAX && !PEEK(walk->target, next, class) && class;
             next = class + layout->Klass._next_link)
            VECTOR_PUSH(classes, class);
        next_loader = loader + layout->ClassLoaderData._next;
    }
}

/* For JDK 8. Each class is under java.lang.Object, and so is each interface. */
static void list_by_hierarchy(const struct walk *walk, address_list *classes)
{
    const struct hotspot_layout *layout = walk->layout;
    AUTO_VECTOR address_list slots = {};
    uint64_t class;

    VECTOR_PUSH(&slots, walk->instance->bias + layout->Object_klass);
    while (slots.count && classes->count < CLASSES_MAX) {
        if (PEEK(walk->target, slots.items[--slots.count], class) || !class)
            continue;
        VECTOR_PUSH(classes, class);
        VECTOR_PUSH(&slots, class + layout->Klass._next_sibling);
        VECTOR_PUSH(&slots, class + layout->Klass._subklass);
    }
}

int hotspot_rundown_interpreted(struct instance *instance, struct sink *sink)
{
    AUTO_FREE struct walk *walk = walk_new(instance, sink);
    AUTO_VECTOR address_list classes = {};

    /* A new class heads its list. Read from a page that was cached before, it would end it. */
    (walk->layout->Object_klass ? list_by_hierarchy : list_by_loaders)(walk, &classes);
    target_cache(instance->target, true);
    VECTOR_FOREACH (class, &classes)
        visit_class(walk, *class);
    target_cache(instance->target, false);
    return 0;
}
