/*
 * Functions whose names have the same lasting part form a group. Most groups have one from each
 * side. The larger ones are of lambdas, whose numbers and lines may have shifted onto each other's,
 * so that an equal name proves little: there, callers and callees tell them apart, and then order.
 */
#include "profile/function_matching.h"

#include "base/text.h"
#include "profile/function_key.h"

#define MAIN_CALLEE_PART 10 /* one that has less of its caller's time may be there by chance */

struct match_candidate {
    const struct node *function;
    enum side side;
    struct function_key key;
    const struct node *caller, *callee; /* of its busiest frame */
    uint64_t busiest;
    char *context;  /* its column, and the lasting names of those two */
    bool is_alone;  /* in its group, on both sides */
    bool is_pinned; /* its file has not changed around it */
    struct match_candidate *partner;
    char *own_name; /* if it has no partner, and another has taken its name */
    UT_hash_handle hh;
};

/* Some candidates, which are in the order of their names on each side. */
typedef VECTOR(struct match_candidate *) candidate_list;

static uint64_t weight_of(const struct node *node, enum side side)
{
    return node->total[side].weight;
}

static struct match_candidate *find_by_function(struct match_candidate *hash,
                                                const struct node *function)
{
    struct match_candidate *found;

    HASH_FIND_PTR(hash, &function, found);
    return found;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than one record is long */
static void find_neighbours(struct match_candidate *hash, const struct node *frame,
                            const struct node *caller)
{
    struct match_candidate *own = find_by_function(hash, frame->function);

    if (own && weight_of(frame, own->side) > own->busiest) {
        uint64_t most = (own->busiest = weight_of(frame, own->side)) / MAIN_CALLEE_PART;

        own->caller = caller;
        own->callee = NULL;
        NODE_FOREACH (child, frame)
            if (weight_of(child, own->side) > most && text_equal(child->runtime, frame->runtime)) {
                most = weight_of(child, own->side);
                own->callee = child->function;
            }
    }
    NODE_FOREACH (child, frame)
        find_neighbours(hash, child, frame->function);
}

static void describe_context(struct match_candidate *hash, struct match_candidate *candidate)
{
    const struct match_candidate *caller = find_by_function(hash, candidate->caller);
    const struct match_candidate *callee = find_by_function(hash, candidate->callee);

    candidate->context =
        xprintf("%lu\n%s\n%s", candidate->key.column, caller ? caller->key.lasting : "",
                callee ? callee->key.lasting : "");
}

static void add_candidates(struct function_matching *matching, const struct summary *summary,
                           enum side side)
{
    struct match_candidate *first = matching->candidates + matching->count, *hash = NULL;

    NODE_FOREACH (function, &summary->rankings[RANKING_FUNCTIONS]) {
        struct match_candidate *candidate = &matching->candidates[matching->count++];

        *candidate = (struct match_candidate){function, side, function_key_make(function->name)};
        HASH_ADD_PTR(hash, function, candidate);
    }
    find_neighbours(hash, &summary->stacks, NULL);
    for (; first < matching->candidates + matching->count; first++)
        describe_context(hash, first);
    HASH_CLEAR(hh, hash);
}

static int compare_groups(const struct match_candidate *a, const struct match_candidate *b)
{
    return strcmp(a->key.lasting, b->key.lasting)
               ?: strcmp(a->function->runtime, b->function->runtime);
}

static int compare_contexts(const struct match_candidate *a, const struct match_candidate *b)
{
    return compare_groups(a, b) ?: strcmp(a->context, b->context);
}

static int compare_names(const struct match_candidate *a, const struct match_candidate *b)
{
    return compare_groups(a, b) ?: strverscmp(a->function->name, b->function->name);
}

static int compare_files(const struct match_candidate *a, const struct match_candidate *b)
{
    return strcmp(a->key.path ?: "", b->key.path ?: "");
}

typedef int candidate_comparer(const struct match_candidate *a, const struct match_candidate *b);

static int compare_in_order(const void *a, const void *b, void *comparer)
{
    const struct match_candidate *x = *(void *const *)a, *y = *(void *const *)b;

    return (*(candidate_comparer **)comparer)(x, y)
               ?: COMPARE(x->side, y->side) ?: strverscmp(x->function->name, y->function->name);
}

/* Hands each run of equal candidates to `visit`, as its two sides. */
static void for_each_run(const candidate_list *all, candidate_comparer *comparer,
                         void (*visit)(const candidate_list sides[SIDES]))
{
    AUTO_VECTOR candidate_list sorted = {};

    VECTOR_FOREACH (candidate, all)
        VECTOR_PUSH(&sorted, *candidate);
    if (sorted.count)
        qsort_r(sorted.items, sorted.count, sizeof(sorted.items[0]), compare_in_order, &comparer);
    for (size_t first = 0, end = 0; first < sorted.count; first = end) {
        candidate_list sides[SIDES] = {{sorted.items + first}};

        for (; end < sorted.count && comparer(sorted.items[first], sorted.items[end]) == 0; end++)
            sides[sorted.items[end]->side].count++;
        sides[SIDE_BEFORE].items = sides[SIDE_NOW].items + sides[SIDE_NOW].count;
        visit(sides);
    }
}

static void pair(struct match_candidate *a, struct match_candidate *b)
{
    a->partner = b;
    b->partner = a;
}

static void unpair(struct match_candidate *candidate)
{
    if (candidate->partner)
        candidate->partner->partner = NULL;
    candidate->partner = NULL;
}

static void pair_equal_names(const candidate_list sides[SIDES])
{
    if (sides[SIDE_NOW].count && sides[SIDE_BEFORE].count && !sides[SIDE_NOW].items[0]->partner &&
        !sides[SIDE_BEFORE].items[0]->partner)
        pair(sides[SIDE_NOW].items[0], sides[SIDE_BEFORE].items[0]);
}

static void mark_alone(const candidate_list sides[SIDES])
{
    if (sides[SIDE_NOW].count == 1 && sides[SIDE_BEFORE].count == 1)
        sides[SIDE_NOW].items[0]->is_alone = true;
}

/* If a function has kept its line, then nothing above it has moved. */
static void pin_unmoved(const candidate_list sides[SIDES])
{
    uint64_t unmoved = 0;

    VECTOR_FOREACH (candidate, &sides[SIDE_NOW])
        if ((*candidate)->partner && (*candidate)->key.path && (*candidate)->is_alone)
            unmoved = MAX(unmoved, (*candidate)->key.line);
    for (enum side side = 0; side < SIDES; side++)
        VECTOR_FOREACH (candidate, &sides[side])
            (*candidate)->is_pinned = (*candidate)->key.line && (*candidate)->key.line < unmoved;
}

/* Equal names are doubted if the busiest function of either side has none. */
static void doubt_equal_names(const candidate_list sides[SIDES])
{
    bool has_shifted = false;

    for (enum side side = 0; side < SIDES; side++) {
        if (!sides[side].count)
            return;

        const struct match_candidate *busiest = sides[side].items[0];

        VECTOR_FOREACH (candidate, &sides[side])
            if (weight_of((*candidate)->function, side) > weight_of(busiest->function, side))
                busiest = *candidate;
        has_shifted |= !busiest->partner;
    }
    VECTOR_FOREACH (candidate, &sides[SIDE_NOW])
        if (has_shifted && !(*candidate)->is_pinned)
            unpair(*candidate);
}

static void pair_in_order(const candidate_list sides[SIDES])
{
    AUTO_VECTOR candidate_list now = {}, before = {};

    for (enum side side = 0; side < SIDES; side++)
        VECTOR_FOREACH (candidate, &sides[side])
            if (!(*candidate)->partner && !(*candidate)->is_pinned)
                VECTOR_PUSH(side == SIDE_NOW ? &now : &before, *candidate);
    for (size_t i = 0; now.count == before.count && i < now.count; i++)
        pair(now.items[i], before.items[i]);
}

static void pair_single(const candidate_list sides[SIDES])
{
    if (sides[SIDE_NOW].count == 1 && sides[SIDE_BEFORE].count == 1)
        pair_in_order(sides);
}

static int compare_places(const struct match_candidate *a, const struct match_candidate *b)
{
    return compare_groups(a, b)
               ?: COMPARE(a->key.line, b->key.line) ?: COMPARE(a->key.column, b->key.column);
}

static void find_partners(const candidate_list *all)
{
    for_each_run(all, compare_names, pair_equal_names);
    for_each_run(all, compare_groups, mark_alone);
    for_each_run(all, compare_files, pin_unmoved);
    for_each_run(all, compare_groups, doubt_equal_names);
    for_each_run(all, compare_groups, pair_single);
    for_each_run(all, compare_contexts, pair_in_order);
    for_each_run(all, compare_names, pair_equal_names);
    for_each_run(all, compare_places, pair_single);
}

static void rename_frame(const struct match_candidate *before, struct frame *frame)
{
    const struct match_candidate *now = before->partner;

    frame->function = now ? now->function->name : before->own_name;
    frame->title = now ? now->function->title : NULL;
    if (!now || !frame->file || !before->key.path || !now->key.path ||
        !text_equal(frame->file, before->key.path))
        return;
    frame->file = now->key.path;
    if (frame->line >= before->key.line)
        frame->line += now->key.line - before->key.line;
}

static int add(struct sample_view *view, const struct sample *original)
{
    struct function_matching *matching = CONTAINER_OF(view, struct function_matching, view);
    struct sample sample = *original;
    int r = 0;

    matching->frames.count = 0;
    VECTOR_FOREACH (frame, &original->frames) {
        struct frame *copy = VECTOR_PUSH(&matching->frames, *frame);
        const struct match_candidate *renamed;

        HASH_FIND_STR(matching->renamed, frame->function, renamed);
        if (renamed && text_equal(renamed->function->runtime, frame->runtime))
            rename_frame(renamed, copy);
    }
    sample.frames = matching->frames;
    VECTOR_FOREACH (follower, &matching->followers)
        r = r ?: (*follower)->add(*follower, &sample);
    return r;
}

/* Two that have one name and are not partners must not be added up. */
static void name_apart(const candidate_list sides[SIDES])
{
    VECTOR_FOREACH (before, &sides[SIDE_BEFORE])
        if (!(*before)->partner && sides[SIDE_NOW].count)
            (*before)->own_name = xprintf("%s [before]", (*before)->function->name);
}

struct function_matching function_matching_new(const struct summary *before,
                                               const struct summary *now)
{
    size_t count = HASH_COUNT(before->rankings[RANKING_FUNCTIONS].children) +
                   HASH_COUNT(now->rankings[RANKING_FUNCTIONS].children);
    struct function_matching matching = {
        {add, .needs_names = true}, .candidates = xmalloc(count * sizeof(struct match_candidate))};
    AUTO_VECTOR candidate_list all = {};

    add_candidates(&matching, now, SIDE_NOW);
    add_candidates(&matching, before, SIDE_BEFORE);
    for (size_t i = 0; i < matching.count; i++)
        VECTOR_PUSH(&all, &matching.candidates[i]);
    find_partners(&all);
    for_each_run(&all, compare_names, name_apart);
    VECTOR_FOREACH (item, &all) {
        struct match_candidate *candidate = *item;
        const char *name = candidate->function->name;

        if (candidate->side == SIDE_BEFORE &&
            (candidate->partner ? !text_equal(name, candidate->partner->function->name)
                                : candidate->own_name != NULL))
            HASH_ADD_KEYPTR(hh, matching.renamed, name, strlen(name), candidate);
    }
    return matching;
}

void function_matching_free(struct function_matching *matching)
{
    HASH_CLEAR(hh, matching->renamed);
    for (size_t i = 0; i < matching->count; i++) {
        function_key_free(&matching->candidates[i].key);
        free(matching->candidates[i].context);
        free(matching->candidates[i].own_name);
    }
    free(matching->candidates);
    free(matching->followers.items);
    free(matching->frames.items);
}
