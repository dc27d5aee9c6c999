#include "binary/debug_symbols.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <lzma.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/io.h"
#include "binary/elf_build_id.h"

#define DEBUG_ROOT "/usr/lib/debug"
#define UNPACKED_MAX (64 * MIB)
#define UNPACKING_MEMORY_MAX (128 * MIB)
#define CHECKSUMMED_MAX (2048 * MIB)
#define READ_SIZE MIB

/* What the right debug file has. The checksum counts only if there is no id. */
struct wanted {
    struct elf_build_id id;
    size_t id_size;
    uint32_t checksum;
    uid_t owner; /* of the file itself */
};

static bool has_checksum(int fd, uint64_t size, uint32_t wanted)
{
    AUTO_FREE uint8_t *bytes = xmalloc(READ_SIZE);
    uint32_t checksum = 0;

    for (uint64_t done = 0, step; done < size; done += step) {
        step = MIN(size - done, READ_SIZE);
        if (size > CHECKSUMMED_MAX || read_all_at(fd, bytes, step, done) < 0)
            return false;
        checksum = crc32(checksum, bytes, step);
    }
    return checksum == wanted;
}

/* All processes of the file are served by what it says, so it must not be just anyone's. */
static bool adopt_at(struct elf_file *file, int root, const char *path, const struct wanted *wanted)
{
    AUTO_CLOSE int place = open_in_root(root, path, O_PATH);
    struct elf_build_id id;
    struct stat status;

    if (place < 0 || fstat(place, &status) < 0 || !S_ISREG(status.st_mode) ||
        (status.st_uid != 0 && status.st_uid != wanted->owner) || status.st_mode & S_IWOTH)
        return false;

    AUTO_CLOSE int fd = open(FD_PATH(place), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool matches =
        fd >= 0 && (wanted->id_size ? elf_build_id_read(fd, &id) == wanted->id_size &&
                                          memcmp(&id, &wanted->id, sizeof(id)) == 0
                                    : has_checksum(fd, status.st_size, wanted->checksum));

    return matches && elf_file_adopt_symbols(file, fd);
}

static bool adopt_by_id(struct elf_file *file, int root, const struct wanted *wanted)
{
    char digits[2 * sizeof(wanted->id) + 1] = "";

    for (size_t i = 0; i < wanted->id_size; i++)
        snprintf(digits + 2 * i, 3, "%02x", wanted->id.bytes[i]);

    AUTO_FREE char *path = xprintf(DEBUG_ROOT "/.build-id/%.2s/%s.debug", digits, digits + 2);

    return wanted->id_size && adopt_at(file, root, path, wanted);
}

/* The link is a file's name, padded to four bytes, and its checksum. The places are gdb's. */
static bool adopt_by_link(struct elf_file *file, int root, struct wanted *wanted)
{
    static const char *const places[][2] = {{"", ""}, {"", ".debug/"}, {DEBUG_ROOT, ""}};
    struct cursor link = elf_file_section(file, ".gnu_debuglink", NULL);
    char own[PATH_MAX] = "";

    if (link.left <= sizeof(wanted->checksum) ||
        readlink(FD_PATH(elf_file_descriptor(file)), own, sizeof(own) - 1) < 0)
        return false;
    link.left -= sizeof(wanted->checksum);
    memcpy(&wanted->checksum, link.data + link.left, sizeof(wanted->checksum));

    const char *name = cursor_text(&link), *folder = dirname(own);

    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        AUTO_FREE char *path = xprintf("%s%s/%s%s", places[i][0], folder, places[i][1], name);

        if (adopt_at(file, root, path, wanted))
            return true;
    }
    return false;
}

static bool adopt_embedded(struct elf_file *file)
{
    struct cursor packed = elf_file_section(file, ".gnu_debugdata", NULL);

    if (!packed.left)
        return false;

    AUTO_FREE uint8_t *bytes = xmalloc(UNPACKED_MAX); /* only what is written takes memory */
    AUTO_CLOSE int fd = memfd_create("symbols", MFD_CLOEXEC);
    size_t read = 0, size = 0;

    return lzma_stream_buffer_decode(&(uint64_t){UNPACKING_MEMORY_MAX}, 0, NULL,
                                     (const uint8_t *)packed.data, &read, packed.left, bytes, &size,
                                     UNPACKED_MAX) == LZMA_OK &&
           write_all(fd, bytes, size) == 0 && elf_file_adopt_symbols(file, fd);
}

bool debug_symbols_add(struct elf_file *file, int root)
{
    struct wanted wanted = {};
    struct stat status;

    if (elf_file_has_symbol_table(file) || fstat(elf_file_descriptor(file), &status) < 0)
        return false;
    wanted.owner = status.st_uid;
    wanted.id_size = elf_build_id_read(elf_file_descriptor(file), &wanted.id);
    /* The embedded table comes last, since it has only functions. */
    return adopt_by_id(file, root, &wanted) || adopt_by_link(file, root, &wanted) ||
           adopt_embedded(file);
}
