#include "formats/perf_features.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "formats/perf_layout.h"

#define TEXT_SIZE 256

static struct cursor read_feature(const struct perf_data *data, unsigned feature,
                                  struct buffer *content)
{
    return perf_data_read_section(data, data->features[feature], content) ? buffer_cursor(content)
                                                                          : (struct cursor){};
}

static uint32_t take_number(struct cursor *in)
{
    const void *bytes = cursor_take(in, sizeof(uint32_t));
    uint32_t number = 0;

    return bytes ? *(uint32_t *)memcpy(&number, bytes, sizeof(number)) : 0;
}

/* A text has its size first, and is padded with zeros. NULL if it is empty. */
static char *take_text(struct cursor *in)
{
    uint32_t size = take_number(in);
    const char *text = cursor_take(in, size);
    char clean[TEXT_SIZE];

    return text && text_clean(clean, sizeof(clean), text, strnlen(text, size)) ? xstrdup(clean)
                                                                               : NULL;
}

char *perf_feature_text(const struct perf_data *data, unsigned feature)
{
    AUTO_BUFFER struct buffer content = {};
    struct cursor in = read_feature(data, feature, &content);

    return take_text(&in);
}

bool perf_feature_clock(const struct perf_data *data, struct perf_clock_data *ret)
{
    const struct perf_section *section = &data->features[PERF_FEATURE_CLOCK_DATA];

    return section->size >= sizeof(*ret) &&
           read_all_at(data->fd, ret, sizeof(*ret), section->offset) == 0;
}

bool perf_feature_build_id(const struct perf_data *data, const char *path, struct elf_build_id *ret)
{
    AUTO_BUFFER struct buffer content = {};
    struct cursor in = read_feature(data, PERF_FEATURE_BUILD_ID, &content);
    struct build_id_entry entry;

    for (const void *bytes; (bytes = cursor_take(&in, sizeof(entry)));) {
        memcpy(&entry, bytes, sizeof(entry));

        size_t size = entry.header.size - sizeof(entry);
        const char *name = cursor_take(&in, size);

        *ret = entry.id;
        if (name && strlen(path) < size && memcmp(name, path, strlen(path) + 1) == 0)
            return true;
    }
    return false;
}

uint64_t perf_feature_date(const struct perf_data *data)
{
    struct perf_clock_data clock;

    return perf_feature_clock(data, &clock) ? clock.realtime : clock_from_timespec(data->modified);
}

event_name_list perf_feature_event_names(const struct perf_data *data)
{
    AUTO_BUFFER struct buffer content = {};
    struct cursor in = read_feature(data, PERF_FEATURE_EVENT_DESC, &content);
    uint32_t count = take_number(&in), attr_size = take_number(&in);
    event_name_list names = {};

    /* Each has its attributes, the number of its ids, its name and the ids. */
    for (size_t i = 0; i < data->events.count; i++) {
        cursor_take(&in, attr_size);

        uint32_t ids = take_number(&in);

        VECTOR_PUSH(&names, (i < count ? take_text(&in) : NULL) ?: xprintf("event-%zu", i + 1));
        cursor_take(&in, ids * sizeof(uint64_t));
    }
    return names;
}

void perf_feature_mark_off_cpu(struct perf_data *data)
{
    CLEANUP(event_name_list_free) event_name_list names = perf_feature_event_names(data);

    VECTOR_FOREACH (event, &data->events)
        event->is_perfs_off_cpu =
            event->attr.type == PERF_TYPE_SOFTWARE &&
            event->attr.config == PERF_COUNT_SW_BPF_OUTPUT &&
            text_equal(names.items[event - data->events.items], OFF_CPU_EVENT);
}

void event_name_list_free(event_name_list *names)
{
    VECTOR_FOREACH (name, names)
        free(*name);
    free(names->items);
}
