/* Lists the methods that have run in the interpreter: those that have counters or a profile. */
#include "runtimes/hotspot/hotspot.h"

#define LOADERS_MAX MIB
#define CLASSES_MAX (4 * MIB)
#define METHODS_MAX 65535 /* of one class, as the class file format has it */

struct walk {
    struct target *target;
    const struct hotspot_layout *layout;
    struct sink *sink;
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
        if (!hotspot_method_has(target, walk->methods[i], layout->Method._method_counters) &&
            !hotspot_method_has(target, walk->methods[i], layout->Method._method_data))
            continue;
        hotspot_read_interpreted(target, layout, walk->methods[i], &walk->blob);
        if (walk->blob.named)
            hotspot_load(&walk->blob, NULL, walk->sink);
    }
}

int hotspot_rundown_interpreted(struct instance *instance, struct sink *sink)
{
    const struct hotspot_layout *layout = (const void *)instance->build->layout;
    AUTO_FREE struct walk *walk = NEW(struct walk);
    struct target *target = instance->target;
    uint64_t next_loader = instance->bias + layout->ClassLoaderDataGraph_head, loader, class;
    size_t classes = 0;

    walk->target = target;
    walk->layout = layout;
    walk->sink = sink;
    target_cache(target, true);
    for (size_t i = 0; i < LOADERS_MAX && !PEEK(target, next_loader, loader) && loader; i++) {
        for (uint64_t next = loader + layout->ClassLoaderData._klasses;
             classes++ < CLASSES_MAX && !PEEK(target, next, class) && class;
             next = class + layout->Klass._next_link)
            visit_class(walk, class);
        next_loader = loader + layout->ClassLoaderData._next;
    }
    target_cache(target, false);
    return 0;
}
