/* Makes and frees the `struct clr` of a process. */
#include "runtimes/coreclr/coreclr.h"

struct clr *clr_of(struct instance *instance)
{
    struct clr *clr = instance->state = instance->state ?: NEW(struct clr);

    clr->instance = instance;
    clr->layout = (const void *)instance->build->layout;
    return clr;
}

void coreclr_release(struct instance *instance)
{
    struct clr *clr = instance->state;

    modules_free(clr);
    line_cache_clear(&clr->line_files);
    free(clr->blocks.items);
    free(clr->scanned.items);
    free(clr->composites.items);
    free(clr);
}
