/*
 * What the files of the HotSpot runtime share. It keeps no state for a process: a blob, the JVM's
 * unit of generated code, is read into the caller's `struct hotspot_blob` and becomes one record.
 */
#pragma once

#include "bpf/runtimes/hotspot/blob.h"
#include "runtimes/runtime.h"

_Static_assert(sizeof(struct hotspot_layout) <= LAYOUT_SIZE_MAX, "the layout must fit its map");
_Static_assert(sizeof(struct hotspot_blob) <= EVENT_PAYLOAD_MAX, "a blob must fit an event");

#define HOTSPOT_NEWEST_TESTED 27
#define HOTSPOT_SUPPORTED "JDK 8 to 27"
#define HOTSPOT_STUB_NAME_SIZE 64

/* The routines that the JVM generates, many to a blob, as it starts. */
struct hotspot_stub {
    uint64_t begin, end;
    char name[HOTSPOT_STUB_NAME_SIZE];
};

struct hotspot_stubs {
    VECTOR(struct hotspot_stub) list; /* by address */
};

/* The DETAIL_FRAME of an interpreted method. */
struct hotspot_bytecode {
    uint64_t start, size;
};

/* Offsets in ThreadsList, JavaThread and OSThread. All are 0 if the JVM does not describe one. */
struct hotspot_thread_layout {
    uint32_t _length, _threads, _osthread, _threadObj, _thread_id;
    /* JDK 11 describes a linked list instead: the variable with its head, and the link. */
    uint64_t _thread_list;
    uint32_t _next;
    bool has_handle; /* _threadObj points to a place that points to the object */
};

/* The layout of a heap_reader's build. Variables are given by their link-time addresses. */
struct hotspot_heap_layout {
    struct hotspot_guide guide;
    uint64_t _java_thread_list, Thread_name_offset, String_value_offset, String_coder_offset;
    uint64_t UseCompressedClassPointers, UseCompactObjectHeaders;
    struct hotspot_thread_layout threads;
};

_Static_assert(sizeof(struct hotspot_heap_layout) <= LAYOUT_SIZE_MAX, "the layout must fit");

/* symbolize.c: zero if it is not known. */
struct hotspot_bytecode hotspot_bytecode_of(const struct symbol *method);

/* debug_data.c: appends the details of a method, or nothing if they cannot be read. */
void hotspot_copy_debug_data(const struct instance *instance, const struct hotspot_blob *blob,
                             struct buffer *details);

/* rundown_interpreted.c: adds the records of all methods of a class. */
void hotspot_load_class(struct instance *instance, uint64_t class, struct sink *sink);

/* heap_reader.c, and two of its functions in threads.c */
extern const struct heap_reader hotspot_heap_reader;
void hotspot_list_threads(const struct instance *instance, runtime_thread_list *threads);
void hotspot_name_thread(const struct instance *instance, uint64_t thread, struct buffer *name);

/* stubs.c */
void hotspot_read_stubs(struct instance *instance, struct hotspot_stubs *stubs);
/* Appends the detail for those that lie in a blob. */
void hotspot_describe_stubs(const struct hotspot_stubs *stubs, const struct hotspot_blob *blob,
                            struct buffer *details);

/* layout.c: reads the JVM's description of itself. */
int hotspot_read_layout(struct elf_file *file, struct hotspot_layout *ret, struct reason *refusal);
struct hotspot_thread_layout hotspot_read_thread_layout(struct elf_file *file);

/* name.c: appends the name as `jcmd Compiler.perfmap` spells it. -EINVAL if it is no method's. */
int hotspot_spell(const struct hotspot_blob *blob, struct buffer *name);

/* load.c: adds the record of a blob whose names have been read. `stubs` may be NULL. */
void hotspot_load(const struct instance *instance, const struct hotspot_blob *blob,
                  const struct hotspot_stubs *stubs, struct sink *sink);
bool hotspot_is_placeholder(const struct symbol *stub);

/* The functions of `struct runtime`, each in the file of its name. */
int hotspot_inspect(struct elf_file *file, struct build *build);
void hotspot_decode(struct instance *instance, const struct event *event, struct sink *sink);
int hotspot_rundown(struct instance *instance, struct sink *sink);
int hotspot_rundown_interpreted(struct instance *instance, struct sink *sink);
void hotspot_symbolize(struct expansion *expansion);
/* These two are in unwind.c. */
bool hotspot_unwind(struct unwinding *unwinding, const struct range *range);
bool hotspot_keeps_frame_pointer(struct unwinding *unwinding, const struct range *range);
