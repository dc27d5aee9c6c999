#include "binary/kernel_symbols.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/io.h"
#include "base/text.h"

#define LIST_SIZE_MAX (256 * MIB)

static int compare_functions(const void *a, const void *b)
{
    const struct kernel_function *x = a, *y = b;

    /* Of the names of one function, that which the kernel lists first comes last. */
    return COMPARE(x->address, y->address) ?: COMPARE(y->name, x->name);
}

static void read_modules(struct kernel_symbols *symbols)
{
    AUTO_BUFFER struct buffer text = {};

    read_file_at(AT_FDCWD, "/proc/modules", &text, LIST_SIZE_MAX);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, " ");
        uint64_t size, start;

        if (line && sscanf(line, "%" SCNu64 " %*s %*s %*s %" SCNx64, &size, &start) == 2 && start)
            VECTOR_PUSH(&symbols->regions,
                        (struct kernel_region){xprintf("[%s]", name), start, size});
    }
}

void kernel_symbols_read(struct kernel_symbols *symbols)
{
    uint64_t start = 0, end = 0;

    read_file_at(AT_FDCWD, "/proc/kallsyms", &symbols->text, LIST_SIZE_MAX);
    /* A line is an address, a letter and a name; and in a module, a tab and its name. */
    for (char *rest = symbols->text.data, *line; (line = strsep(&rest, "\n"));) {
        uint64_t address = strtoull(line, &line, 16);

        if (!address || strlen(line) <= strlen(" T ") || !strchr("tTwW", line[1]))
            continue;
        line += strlen(" T ");

        const char *name = strsep(&line, "\t");

        start = text_equal(name, "_text") ? address : start;
        end = text_equal(name, "_etext") ? address : end;
        VECTOR_PUSH(&symbols->functions, (struct kernel_function){address, name});
    }
    VECTOR_SORT(&symbols->functions, compare_functions);
    if (start && end > start)
        VECTOR_PUSH(&symbols->regions,
                    (struct kernel_region){xstrdup(KERNEL_PATH), start, end - start});
    read_modules(symbols);
}

uint64_t kernel_symbols_text_start(void)
{
    AUTO(fclose) FILE *list = fopen("/proc/kallsyms", "re");
    AUTO_FREE char *line = NULL;

    for (size_t size; list && getline(&line, &size, list) >= 0;)
        if (strstr(line, " T _text\n"))
            return strtoull(line, NULL, 16);
    return 0;
}

void kernel_symbols_free(struct kernel_symbols *symbols)
{
    VECTOR_FOREACH (region, &symbols->regions)
        free(region->path);
    free(symbols->regions.items);
    free(symbols->functions.items);
    buffer_free(&symbols->text);
}

const char *kernel_symbols_find(const struct kernel_symbols *symbols,
                                const struct kernel_region *region, uint64_t address)
{
    size_t after = VECTOR_PARTITION(function, &symbols->functions, function->address <= address);
    const struct kernel_function *found = after ? &symbols->functions.items[after - 1] : NULL;

    return found && found->address >= region->start ? found->name : NULL;
}
