#include "base/text.h"
#include "runtimes/orc/orc.h"

const struct mapping *host_file_find(const mapping_list *mappings, const char *name)
{
    VECTOR_FOREACH (mapping, mappings)
        if (mapping->offset == 0 && mapping->path[0] == '/' &&
            text_after(basename(mapping->path), name))
            return mapping;
    return NULL;
}

int host_file_open(struct target *target, const struct mapping *first, struct host_file *ret)
{
    struct reason reason;
    size_t count;

    ret->fd = target_open_mapped(target, first->start, first->end);

    int r = ret->fd < 0 ? ret->fd : elf_file_open(ret->fd, &ret->elf, &reason);

    if (r < 0)
        return r;

    const Elf64_Phdr *segments = elf_file_segments(ret->elf, &count);

    if (count == 0)
        return -ENOEXEC;
    ret->bias = elf_segment_bias(segments, first->start, 0);
    return 0;
}

int host_file_symbol(const struct host_file *file, const char *name, uint64_t *ret)
{
    struct elf_symbol symbol;

    if (elf_file_symbol(file->elf, name, &symbol) < 0)
        return elf_file_error(file->elf) ?: -ENOTSUP;
    *ret = file->bias + symbol.address;
    return 0;
}

void host_file_close(struct host_file *file)
{
    if (file->elf)
        elf_file_free(file->elf);
    close_fd(&file->fd);
}
