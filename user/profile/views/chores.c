#include "profile/views/chores.h"

#include <fnmatch.h>

#include "base/hash.h"
#include "base/text.h"

struct known_name {
    enum chore chore;
    UT_hash_handle hh;
    char name[];
};

void chore_finder_free(struct chore_finder *finder)
{
    HASH_FREE(finder->functions, known);
    HASH_FREE(finder->threads, known);
}

static bool matches(const char *patterns, const char *name)
{
    AUTO_FREE char *copy = xstrdup(patterns ?: "");

    for (char *rest = copy, *pattern; (pattern = strtok_r(rest, "|", &rest));)
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    return false;
}

static enum chore match(const char *name, bool is_thread)
{
    for (const struct runtime *const *runtime = runtimes; *runtime; runtime++) {
        for (enum chore chore = 0; chore < CHORES; chore++) {
            const struct chore_patterns *patterns = &(*runtime)->chores[chore];

            if (matches(is_thread ? patterns->threads : patterns->functions, name))
                return chore;
        }
    }
    return CHORES;
}

static enum chore look_up(struct known_name **names, const char *name, bool is_thread)
{
    struct known_name *known;

    HASH_FIND_STR(*names, name, known);
    if (!known) {
        known = xmalloc(sizeof(*known) + strlen(name) + 1);
        known->chore = match(memcpy(known->name, name, strlen(name) + 1), is_thread);
        HASH_ADD_STR(*names, name, known);
    }
    return known->chore;
}

enum chore chore_finder_classify(struct chore_finder *finder, const struct sample *sample)
{
    const struct frame *leaf = sample->frames.items;

    /* HotSpot's interpreter is generated code, and goes by that name if its method is not known. */
    if (leaf->kind == FRAME_INTERPRETED || text_equal(leaf->function, "Interpreter"))
        return CHORE_INTERPRETER;
    /* The innermost counts, as when a compiler's allocation begins a collection. */
    VECTOR_FOREACH (frame, &sample->frames) {
        enum chore chore = frame->kind == FRAME_NATIVE
                               ? look_up(&finder->functions, frame->function, false)
                               : CHORES;

        if (chore != CHORES && (chore != CHORE_INTERPRETER || frame == leaf))
            return chore;
        if (frame->code.symbol && frame->kind != FRAME_STUB)
            return CHORES;
    }
    return look_up(&finder->threads, sample->thread->name, true);
}
