#include "base/progress.h"

struct progress progress_begin(const char *what)
{
    return (struct progress){what, isatty(STDERR_FILENO)};
}

void progress_show(struct progress *progress, uint64_t done, uint64_t total)
{
    unsigned percent =
        progress->on_terminal ? 50UL * progress->pass + 50 * done / MAX(total, 1) : 0;

    if (percent && percent != progress->shown)
        fprintf(stderr, "\r%s: %s, %u%%", program_invocation_short_name, progress->what, percent);
    progress->shown = percent;
}

void progress_hide(struct progress *progress)
{
    if (progress->shown)
        fputs("\r\033[K", stderr);
    progress->shown = 0;
}
