#include "journal/segment.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <zlib.h>

#include "arch/arch.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define MAGIC "JITSYMD\n"
#define UNPUBLISHED "new"
#define NAME_FORMAT "%08" PRIu64

struct frame_header {
    uint32_t size, checksum;
};

struct boot_id boot_id_current(void)
{
    AUTO_BUFFER struct buffer text = {};
    struct boot_id id = {};
    int at = 0, taken;

    read_file_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &text, KIB);
    for (size_t i = 0; i < sizeof(id.bytes); i++, at += taken) {
        at += text.data[at] == '-';
        if (sscanf(text.data + at, "%2hhx%n", &id.bytes[i], &taken) != 1)
            break;
    }
    return id;
}

static int compare_numbers(const void *a, const void *b)
{
    return COMPARE(((const struct segment_name *)a)->number,
                   ((const struct segment_name *)b)->number);
}

int segment_list(int directory, segment_name_list *ret)
{
    AUTO(closedir) DIR *listing = list_directory(directory);
    struct stat status;
    uint64_t number;

    if (!listing)
        return last_error();
    for (struct dirent *item; (item = readdir(listing));)
        if (parse_number(item->d_name, 10, &number) == 0 &&
            fstatat(directory, item->d_name, &status, 0) == 0 && S_ISREG(status.st_mode))
            VECTOR_PUSH(ret, (struct segment_name){number, status.st_size,
                                                   clock_from_timespec(status.st_mtim)});
    VECTOR_SORT(ret, compare_numbers);
    return 0;
}

void segment_expire(int directory, uint64_t size_max, uint64_t age_max)
{
    AUTO_VECTOR segment_name_list names = {};
    uint64_t total = 0, now = clock_read(CLOCK_REALTIME);

    segment_list(directory, &names);
    VECTOR_FOREACH (name, &names)
        total += name->size;
    for (size_t i = 0; i + 1 < names.count; i++) {
        const struct segment_name *name = &names.items[i];
        AUTO_FREE char *path = xprintf(NAME_FORMAT, name->number);

        if (total <= size_max && now - MIN(now, name->modified) <= age_max)
            break;
        unlinkat(directory, path, 0);
        total -= name->size;
    }
}

void segment_close(struct segment *segment)
{
    close_fd(&segment->fd);
}

int segment_create(int directory, uint64_t created, bool continues, struct segment *ret)
{
    struct segment_header header = {MAGIC,
                                    SEGMENT_VERSION,
                                    continues,
                                    ARCH_IN_JOURNALS,
                                    boot_id_current(),
                                    created,
                                    clock_read(CLOCK_REALTIME) - (clock_now() - created)};
    AUTO_CLOSE int fd =
        openat(directory, UNPUBLISHED, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    int r =
        fd < 0 || flock(fd, LOCK_EX) < 0 ? last_error() : write_all(fd, &header, sizeof(header));

    if (r < 0)
        return r;
    *ret = (struct segment){.header = header, .fd = TAKE_FD(fd), .position = sizeof(header)};
    return 0;
}

int segment_publish(int directory, struct segment *segment)
{
    AUTO_VECTOR segment_name_list names = {};
    int r = segment_list(directory, &names);

    if (r < 0)
        return r;
    segment->number = names.count ? names.items[names.count - 1].number + 1 : 1;

    AUTO_FREE char *name = xprintf(NAME_FORMAT, segment->number);

    return renameat(directory, UNPUBLISHED, directory, name) < 0 ? last_error() : 0;
}

/* The size is covered too, so that a run of zeros, which a crash can leave, is no frame. */
static uint32_t checksum(const void *data, uint32_t size)
{
    return crc32(crc32(0, (const void *)&size, sizeof(size)), data, size);
}

int segment_append(struct segment *segment, const void *data, size_t size)
{
    struct frame_header header = {size, checksum(data, size)};
    int r = write_all(segment->fd, &header, sizeof(header)) ?: write_all(segment->fd, data, size);

    if (r == 0)
        segment->position += sizeof(header) + size;
    return r;
}

int segment_open(int directory, uint64_t number, struct segment *ret, struct reason *reason)
{
    AUTO_FREE char *name = xprintf(NAME_FORMAT, number);
    AUTO_CLOSE int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
    struct segment_header header;

    if (fd < 0)
        return refuse(reason, last_error(), "cannot open segment %s: %m", name);
    if (read_all_at(fd, &header, sizeof(header), 0) < 0 ||
        memcmp(header.magic, MAGIC, sizeof(header.magic)) != 0 || header.version == 0)
        return refuse(reason, -EBADMSG, "the header of segment %s is damaged", name);
    if (header.machine != ARCH_IN_JOURNALS)
        return refuse(reason, -ENOEXEC,
                      "it was written on %s, and this is " ARCH_NAME "; read it there",
                      header.machine == EM_AARCH64 ? "arm64"
                      : header.machine             ? "another architecture"
                                                   : "x86-64");
    *ret = (struct segment){number, header, TAKE_FD(fd), sizeof(header)};
    return 0;
}

bool segment_is_live(const struct segment *segment)
{
    return flock(segment->fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

int segment_read(struct segment *segment, struct buffer *frame)
{
    struct frame_header header;
    ssize_t n = pread(segment->fd, &header, sizeof(header), (off_t)segment->position);

    frame->size = 0;
    if (n == 0)
        return 0;
    if (n != sizeof(header) || header.size > FRAME_SIZE_MAX ||
        read_all_at(segment->fd, buffer_reserve(frame, header.size + 1), header.size,
                    segment->position + sizeof(header)) < 0 ||
        checksum(frame->data, header.size) != header.checksum)
        return -EBADMSG;
    frame->size = header.size;
    segment->position += sizeof(header) + header.size;
    return 1;
}

bool segment_skim(struct segment *segment, void *ret, size_t size)
{
    struct frame_header header;

    if (read_all_at(segment->fd, &header, sizeof(header), segment->position) < 0 ||
        header.size < size ||
        read_all_at(segment->fd, ret, size, segment->position + sizeof(header)) < 0)
        return false;
    segment->position += sizeof(header) + header.size;
    return true;
}
