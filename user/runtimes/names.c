/* The names of runtimes, as people type them. */
#include "base/text.h"
#include "runtimes/runtime.h"

char *runtimes_names(void)
{
    struct buffer names = {};

    for (const struct runtime *const *runtime = runtimes; *runtime; runtime++) {
        buffer_add_text(&names, (*runtime)->name);
        buffer_add(&names, runtime[1] ? "," : "", 1);
    }
    return names.data;
}

static int refuse_unknown(struct reason *expected)
{
    AUTO_FREE char *names = runtimes_names();

    return refuse(expected, -EINVAL, "some of %s, or of java,node,dotnet,python", names);
}

static int add_called(const char *word, runtime_list *list, struct reason *expected)
{
    const struct runtime *found = NULL;

    for (const struct runtime *const *runtime = runtimes; *runtime; runtime++) {
        if (strcasecmp((*runtime)->name, word) != 0 && !text_list_has((*runtime)->aliases, word))
            continue;
        if (found)
            return refuse(expected, -EINVAL, "%s or %s, since both run %s", found->name,
                          (*runtime)->name, word);
        found = *runtime;
    }
    if (!found)
        return refuse_unknown(expected);
    VECTOR_FOREACH (listed, list)
        if (*listed == found)
            return 0;
    VECTOR_PUSH(list, found);
    return 0;
}

int runtimes_parse(const char *text, runtime_list *list, struct reason *expected)
{
    static const char separators[] = ", \t\r\n";
    AUTO_FREE char *copy = xstrdup(text);
    int r = text[strspn(text, separators)] ? 0 : refuse_unknown(expected);

    for (char *rest = copy, *word; r == 0 && (word = strtok_r(rest, separators, &rest));)
        r = add_called(word, list, expected);
    return r;
}
