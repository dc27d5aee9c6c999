#include "runtimes/coreclr/module_reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/io.h"

/* A search of an image's tables takes hundreds of small reads, of bytes that never change. */
static int read_memory(struct clr *clr, const struct module *module, uint64_t offset, void *ret,
                       size_t size)
{
    uint64_t address = module->base + offset, start = address - address % IMAGE_LINE_SIZE;
    struct image_line *line = &clr->lines[address / IMAGE_LINE_SIZE % ARRAY_SIZE(clr->lines)];

    if (address - start + size > IMAGE_LINE_SIZE)
        return target_read(clr->instance->target, address, ret, size);
    if (line->start != start || memcmp(&line->module, &module->id, sizeof(module->id)) != 0) {
        int r = PEEK(clr->instance->target, start, line->bytes);

        line->module = r < 0 ? (struct coreclr_module_id){} : module->id;
        line->start = start;
        if (r < 0)
            return r;
    }
    memcpy(ret, line->bytes + (address - start), size);
    return 0;
}

static int read_image(struct image_source *source, uint64_t offset, void *ret, size_t size)
{
    struct module_reader *reader = CONTAINER_OF(source, struct module_reader, source);
    const struct module *module = reader->module;

    if (reader->origin == FROM_FILE)
        return read_all_at(reader->fd, ret, size, module->file_offset + offset);
    if (offset + size > module->size)
        return -EUCLEAN;
    if (reader->origin == FROM_MEMORY)
        return read_memory(reader->clr, module, offset, ret, size);
    memcpy(ret, module->copy.data + offset, size);
    return 0;
}

/* The path is only a hint from the target: the inode, which is from the kernel, decides. */
static int open_mapped_file(const struct module *module, const char *path)
{
    AUTO_CLOSE int handle = path && module->inode ? open(path, O_PATH | O_CLOEXEC) : -1;
    struct stat status;

    if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode) ||
        status.st_ino != module->inode ||
        KERNEL_DEVICE(major(status.st_dev), minor(status.st_dev)) != module->device)
        return -1;
    return open(FD_PATH(handle), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

bool module_is_loaded(struct clr *clr, struct coreclr_module_id id)
{
    return id.serial &&
           coreclr_identify(clr->instance->target, clr->layout, id.address).serial == id.serial;
}

void module_reader_close(struct module_reader *reader)
{
    close_fd(&reader->fd);
}

bool module_reader_open(struct module_reader *reader, struct clr *clr, const struct module *module,
                        enum image_origin origin)
{
    *reader = (struct module_reader){
        {read_image, module->mapped && origin == FROM_MEMORY}, clr, module, origin, -1};
    if (origin == FROM_COPY)
        return module->size && module->copy.size == module->size;
    if (origin == FROM_MEMORY)
        return module_is_loaded(clr, module->id);
    reader->fd = open_mapped_file(module, module->path);
    if (reader->fd < 0) /* a single-file application holds its assemblies itself */
        reader->fd = open_mapped_file(module, clr->instance->build->data);
    return reader->fd >= 0;
}

bool module_reader_held(struct module_reader *reader)
{
    return reader->origin != FROM_MEMORY || module_is_loaded(reader->clr, reader->module->id);
}
