#include "binary/stripped.h"

#include <dwarf.h>

#define WINDOW_SIZE (256 * KIB)
#define SEARCHED_MAX (1024 * MIB)
#define PLACES_MAX 16
#define REFERENCES_MAX 1024

/* .eh_frame_hdr, in the one encoding that linkers write. Distances count from its start. */
struct unwind_index {
    uint8_t version, frames_encoding, count_encoding, table_encoding;
    int32_t frames;
    uint32_t count;
};

struct unwind_entry {
    int32_t start, description;
};

/* The head of an FDE whose addresses have 4 bytes. `start` counts from itself. */
struct unwind_description {
    uint32_t length, common;
    int32_t start;
    uint32_t size;
};

int stripped_function_at(struct elf_file *file, uint64_t address, struct elf_symbol *ret)
{
    uint64_t base = elf_file_unwind_index(file);
    struct unwind_description description;
    struct unwind_entry entry, found = {};
    struct unwind_index index;

    if (!base || elf_file_read(file, base, &index, sizeof(index)) < 0 || index.version != 1 ||
        index.frames_encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4) ||
        index.count_encoding != DW_EH_PE_udata4 ||
        index.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return -ENOENT;
    for (uint64_t low = 0, high = index.count; low < high;) {
        uint64_t middle = (low + high) / 2;

        if (elf_file_read(file, base + sizeof(index) + middle * sizeof(entry), &entry,
                          sizeof(entry)) < 0)
            return -ENOENT;
        if (base + entry.start <= address) {
            found = entry;
            low = middle + 1;
        } else {
            high = middle;
        }
    }

    uint64_t start = base + found.start, at = base + found.description;

    /* That the FDE gives the same start shows that it has the encoding assumed. */
    if (!found.description || elf_file_read(file, at, &description, sizeof(description)) < 0 ||
        at + offsetof(struct unwind_description, start) + description.start != start ||
        address - start >= description.size)
        return -ENOENT;
    *ret = (struct elf_symbol){"a function without a symbol", start, description.size, true};
    return 0;
}

/* A file's segments, piece by piece. Whatever is `span` bytes long lies in exactly one piece. */
struct window {
    struct elf_file *file;
    uint32_t flags; /* that a segment must have */
    size_t span;

    char *data;
    uint64_t address, size;
    size_t segment;
    uint64_t done, total;
    int error;
};

static void window_close(struct window *window)
{
    free(window->data);
}

static bool window_next(struct window *window)
{
    size_t count;
    const Elf64_Phdr *segments = elf_file_segments(window->file, &count);

    for (; window->segment < count; window->segment++, window->done = 0) {
        const Elf64_Phdr *segment = &segments[window->segment];

        if ((segment->p_flags & window->flags) != window->flags ||
            window->done >= segment->p_filesz)
            continue;
        window->data = window->data ?: xmalloc(WINDOW_SIZE + window->span);
        window->address = segment->p_vaddr + window->done;
        window->size = MIN(WINDOW_SIZE + window->span - 1, segment->p_filesz - window->done);
        window->done += WINDOW_SIZE;
        window->total += window->size;
        window->error = window->total > SEARCHED_MAX ? -EFBIG
                                                     : elf_file_read(window->file, window->address,
                                                                     window->data, window->size);
        return window->error == 0;
    }
    return false;
}

int stripped_find_bytes(struct elf_file *file, const void *bytes, size_t size, address_list *places)
{
    CLEANUP(window_close) struct window window = {.file = file, .span = size};

    for (size_t found = 0; window_next(&window);) {
        const char *end = window.data + window.size;

        for (const char *at = window.data; (at = memmem(at, end - at, bytes, size)); at++) {
            if (++found > PLACES_MAX)
                return -E2BIG;
            VECTOR_PUSH(places, window.address + (at - window.data));
        }
    }
    return window.error;
}

static bool is_listed(const function_list *functions, uint64_t address)
{
    VECTOR_FOREACH (function, functions)
        if (function->address == address)
            return true;
    return false;
}

int stripped_users_of_address(struct elf_file *file, uint64_t address, function_list *users)
{
    CLEANUP(window_close)
    struct window window = {.file = file, .flags = PF_X, .span = ARCH_REFERENCE_SIZE};
    AUTO_VECTOR address_list places = {};

    while (window_next(&window)) {
        arch_guess_references(window.data, window.size, window.address, address, &places);
        if (places.count > REFERENCES_MAX)
            return -E2BIG;
    }
    VECTOR_FOREACH (place, &places) {
        struct elf_symbol function;

        if (stripped_function_at(file, *place, &function) < 0 || is_listed(users, function.address))
            continue;

        AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, &function);
        int r = arch_refers_to(&code, address);

        if (r < 0)
            return r;
        if (r > 0)
            VECTOR_PUSH(users, function);
    }
    return window.error;
}

int stripped_users_of_bytes(struct elf_file *file, const void *bytes, size_t size,
                            function_list *users)
{
    AUTO_VECTOR address_list places = {};
    int r = stripped_find_bytes(file, bytes, size, &places);

    VECTOR_FOREACH (place, &places)
        r = r ?: stripped_users_of_address(file, *place, users);
    return r;
}

int stripped_find_function(struct elf_file *file, const void *bytes, size_t size,
                           struct elf_symbol *ret)
{
    AUTO_VECTOR function_list users = {};
    int r = stripped_users_of_bytes(file, bytes, size, &users);

    if (r < 0)
        return r;
    if (users.count != 1)
        return users.count ? -ENOTUNIQ : -ENOENT;
    *ret = users.items[0];
    return 0;
}
