/* An object file in a target's memory, and the functions of one that is ELF. */
#pragma once

#include "base/buffer.h"
#include "bpf/runtimes/object_copy.h"
#include "runtimes/sink.h"
#include "target/target.h"

struct object {
    struct target *target;
    uint64_t address, size;
    const struct object_copy *copy; /* or NULL; it is preferred to the target's memory */
    bool read_late;
};

struct object_function {
    uint64_t start, size;
    const char *name;
    struct buffer call_frame; /* for DETAIL_CALL_FRAME; empty until object_read_call_frames() */
};

/* Zero is the empty list. */
struct object_functions {
    VECTOR(struct object_function) list;
    struct buffer names;
    struct buffer sections, symbols; /* the object's tables, if it is ELF */
    uint16_t section_names;          /* the index of that section */
};

/* False if the event is not a whole copy. */
bool object_from_event(struct target *target, const struct event *event, struct object *ret);
int object_read(struct object *object, uint64_t offset, size_t size, struct buffer *ret);
/* Whether what was read from the target was still this object's. */
bool object_held(const struct object *object);

/* With `in_place`, the code runs where it lies in the object; otherwise its sections say where. */
int object_list_functions(struct object *object, bool in_place, struct object_functions *ret);
void object_functions_sort(struct object_functions *functions); /* by address */
void object_functions_free(struct object_functions *functions);
/* With its call frame information, if it has any. */
void object_function_load(const struct object_function *function, const struct code_class *class,
                          struct sink *sink);
/* Where a symbol of the table is; 0 if it lies in no code that has been given an address. */
uint64_t object_symbol_address(const struct object_functions *functions, size_t index);
