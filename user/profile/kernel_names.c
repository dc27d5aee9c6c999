#include "profile/kernel_names.h"

#include "base/text.h"

void kernel_names_free(struct kernel_names *names)
{
    VECTOR_FOREACH (region, &names->recorded)
        free(region->path);
    free(names->recorded.items);
    kernel_symbols_free(&names->running);
}

/* perf gives a module the path of its file, which may have dashes where its name has none. */
void kernel_names_add_region(struct kernel_names *names, const char *path, uint64_t start)
{
    const char *file = basename(path);
    char *name = path[0] == '/' ? xprintf("[%.*s]", (int)strcspn(file, "."), file) : xstrdup(path);

    for (char *dash; (dash = strchr(name, '-'));)
        *dash = '_';
    VECTOR_PUSH(&names->recorded, (struct kernel_region){name, start});
}

static bool was_recorded(const struct kernel_names *names, const struct kernel_region *region)
{
    VECTOR_FOREACH (recorded, &names->recorded)
        if (recorded->start == region->start && text_equal(recorded->path, region->path))
            return true;
    return false;
}

const char *kernel_names_find(struct kernel_names *names, uint64_t address)
{
    if (names->recorded.count && !names->is_read) {
        kernel_symbols_read(&names->running);
        names->is_read = true;
    }
    VECTOR_FOREACH (region, &names->running.regions)
        if (address - region->start < region->size && was_recorded(names, region))
            return kernel_symbols_find(&names->running, region, address);
    return NULL;
}
