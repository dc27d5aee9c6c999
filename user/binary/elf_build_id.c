#include "binary/elf_build_id.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>

#include "base/io.h"

#define NOTE_ALIGNMENT 4

DEFINE_CLEANUP(Elf *, elf_end)

static size_t take(const void *id, size_t size, struct elf_build_id *ret)
{
    *ret = (struct elf_build_id){};
    memcpy(ret, id, MIN(size, sizeof(*ret)));
    return MIN(size, sizeof(*ret));
}

size_t elf_build_id_read(int fd, struct elf_build_id *ret)
{
    AUTO(elf_end) Elf *elf = elf_version(EV_CURRENT) ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
    const void *id;
    ssize_t size = elf ? dwelf_elf_gnu_build_id(elf, &id) : 0;

    return size > 0 ? take(id, size, ret) : 0;
}

size_t elf_build_id_of_kernel(struct elf_build_id *ret)
{
    AUTO_BUFFER struct buffer notes = {};

    read_file_at(AT_FDCWD, "/sys/kernel/notes", &notes, MIB);

    struct cursor rest = buffer_cursor(&notes);

    for (const Elf64_Nhdr *note; (note = cursor_take(&rest, sizeof(*note)));) {
        const char *owner = cursor_take(&rest, roundup((size_t)note->n_namesz, NOTE_ALIGNMENT));
        const void *id = cursor_take(&rest, roundup((size_t)note->n_descsz, NOTE_ALIGNMENT));

        if (owner && id && note->n_type == NT_GNU_BUILD_ID &&
            note->n_namesz == sizeof(ELF_NOTE_GNU) && strcmp(owner, ELF_NOTE_GNU) == 0)
            return take(id, note->n_descsz, ret);
    }
    return 0;
}
