#include "capture/startup.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "binary/elf_file.h"
#include "target/proc_stat.h"

#define STACK_TOP_WORDS 64
#define PRELOADS_MAX 16
#define PRELOAD_SEPARATORS " :\t\n"

static uint64_t auxiliary_value(const struct buffer *vector, uint64_t type)
{
    const Elf64_auxv_t *entries = (const void *)vector->data;

    for (size_t i = 0; i < vector->size / sizeof(*entries); i++)
        if (entries[i].a_type == type)
            return entries[i].a_un.a_val;
    return 0;
}

/* The program's entry point calls libc, and that return address stays at the top of the stack. */
int startup_has_left_linker(struct target *target)
{
    AUTO_BUFFER struct buffer vector = {}, stat = {};
    uint64_t words[STACK_TOP_WORDS];
    int r = target_read_proc_file(target, "auxv", &vector)
                ?: target_read_proc_file(target, "stat", &stat);

    if (r < 0)
        return r;

    uint64_t entry = auxiliary_value(&vector, AT_ENTRY);

    if (!entry || !auxiliary_value(&vector, AT_BASE))
        return entry != 0;

    uint64_t top;

    if (!proc_stat_number(stat.data, PROC_STAT_START_STACK, &top) ||
        target_read(target, top - sizeof(words), words, sizeof(words)) < 0)
        return target->error;
    for (size_t i = 0; i < STACK_TOP_WORDS; i++)
        if (arch_strip_signature(words[i], top) - entry - 1 < START_ROUTINE_MAX)
            return 1;
    return 0;
}

/* The names in LD_PRELOAD and /etc/ld.so.preload, as one text. */
static int list_preloads(struct target *target, struct buffer *names)
{
    AUTO_BUFFER struct buffer environment = {};
    int r = target_read_proc_file(target, "environ", &environment);
    AUTO_CLOSE int path = target_open_path(target, "/etc/ld.so.preload", O_PATH);
    struct stat status;

    if (error_is_passing(r) || error_is_passing(path))
        return error_is_passing(r) ? r : path;
    for (size_t at = 0; r == 0 && at < environment.size; at += strlen(environment.data + at) + 1) {
        const char *value = text_after(environment.data + at, "LD_PRELOAD=");

        if (value) {
            buffer_add_text(names, value);
            buffer_add_text(names, " ");
        }
    }
    if (path >= 0 && fstat(path, &status) == 0 && S_ISREG(status.st_mode))
        r = read_file_at(AT_FDCWD, FD_PATH(path), names, names->size + PATH_MAX);
    BUFFER_ADD(names, "");
    return error_is_passing(r) ? r : 0;
}

/* Only mremap() can put a finished copy in the place of code that other threads are running. */
static int calls_mremap(struct target *target, const struct mapping *mapping)
{
    AUTO_CLOSE int fd = target_open_mapped(target, mapping->start, mapping->end);
    AUTO(elf_file_free) struct elf_file *file = NULL;
    struct reason reason;
    int r = fd < 0 ? fd : elf_file_open(fd, &file, &reason) ?: elf_file_error(file);

    if (r < 0)
        return error_is_passing(r) ? r : 0;
    return elf_file_imports(file, "mremap");
}

/* Whether a preloaded name can stand for this file, as libx.so can for libx.so.1 or libx-1.2.so. */
static bool may_be_named(const char *path, const char *name)
{
    const char *file = basename(path), *suffix = strstr(name, ".so");
    size_t stem = suffix ? (size_t)(suffix - name) : strlen(name);

    return strncmp(file, name, stem) == 0 && !isalpha((unsigned char)file[stem]);
}

/* Follows the links in an absolute path. Other names are left as they are. */
static int resolve(struct target *target, const char *name, char ret[PATH_MAX])
{
    AUTO_CLOSE int fd = name[0] == '/' ? target_open_path(target, name, O_PATH) : -ENOENT;
    ssize_t length = fd < 0 ? fd : readlink(FD_PATH(fd), ret, PATH_MAX - 1);
    int r = fd < 0 ? fd : length < 0 ? last_error() : 0;

    if (r < 0)
        snprintf(ret, PATH_MAX, "%s", name);
    else
        ret[length] = '\0';
    return error_is_passing(r) ? r : 0;
}

int startup_find_code_mover(struct target *target, uint64_t address, struct reason *reason)
{
    CLEANUP(mapping_list_free) mapping_list mappings = {};
    AUTO_BUFFER struct buffer names = {};
    int r = list_preloads(target, &names), count = 0;

    for (char *rest = names.data, *name;
         r == 0 && count++ < PRELOADS_MAX && (name = strtok_r(rest, PRELOAD_SEPARATORS, &rest));) {
        char path[PATH_MAX];

        r = resolve(target, name, path) ?: mappings.count ? 0 : target_mappings(target, &mappings);

        const struct mapping *own = mapping_list_find(&mappings, address);

        VECTOR_FOREACH (mapping, &mappings) {
            if (r != 0 || !mapping->executable || !may_be_named(mapping->path, basename(path)) ||
                (own && text_equal(own->path, mapping->path)))
                continue;
            r = calls_mremap(target, mapping);
            reason_set(reason, "it preloads %s, which may move its code", basename(mapping->path));
        }
    }
    return r;
}
