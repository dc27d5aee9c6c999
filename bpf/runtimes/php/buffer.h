/* Reading opcache's buffer of JIT code and its table of traces. BPF and rundown share this. */
#pragma once

#include "bpf/runtimes/peek.h"

#define PHP_TEXT_MAX 1024
#define ZEND_USER_FUNCTION 2
#define ZEND_ACC_CLOSURE (1U << 22)
#define ZEND_STRING_SIZE 24 /* the text follows it */

enum php_site {
    PHP_UNPROTECT, /* sends nothing */
    PHP_PROTECT,   /* struct php_change */
};

struct php_layout {
    /* Variables, at link time. Only one of the last two is known. */
    __u64 dasm_buf, dasm_end, zend_jit_traces, smm_shared_globals;
    /* The interpreter, or where another file has it, the pointer to it. */
    __u64 execute_ex, execute_ex_pointer;
    __u64 module_initialized; /* PHP's variable, if opcache is built in; otherwise 0 */
    __u32 jit_traces;         /* zend_accel_shared_globals */
    __u32 last, opcodes, filename, line_start; /* zend_op_array */
    __u32 trace_size;                          /* of a zend_jit_trace_info */
    __u32 closures_have_place;                 /* whether their names end in a file and a line */
};

/* The heads of PHP's structs. */

struct zend_smm_shared_globals {
    __u64 shared_segments;
    __u32 shared_segments_count;
    __u64 shared_free, wasted_shared_memory;
    __u8 memory_exhausted;
    __u64 shared_memory_state[2], app_shared_globals, reserved, reserved_size;
};

/* The table's first entry is no trace: its `id` is the number that the next trace will get. */
struct zend_jit_trace_info {
    __u32 id, root, parent, link, exit_count, child_count, code_size, exit_counters;
    __u32 stack_map_size, flags, polymorphism, jmp_table_size;
    __u64 op_array, opline, code_start;
};

struct zend_op_array {
    __u8 type, arg_flags[3];
    __u32 fn_flags;
    __u64 function_name, scope;
};

struct zend_op {
    __u64 handler;
    __u32 op1, op2, result, extended_value, lineno;
    __u8 opcode, op1_type, op2_type, result_type;
};

struct zend_class_entry {
    __u8 type;
    __u64 name;
};

struct zend_string {
    __u32 refcount, type_info;
    __u64 h, len;
};

/* The buffer's last two words, at `dasm_end`. Code is added at the top; a restart resets that. */
struct php_fill {
    __u64 top, stubs_end; /* the second is 0 until the JIT has started */
};

/* Each text is empty if the function has none. */
struct php_function {
    __u64 opcodes;
    __u32 last, line_start, fn_flags;
    __u32 is_anonymous; /* its class's name holds a NUL, where PHP's own names end */
    char class_name[PHP_TEXT_MAX], name[PHP_TEXT_MAX], file[PHP_TEXT_MAX];
};

/* A side trace does not say where it begins, so it has the line and the function of its root. */
struct php_trace {
    __u64 start;
    __u32 size, id, root, line;
    struct php_function function;
};

enum php_change_kind {
    PHP_RESTARTED, /* the range is freed */
    PHP_FUNCTIONS, /* it has new functions, which a rundown will name */
    PHP_EXITS,     /* it has new code through which traces exit */
    PHP_TRACE,     /* the same, and a trace. Only this event has all of the struct. */
};

struct php_change {
    __u64 kind, start, end;
    struct php_trace trace;
};

/* The address of the table; 0 if it cannot be read. */
DECODER __u64 php_find_traces(struct target *target, const struct php_layout *layout, __u64 bias)
{
    struct zend_smm_shared_globals globals;
    __u64 pointer = bias + layout->zend_jit_traces, address;

    if (!layout->zend_jit_traces) {
        if (PEEK(target, bias + layout->smm_shared_globals, address) ||
            PEEK(target, address, globals))
            return 0;
        pointer = globals.app_shared_globals + layout->jit_traces;
    }
    return PEEK(target, pointer, address) ? 0 : address;
}

/* 0 for a null pointer, 1 if the string is whole, 2 if it holds a NUL, and negative on failure. */
DECODER int php_read_string(struct target *target, __u64 address, char ret[PHP_TEXT_MAX])
{
    const __u32 type_mask = 0xf, string_type = 6;
    struct zend_string string;

    ret[0] = '\0';
    if (!address)
        return 0;
    if (PEEK(target, address, string) || (string.type_info & type_mask) != string_type)
        return -1;

    int length = peek_string(target, address + ZEND_STRING_SIZE, ret, PHP_TEXT_MAX);

    if (length < 0 || (__u64)length > string.len)
        return -1;
    return length < PHP_TEXT_MAX - 1 && (__u64)length < string.len ? 2 : 1;
}

DECODER bool php_read_function(struct target *target, const struct php_layout *layout,
                               __u64 address, struct php_function *ret)
{
    struct zend_class_entry scope = {};
    struct zend_op_array head;
    __u64 filename;

    if (PEEK(target, address, head) || head.type != ZEND_USER_FUNCTION ||
        PEEK(target, address + layout->opcodes, ret->opcodes) ||
        PEEK(target, address + layout->last, ret->last) ||
        PEEK(target, address + layout->line_start, ret->line_start) ||
        PEEK(target, address + layout->filename, filename) ||
        (head.function_name && head.scope && PEEK(target, head.scope, scope)))
        return false;

    int class_name = php_read_string(target, scope.name, ret->class_name);

    ret->fn_flags = head.fn_flags;
    ret->is_anonymous = class_name == 2;
    return class_name >= 0 && php_read_string(target, head.function_name, ret->name) >= 0 &&
           php_read_string(target, filename, ret->file) > 0;
}

/* `traces` is the table, and `info` one of its entries. */
DECODER bool php_read_trace(struct target *target, const struct php_layout *layout, __u64 traces,
                            const struct zend_jit_trace_info *info, struct php_trace *ret)
{
    struct zend_jit_trace_info root;
    struct zend_op opline;

    if (PEEK(target, traces + (__u64)info->root * layout->trace_size, root) ||
        root.id != info->root || root.root != root.id || PEEK(target, root.opline, opline) ||
        !php_read_function(target, layout, root.op_array, &ret->function))
        return false;
    ret->start = info->code_start;
    ret->size = info->code_size;
    ret->id = info->id;
    ret->root = info->root;
    ret->line = opline.lineno;
    return root.opline - ret->function.opcodes < ret->function.last * sizeof(opline);
}
