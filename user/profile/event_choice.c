#include "profile/event_choice.h"

#include "base/text.h"

#define MODIFIERS "ukhIGHpPSDWebR"

char *event_base_name(const char *name)
{
    const char *slash = strchr(name, '/'), *inner = slash ? slash + 1 : "";
    size_t length = strcspn(inner, ",=/:");

    /* Between the slashes there may also be settings alone, as in cycles/period=1000/. */
    if (length && inner[length] != '=')
        return must_have(strndup(inner, length));
    if (slash)
        return text_after(inner, "event=") ? xstrdup(name) : must_have(strndup(name, slash - name));

    const char *colon = strrchr(name, ':');
    bool has_modifiers = colon && !colon[1 + strspn(colon + 1, MODIFIERS)];

    return must_have(strndup(name, has_modifiers ? (size_t)(colon - name) : strlen(name)));
}

static bool counts_the_same(const struct perf_event_attr *a, const struct perf_event_attr *b)
{
    /* The upper half of a generic event's number chooses the PMU. */
    bool is_generic = a->type == PERF_TYPE_HARDWARE || a->type == PERF_TYPE_HW_CACHE;

    return a->type == b->type && a->config1 == b->config1 &&
           (is_generic ? (uint32_t)a->config == (uint32_t)b->config : a->config == b->config);
}

bool *event_choice_make(const struct perf_data *data, const event_name_list *names,
                        const char *name, size_t first)
{
    AUTO_FREE char *wanted = name ? xstrdup(name) : event_base_name(names->items[first]);
    bool *chosen = must_have(calloc(names->count, sizeof(*chosen)));

    for (size_t i = 0; i < names->count; i++) {
        AUTO_FREE char *base = event_base_name(names->items[i]);

        chosen[i] = strcasecmp(wanted, base) == 0 || strcasecmp(wanted, names->items[i]) == 0 ||
                    (!name &&
                     counts_the_same(&data->events.items[i].attr, &data->events.items[first].attr));
    }
    return chosen;
}
