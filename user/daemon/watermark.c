#include "daemon/watermark.h"

void watermark_add_source(struct watermark *watermark, struct watermark_source *source)
{
    VECTOR_PUSH(&watermark->sources, source);
}

struct pending watermark_read(struct watermark *watermark, enum watermark_level level)
{
    struct pending oldest = {.since = clock_now()};

    VECTOR_FOREACH (source, &watermark->sources)
        (*source)->find_oldest(*source, level, &oldest);
    return oldest;
}

void watermark_hurry(struct watermark *watermark, bool urgent)
{
    VECTOR_FOREACH (source, &watermark->sources)
        if ((*source)->hurry)
            (*source)->hurry(*source, urgent);
}
