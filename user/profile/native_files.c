#include "profile/native_files.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "runtimes/runtime.h"

struct native_file {
    const struct mapped_object *object;
    int fd;
    struct elf_file *file; /* NULL if it is gone, has been replaced, or is no ELF file */
    struct cfi *cfi;
    build_list builds;
    bool listed;
    VECTOR(struct elf_symbol) functions; /* by address */
    UT_hash_handle hh;
};

void native_files_free(struct native_files *natives)
{
    struct native_file *native, *next;

    HASH_ITER (hh, natives->files, native, next) {
        HASH_DEL(natives->files, native);
        VECTOR_FOREACH (build, &native->builds)
            build_free(*build);
        free(native->builds.items);
        if (native->cfi)
            cfi_free(native->cfi);
        if (native->file)
            elf_file_free(native->file);
        close_fd(&native->fd);
        free(native->functions.items);
        free(native);
    }
}

/* Ours is that of every 64-bit process, if the recording is from this kernel. */
static int copy_vdso(void)
{
    const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    AUTO_CLOSE int fd = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;

    if (fd < 0 || write_all(fd, header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)) < 0)
        return -1;
    return TAKE_FD(fd);
}

DEFINE_CLEANUP(Elf *, elf_end)

static bool has_id(int fd, const struct elf_build_id *wanted)
{
    AUTO(elf_end) Elf *elf = elf_version(EV_CURRENT) ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
    const void *id;
    ssize_t size = elf ? dwelf_elf_gnu_build_id(elf, &id) : 0;

    return size > 0 && memcmp(id, wanted, MIN((size_t)size, sizeof(*wanted))) == 0;
}

/* The path is a target's, so it must lead to the regular file that the target had mapped. */
static int open_under(const struct native_files *natives, const char *root,
                      const struct mapped_object *object)
{
    AUTO_CLOSE int directory = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int path = open_in_root(directory, object->path, O_PATH);
    struct stat status;

    if (path < 0 || fstat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        (object->inode && object->inode != status.st_ino))
        return -1;

    AUTO_CLOSE int fd = open(FD_PATH(path), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool by_id = memcmp(&object->id, &(struct elf_build_id){}, sizeof(object->id)) != 0;

    /* A file that is rebuilt or overwritten often keeps its inode's number. */
    if (by_id ? !has_id(fd, &object->id) : clock_from_timespec(status.st_mtim) > natives->recorded)
        return -1;
    return TAKE_FD(fd);
}

static struct native_file *get(struct native_files *natives, const struct mapped_object *object)
{
    struct native_file *native;
    struct reason reason;

    HASH_FIND_PTR(natives->files, &object, native);
    if (native)
        return native;

    AUTO_FREE char *root = xprintf("/proc/%u/root", object->pid);

    native = NEW(struct native_file);
    native->object = object;
    native->fd =
        text_equal(object->path, "[vdso]") ? copy_vdso() : open_under(natives, root, object);
    if (native->fd < 0)
        native->fd = open_under(natives, "/", object);
    if (native->fd >= 0 && elf_file_open(native->fd, &native->file, &reason) == 0)
        native->cfi = cfi_open(native->fd);
    for (const struct runtime *const *runtime = runtimes; native->file && *runtime; runtime++)
        if ((*runtime)->read_native_frame)
            builds_inspect(runtime, 1, native->file, &native->builds);
    HASH_ADD_PTR(natives->files, object, native);
    return native;
}

/* 0 if it is outside the file's segments. */
static uint64_t link_address(const struct native_file *native, const struct region *region,
                             uint64_t address)
{
    uint64_t offset = address - region->start + region->offset;
    size_t count = 0;
    const Elf64_Phdr *segments = native->file ? elf_file_segments(native->file, &count) : NULL;

    for (size_t i = 0; i < count; i++)
        if (offset - segments[i].p_offset < segments[i].p_filesz)
            return offset - segments[i].p_offset + segments[i].p_vaddr;
    return 0;
}

int native_files_step(struct native_files *natives, const struct region *region,
                      const struct stack_copy *stack, struct machine_frame *frame)
{
    struct native_file *native = get(natives, region->object);

    if (!native->cfi)
        return native->file ? -ENOENT : -ENODATA;
    return cfi_step(native->cfi, link_address(native, region, frame_address(frame)), stack, frame);
}

const struct build *native_files_build(struct native_files *natives, const struct region *region,
                                       uint64_t *address)
{
    struct native_file *native = get(natives, region->object);

    if (!native->builds.count || !build_is_supported(native->builds.items[0]))
        return NULL;
    *address = link_address(native, region, *address);
    return native->builds.items[0];
}

/* Of the names of one function, the one with the fewest leading underscores comes last. */
static int compare_functions(const void *a, const void *b)
{
    const struct elf_symbol *x = a, *y = b;

    return COMPARE(x->address, y->address)
               ?: COMPARE(strspn(y->name, "_"), strspn(x->name, "_")) ?: strcmp(x->name, y->name);
}

const char *native_files_name(struct native_files *natives, const struct region *region,
                              uint64_t address)
{
    struct native_file *native = get(natives, region->object);
    struct elf_symbol symbol;

    if (native->file && !native->listed) {
        for (size_t position = 0; elf_file_next_symbol(native->file, &position, &symbol);)
            if (symbol.is_function && symbol.size)
                VECTOR_PUSH(&native->functions, symbol);
        VECTOR_SORT(&native->functions, compare_functions);
        native->listed = true;
    }
    address = link_address(native, region, address);

    size_t after = VECTOR_PARTITION(function, &native->functions, function->address <= address);
    const struct elf_symbol *function = after ? &native->functions.items[after - 1] : NULL;

    return function && address - function->address < function->size ? function->name : NULL;
}
