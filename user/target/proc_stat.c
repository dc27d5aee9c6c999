#include "target/proc_stat.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

bool proc_stat_number(const char *text, enum proc_stat_field field, uint64_t *ret)
{
    const char *at = strrchr(text, ')'); /* the end of the second, which may hold anything */

    for (unsigned number = 2; at && number < field; number++)
        at = strchr(at + 1, ' ');
    *ret = at ? strtoull(at, NULL, 10) : 0;
    return at;
}

bool proc_stat_start_time(const char *text, uint64_t *ret)
{
    bool found = proc_stat_number(text, PROC_STAT_START_TIME, ret);

    *ret *= SECOND / sysconf(_SC_CLK_TCK);
    return found;
}
