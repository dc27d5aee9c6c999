#include "formats/pprof.h"

#include <pprof.pb-c.h>
#include <zlib.h>

#include "base/hash.h"
#include "base/log.h"

#define MAPPING_ID 1

/*
 * The key of a text is its bytes. The others' are varints. A function: its name and its file. A
 * location: each line's function and number. A sample: each label's key and text, a 0, and its
 * locations.
 */
struct pprof_entry {
    uint32_t number;
    uint64_t count, weight; /* of a sample */
    UT_hash_handle hh;
    char key[];
};

/* Messages that follow one another count as one, so a profile can be written piece by piece. */
struct output {
    ProtobufCBuffer base;
    gzFile file;
};

#define ENTRY_FOREACH(entry, table) \
    for (struct pprof_entry *entry = (table); entry; entry = entry->hh.next)

void pprof_free(struct pprof *profile)
{
    HASH_FREE(profile->texts, entry);
    HASH_FREE(profile->functions, entry);
    HASH_FREE(profile->locations, entry);
    HASH_FREE(profile->samples, entry);
    buffer_free(&profile->sample_key);
    buffer_free(&profile->location_key);
}

static struct pprof_entry *intern(struct pprof_entry **table, const void *key, size_t size)
{
    struct pprof_entry *entry;

    HASH_FIND(hh, *table, key, size, entry);
    if (!entry) {
        entry = must_have(calloc(1, sizeof(*entry) + size + 1));
        entry->number = HASH_COUNT(*table) + 1;
        memcpy(entry->key, key, size);
        HASH_ADD(hh, *table, key, size, entry);
    }
    return entry;
}

static uint32_t number_of_text(struct pprof *profile, const char *text)
{
    return text[0] ? intern(&profile->texts, text, strlen(text))->number : 0;
}

static uint32_t number_of_function(struct pprof *profile, const struct pprof_frame *frame)
{
    const uint32_t key[] = {number_of_text(profile, frame->name),
                            number_of_text(profile, frame->file)};

    return intern(&profile->functions, key, sizeof(key))->number;
}

void pprof_add(struct pprof *profile, const struct pprof_sample *sample)
{
    struct buffer *key = &profile->sample_key, *location = &profile->location_key;

    key->size = location->size = 0;
    for (size_t i = 0; i < sample->label_count; i++) {
        if (sample->labels[i].text[0]) {
            buffer_add_varint(key, number_of_text(profile, sample->labels[i].key));
            buffer_add_varint(key, number_of_text(profile, sample->labels[i].text));
        }
    }
    buffer_add_varint(key, 0);
    for (size_t i = 0; i < sample->frame_count; i++) {
        buffer_add_varint(location, number_of_function(profile, &sample->frames[i]));
        buffer_add_varint(location, sample->frames[i].line);
        if (!sample->frames[i].is_inlined) {
            buffer_add_varint(key,
                              intern(&profile->locations, location->data, location->size)->number);
            location->size = 0;
        }
    }

    struct pprof_entry *entry = intern(&profile->samples, key->data, key->size);

    entry->count++;
    entry->weight += sample->weight;
}

/* A failure shows when the file is closed. */
static void append(ProtobufCBuffer *base, size_t size, const uint8_t *data)
{
    gzwrite(CONTAINER_OF(base, struct output, base)->file, data, size);
}

#define MESSAGE(type, name, ...) \
    (&(type){.base = PROTOBUF_C_MESSAGE_INIT(&pprof__##name##__descriptor), __VA_ARGS__})
#define WRITE(output, ...) \
    pprof__profile__pack_to_buffer(MESSAGE(Pprof__Profile, profile, __VA_ARGS__), &(output)->base)

static struct cursor key_of(const struct pprof_entry *entry)
{
    return (struct cursor){entry->key, entry->hh.keylen};
}

static void write_sample(struct output *output, const struct pprof_entry *entry)
{
    AUTO_VECTOR VECTOR(Pprof__Label) labels = {};
    AUTO_VECTOR VECTOR(Pprof__Label *) pointers = {};
    AUTO_VECTOR VECTOR(uint64_t) locations = {};
    struct cursor key = key_of(entry);
    int64_t values[] = {(int64_t)entry->count, (int64_t)entry->weight};

    for (int64_t name; (name = (int64_t)cursor_varint(&key));)
        VECTOR_PUSH(&labels, *MESSAGE(Pprof__Label, label, .key = name,
                                      .str = (int64_t)cursor_varint(&key)));
    VECTOR_FOREACH (label, &labels)
        VECTOR_PUSH(&pointers, label);
    while (key.left)
        VECTOR_PUSH(&locations, cursor_varint(&key));

    Pprof__Sample *sample =
        MESSAGE(Pprof__Sample, sample, .n_location_id = locations.count,
                .location_id = locations.items, .n_value = ARRAY_SIZE(values), .value = values,
                .n_label = pointers.count, .label = pointers.items);

    WRITE(output, .n_sample = 1, .sample = &sample);
}

static void write_location(struct output *output, const struct pprof_entry *entry)
{
    AUTO_VECTOR VECTOR(Pprof__Line) lines = {};
    AUTO_VECTOR VECTOR(Pprof__Line *) pointers = {};

    for (struct cursor key = key_of(entry); key.left;) {
        uint64_t function = cursor_varint(&key);

        VECTOR_PUSH(&lines, *MESSAGE(Pprof__Line, line, .function_id = function,
                                     .line = (int64_t)cursor_varint(&key)));
    }
    VECTOR_FOREACH (line, &lines)
        VECTOR_PUSH(&pointers, line);

    Pprof__Location *location =
        MESSAGE(Pprof__Location, location, .id = entry->number, .mapping_id = MAPPING_ID,
                .n_line = pointers.count, .line = pointers.items);

    WRITE(output, .n_location = 1, .location = &location);
}

/* It has no system_name, since pprof would then take the name for a mangled one, and shorten it. */
static void write_function(struct output *output, const struct pprof_entry *entry)
{
    uint32_t texts[2];

    memcpy(texts, entry->key, sizeof(texts));

    Pprof__Function *function = MESSAGE(Pprof__Function, function, .id = entry->number,
                                        .name = texts[0], .filename = texts[1]);

    WRITE(output, .n_function = 1, .function = &function);
}

static void write_header(struct output *output, struct pprof *profile,
                         const struct pprof_header *header)
{
    Pprof__ValueType *types[] = {
        MESSAGE(Pprof__ValueType, value_type, .type = number_of_text(profile, "samples"),
                .unit = number_of_text(profile, "count")),
        MESSAGE(Pprof__ValueType, value_type, .type = number_of_text(profile, header->type),
                .unit = number_of_text(profile, header->unit)),
    };
    /* This tells a reader that there is nothing left to look up in files. */
    Pprof__Mapping *mapping =
        MESSAGE(Pprof__Mapping, mapping, .id = MAPPING_ID, .has_functions = true,
                .has_filenames = true, .has_line_numbers = true, .has_inline_frames = true);
    uint64_t count = 0, weight = 0;

    ENTRY_FOREACH (entry, profile->samples) {
        count += entry->count;
        weight += entry->weight;
    }
    WRITE(output, .n_sample_type = ARRAY_SIZE(types), .sample_type = types, .n_mapping = 1,
          .mapping = &mapping, .time_nanos = (int64_t)header->date,
          .duration_nanos = (int64_t)header->duration, .period_type = types[1],
          .period = (int64_t)(weight / MAX(count, 1)));
}

int pprof_write(struct pprof *profile, const struct pprof_header *header, int fd)
{
    int own = dup(fd);

    if (own < 0)
        return last_error();

    struct output output = {{append}, must_have(gzdopen(own, "wb"))};
    int error = Z_OK;

    write_header(&output, profile, header);
    ENTRY_FOREACH (entry, profile->samples)
        write_sample(&output, entry);
    ENTRY_FOREACH (entry, profile->locations)
        write_location(&output, entry);
    ENTRY_FOREACH (entry, profile->functions)
        write_function(&output, entry);
    WRITE(&output, .n_string_table = 1, .string_table = &(char *){""});
    ENTRY_FOREACH (entry, profile->texts)
        WRITE(&output, .n_string_table = 1, .string_table = &(char *){entry->key});
    gzerror(output.file, &error);
    return gzclose(output.file) != Z_OK || error != Z_OK ? last_error() : 0;
}
