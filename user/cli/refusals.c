#include "cli/refusals.h"

#include <fcntl.h>

#include "runtimes/runtime.h"

static bool log_refusals_of(const struct held_file *held)
{
    AUTO_FREE char *path = xprintf("/proc/%d/root", held->pid);
    AUTO_CLOSE int theirs = open(path, O_PATH | O_CLOEXEC), ours = open("/", O_PATH | O_CLOEXEC);
    AUTO(elf_file_free) struct elf_file *file = NULL;
    AUTO_VECTOR build_list builds = {};
    struct reason reason;
    bool has_any = false;

    if (elf_file_open(held->fd, &file, &reason) == 0)
        builds_inspect_in(theirs < 0 ? ours : theirs, runtimes, runtime_count, file, &builds);
    VECTOR_FOREACH (item, &builds) {
        const struct build *build = *item;

        if (!build_is_supported(build))
            log_message("%s: %s is not supported: %s", held->path, build->runtime->name,
                        build->refusal.text);
        else if (build->unhooked.text[0])
            log_message("%s: %s is polled: %s", held->path, build->runtime->name,
                        build->unhooked.text);
        has_any |= !build_is_supported(build);
        build_free(*item);
    }
    return has_any;
}

bool refusals_log(const struct held_files *held)
{
    bool has_any = false;

    VECTOR_FOREACH (file, &held->list)
        has_any |= file->sampled && log_refusals_of(file);
    return has_any;
}
