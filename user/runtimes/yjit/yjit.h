/*
 * Ruby's YJIT. It compiles one basic block at a time, when that is first reached, and appends it to
 * whatever it compiled last. So a method's code lies in many *pieces*, each a run of its blocks.
 */
#pragma once

#include "bpf/runtimes/yjit/code.h"
#include "runtimes/runtime.h"

/* Room for a struct yjit_method with its texts. */
union yjit_method_room {
    struct yjit_method method;
    char bytes[sizeof(struct yjit_method) + 2UL * YJIT_TEXT_MAX];
};

struct piece {
    uint32_t start, end; /* from the region's start, and within the first half of one page */
    struct yjit_method *method;
};

typedef VECTOR(struct piece) piece_list;

/* The next code may take the end of the piece before it, which then has to be loaded again. */
struct yjit_state {
    struct piece last;    /* of the latest event; its method is NULL if there is none */
    uint32_t dropped;     /* that event's count */
    uint64_t stubs_start; /* of the half page that was loaded last */

    /* The latest rundown's last pieces, with their own methods, until a later event has come. */
    piece_list tail;
    uint64_t tail_time;

    union yjit_method_room last_method;
};

static inline const struct yjit_layout *yjit_layout_of(const struct build *build)
{
    return (const void *)build->layout;
}

static inline size_t yjit_method_size(const struct yjit_method *method)
{
    return sizeof(*method) + method->label_size + method->path_size;
}

/* inspect.c */
int yjit_inspect(struct elf_file *file, struct build *build);

/* state.c */
struct yjit_state *yjit_state_of(struct instance *instance);
void yjit_forget_tail(struct yjit_state *state);
void yjit_release(struct instance *instance);

/* piece.c */
#define YJIT_NAME_PREFIX "[JIT] "

/* The first half of the page that holds a position ends here. */
static inline uint32_t yjit_methods_end(uint32_t position)
{
    return position - position % YJIT_PAGE_SIZE + YJIT_PAGE_SIZE / 2;
}

/* A block may go on in another page. Returns how many pieces it has, or 0 if it is impossible. */
size_t yjit_split_block(struct piece block, struct piece ret[2]);
bool yjit_same_method(const struct yjit_method *a, const struct yjit_method *b);
void yjit_load_piece(const struct yjit_region *region, const struct piece *piece,
                     struct sink *sink);
/* The second half of the page that holds a position. */
void yjit_load_stubs(const struct yjit_region *region, uint32_t position, struct sink *sink);

/* decode.c */
void yjit_decode(struct instance *instance, const struct event *event, struct sink *sink);

/* heap.c: lists the iseqs in the pages of Ruby's heap. Some may be garbage. */
struct heap_iseq {
    uint64_t address, body;
};

typedef VECTOR(struct heap_iseq) iseq_list;

int yjit_list_iseqs(struct target *target, iseq_list *ret);

/* rundown.c */
int yjit_rundown(struct instance *instance, struct sink *sink);

/* The architecture's. */
/* The size of the code up to the end of its first unconditional jump, or all of it. */
size_t yjit_size_through_jump(const struct machine_code *code);
bool yjit_unwind(struct unwinding *unwinding, const struct range *range);
