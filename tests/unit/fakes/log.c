/* The daemon's messages show only in a trace. */
#include "base/log.h"
#include "tests/unit/unit.h"

/* NOLINTBEGIN: the linker chooses this name */
typeof(log_at) __wrap_log_at;

void __wrap_log_at(int priority, const char *format, ...)
{
    char line[REASON_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    TRACE("%s", line);
}
/* NOLINTEND */
