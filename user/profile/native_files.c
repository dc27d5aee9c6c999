#include "profile/native_files.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"
#include "binary/debug_symbols.h"
#include "formats/image.h"
#include "formats/perf_features.h"
#include "runtimes/runtime.h"

#define UNSTATED_SIZE 512

struct native_file {
    const struct mapped_object *object;
    int fd;
    struct elf_file *file; /* NULL if it is gone, has been replaced, or is no ELF file */
    struct cfi *cfi;
    build_list builds;
    bool listed;
    VECTOR(struct elf_symbol) functions; /* by address */
    struct machine_code *codes;          /* one for each of those, read on first use */
    UT_hash_handle hh;
};

void native_files_free(struct native_files *natives)
{
    HASH_FREE(natives->files, native, {
        VECTOR_FOREACH (build, &native->builds)
            build_free(*build);
        free(native->builds.items);
        if (native->cfi)
            cfi_free(native->cfi);
        if (native->file)
            elf_file_free(native->file);
        close_fd(&native->fd);
        for (size_t i = 0; native->codes && i < native->functions.count; i++)
            free(native->codes[i].bytes);
        free(native->codes);
        free(native->functions.items);
    });
}

size_t native_files_count(const struct native_files *natives)
{
    return HASH_COUNT(natives->files);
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

static bool has_id(int fd, const struct elf_build_id *wanted)
{
    struct elf_build_id id;
    size_t size = elf_build_id_read(fd, &id);

    return size && memcmp(&id, wanted, size) == 0;
}

/* The path is a target's, so it must lead to the regular file that the target had mapped. */
static int open_under(const struct native_files *natives, const char *root,
                      const struct mapped_object *object)
{
    AUTO_CLOSE int directory = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int path = open_in_root(directory, object->path, O_PATH);
    struct elf_build_id id = object->id;
    bool by_id = memcmp(&id, &(struct elf_build_id){}, sizeof(id)) != 0;
    struct stat status;

    if (natives->foreign && !by_id)
        by_id = perf_feature_build_id(natives->foreign, object->path, &id);
    if (path < 0 || fstat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        (natives->foreign ? !by_id : object->inode && object->inode != status.st_ino))
        return -1;

    AUTO_CLOSE int fd = open(FD_PATH(path), O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    /* A file that is rebuilt or overwritten often keeps its inode's number. */
    if (by_id ? !has_id(fd, &id) : clock_from_timespec(status.st_mtim) > natives->recorded)
        return -1;
    return TAKE_FD(fd);
}

/* The copy that `jitsym record` made. The path is its own if the file had gone by then. */
static int open_copy(const struct native_files *natives, const struct mapped_object *object)
{
    const char *within = strstr(object->path, IMAGES_SUFFIX "/");
    AUTO_FREE char *name = within ? xstrdup(within + strlen(IMAGES_SUFFIX "/"))
                                  : held_file_copy_name(object->path, object->inode);
    AUTO_FREE char *images = xprintf("%s" IMAGES_SUFFIX, natives->recording);
    AUTO_CLOSE int directory = open(images, O_PATH | O_DIRECTORY | O_CLOEXEC);

    return directory < 0 ? -1 : open_in_root(directory, name, O_RDONLY | O_NONBLOCK);
}

static int open_object(struct native_files *natives, const struct mapped_object *object)
{
    const struct held_file *held = natives->held ? held_files_find(natives->held, object) : NULL;
    AUTO_FREE char *root = xprintf("/proc/%u/root", object->pid);

    if (held)
        return fcntl(held->fd, F_DUPFD_CLOEXEC, 0);

    int fd = text_equal(object->path, "[vdso]") && !natives->foreign
                 ? copy_vdso()
                 : open_under(natives, root, object);

    fd = fd < 0 ? open_under(natives, "/", object) : fd;
    return fd < 0 && natives->recording ? open_copy(natives, object) : fd;
}

static void add_debug_symbols(struct elf_file *file, const struct mapped_object *object)
{
    AUTO_FREE char *path = xprintf("/proc/%u/root", object->pid);
    AUTO_CLOSE int theirs = open(path, O_PATH | O_CLOEXEC), ours = open("/", O_PATH | O_CLOEXEC);

    if (!debug_symbols_add(file, theirs))
        debug_symbols_add(file, ours);
}

static struct native_file *get(struct native_files *natives, const struct mapped_object *object)
{
    struct native_file *native;
    struct reason reason;

    HASH_FIND_PTR(natives->files, &object, native);
    if (native)
        return native;

    native = NEW(struct native_file);
    native->object = object;
    native->fd = open_object(natives, object);
    if (native->fd >= 0 && elf_file_open(native->fd, &native->file, &reason) == 0) {
        native->cfi = cfi_open(native->fd);
        add_debug_symbols(native->file, object);
    }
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
    uint64_t address = link_address(native, region, frame_address(frame));
    int r = native->cfi    ? cfi_step(native->cfi, address, stack, frame)
            : native->file ? -ENOENT
                           : -ENODATA;

    /* An older C library's _start has no call frame information, and clears the frame pointer. */
    return r == -ENOENT && !frame->registers[REGISTER_FP] &&
                   address - elf_file_entry(native->file) < START_ROUTINE_MAX
               ? 0
               : r;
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
               ?: COMPARE(x->size > 0, y->size > 0) ?: COMPARE(strspn(y->name, "_"), strspn(x->name, "_")) ?: strcmp(x->name, y->name);
}

/* The one around the address, or else the last before it. */
static const struct elf_symbol *find_function(struct native_file *native, uint64_t address)
{
    struct elf_symbol symbol;

    if (native->file && !native->listed) {
        for (size_t position = 0; elf_file_next_symbol(native->file, &position, &symbol);)
            if (symbol.is_function && symbol.address)
                VECTOR_PUSH(&native->functions, symbol);
        VECTOR_SORT(&native->functions, compare_functions);
        native->listed = true;
    }

    size_t after = VECTOR_PARTITION(function, &native->functions, function->address <= address);
    const struct elf_symbol *functions = native->functions.items;
    size_t sized = after;

    while (sized && !functions[sized - 1].size)
        sized--;
    if (sized && address - functions[sized - 1].address < functions[sized - 1].size)
        return &functions[sized - 1];
    return after ? &functions[after - 1] : NULL;
}

const char *native_files_name(struct native_files *natives, const struct region *region,
                              uint64_t address)
{
    struct native_file *native = get(natives, region->object);
    uint64_t linked = link_address(native, region, address);
    const struct elf_symbol *function = find_function(native, linked);

    return function && linked - function->address < function->size ? function->name : NULL;
}

bool native_files_read(struct native_files *natives, const struct region *region,
                       const struct machine_code *code)
{
    struct native_file *native = get(natives, region->object);

    return native->file && elf_file_read(native->file, link_address(native, region, code->address),
                                         code->bytes, code->size) == 0;
}

struct machine_code native_files_code(struct native_files *natives, const struct region *region,
                                      uint64_t address)
{
    struct native_file *native = get(natives, region->object);
    uint64_t linked = link_address(native, region, address);
    const struct elf_symbol *function = find_function(native, linked);

    /* Functions in assembly language often state no size. */
    uint64_t size = function ? function->size ?: UNSTATED_SIZE : 0;

    if (!function || linked - function->address >= size)
        return (struct machine_code){};
    if (!native->codes)
        native->codes = must_have(calloc(native->functions.count, sizeof(*native->codes)));

    struct machine_code *code = &native->codes[function - native->functions.items];

    if (!code->bytes)
        *code = elf_file_function_code(
            native->file, &(struct elf_symbol){.address = function->address, .size = size});
    return (struct machine_code){code->bytes, code->size, address - (linked - function->address)};
}
