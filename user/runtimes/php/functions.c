/*
 * The function JIT keeps no list. It points some of a function's opcodes into its code, the lowest
 * to its start, and the code ends where the next begins. So no function may be missed, and PHP's
 * tables will not do: they lose a script that has changed, whose code is still there. Instead
 * opcache's memory is searched for zend_op_arrays.
 */
#include "runtimes/php/php.h"

#define STRETCH_SIZE MIB
#define SEARCHED_MAX (2048 * MIB)
#define OP_ARRAY_SIZE_MAX 256
#define OP_ARRAYS_MAX (1024 * 1024UL)
#define OPLINES_AT_ONCE 512

struct op_array {
    uint64_t address, opcodes, opcodes_end;
    uint64_t code;
};

typedef VECTOR(struct op_array) op_array_list;

static bool is_data(const struct php_memory *memory, uint64_t address, uint64_t size)
{
    return address >= memory->traces && address < memory->data_end &&
           size <= memory->data_end - address;
}

static void search_bytes(const struct instance *instance, const struct php_memory *memory,
                         uint64_t address, const uint8_t *bytes, op_array_list *found)
{
    const struct php_layout *layout = php_layout_of(instance->build);
    uint64_t opcodes, filename;
    uint32_t last;

    memcpy(&opcodes, bytes + layout->opcodes, sizeof(opcodes));
    memcpy(&filename, bytes + layout->filename, sizeof(filename));
    memcpy(&last, bytes + layout->last, sizeof(last));
    if (last && is_data(memory, opcodes, last * sizeof(struct zend_op)) &&
        filename >= instance->shared.start && filename < memory->data_end)
        VECTOR_PUSH(found,
                    (struct op_array){address, opcodes, opcodes + last * sizeof(struct zend_op)});
}

/* Finds what looks like an op_array. */
static int search(const struct instance *instance, const struct php_memory *memory,
                  op_array_list *found)
{
    AUTO_FREE uint8_t *bytes = xmalloc(STRETCH_SIZE + OP_ARRAY_SIZE_MAX);

    for (uint64_t start = memory->traces; start < memory->data_end; start += STRETCH_SIZE) {
        size_t size = MIN(memory->data_end - start, STRETCH_SIZE);
        int r = target_read(instance->target, start, bytes, size + OP_ARRAY_SIZE_MAX);

        if (r < 0)
            return r;
        for (size_t at = 0; at < size; at += sizeof(uint64_t))
            if (bytes[at] == ZEND_USER_FUNCTION)
                search_bytes(instance, memory, start + at, bytes + at, found);
        if (found->count > OP_ARRAYS_MAX)
            return -E2BIG;
    }
    return 0;
}

/* The lowest of its handlers that is in the buffer and no stub; 0 if it has none. */
static uint64_t find_code(struct target *target, const struct php_memory *memory,
                          const struct op_array *op_array)
{
    struct zend_op oplines[OPLINES_AT_ONCE];
    uint64_t lowest = memory->fill.top;

    for (uint64_t at = op_array->opcodes; at < op_array->opcodes_end; at += sizeof(oplines)) {
        size_t size = MIN(op_array->opcodes_end - at, sizeof(oplines));

        if (target_read(target, at, oplines, size) < 0)
            return 0;
        for (size_t i = 0; i < size / sizeof(*oplines); i++)
            if (oplines[i].handler >= memory->fill.stubs_end)
                lowest = MIN(lowest, oplines[i].handler);
    }
    return lowest < memory->fill.top ? lowest : 0;
}

static int compare_opcodes(const void *a, const void *b)
{
    const struct op_array *x = a, *y = b;

    return COMPARE(x->opcodes, y->opcodes) ?: COMPARE(x->address, y->address);
}

static int compare_code(const void *a, const void *b)
{
    return COMPARE(((const struct op_array *)a)->code, ((const struct op_array *)b)->code);
}

/* A class that inherits a method has a copy of its op_array. The first is the original. */
static void keep_compiled(struct instance *instance, const struct php_memory *memory,
                          op_array_list *found, op_array_list *compiled)
{
    struct php_function function;
    uint64_t end = 0;

    VECTOR_SORT(found, compare_opcodes);
    VECTOR_FOREACH (op_array, found) {
        if (op_array->opcodes < end ||
            !php_read_function(instance->target, php_layout_of(instance->build), op_array->address,
                               &function))
            continue;
        end = op_array->opcodes_end;
        op_array->code = find_code(instance->target, memory, op_array);
        if (op_array->code)
            VECTOR_PUSH(compiled, *op_array);
    }
    VECTOR_SORT(compiled, compare_code);
}

int php_list_functions(struct instance *instance, const struct php_memory *memory,
                       struct sink *sink)
{
    AUTO_VECTOR op_array_list found = {}, compiled = {};
    struct php_function function;
    int r = memory->data_end - memory->traces > SEARCHED_MAX ? -E2BIG
                                                             : search(instance, memory, &found);

    if (r < 0)
        return r;
    keep_compiled(instance, memory, &found, &compiled);
    for (size_t i = 0; i < compiled.count && !sink_is_full(sink); i++) {
        const struct op_array *op_array = &compiled.items[i];
        uint64_t end = i + 1 < compiled.count ? op_array[1].code : memory->fill.top;
        bool is_disputed = end == op_array->code || (i && op_array[-1].code == op_array->code);

        if (!is_disputed && php_read_function(instance->target, php_layout_of(instance->build),
                                              op_array->address, &function))
            php_load_function(instance, op_array->code, end, &function, sink);
        else
            sink_skip(sink, op_array->code, end - op_array->code);
    }
    return 0;
}
