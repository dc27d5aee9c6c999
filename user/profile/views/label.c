#include "profile/views/label.h"

size_t label_start(const char *name)
{
    const char *end = strchr(name, '('), *start, *dot;

    if (!end)
        return 0;
    end -= end > name && end[-1] == ' ';
    start = memrchr(name, ' ', end - name);
    start = start ? start + 1 : name;

    const char *member = memchr(start, ':', end - start) ?: memrchr(start, '.', end - start);

    if (!member || memchr(name, ':', start - name))
        return 0; /* a path or a pattern, after a prefix such as "JS:" */
    end = start + MIN(strcspn(start, "<["), (size_t)(member - start));
    if ((dot = memrchr(start, '.', end - start)))
        start = dot + 1;
    for (const char *at = name; at < start; at++)
        if (*at & 0x80)
            return 0; /* the flame graph's script counts characters, and not bytes */
    return start - name;
}
