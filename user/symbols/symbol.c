#include "symbols/symbol.h"

#include "base/text.h"

#define CLASSES_MAX 1024
#define CLASS_WORD_MAX 64

static _Atomic size_t bytes_of_all;

struct symbol *symbol_new(const struct symbol_parts *parts)
{
    char name[SYMBOL_TEXT_MAX + 1], file[SYMBOL_TEXT_MAX + 1];
    size_t name_length = text_clean(name, sizeof(name), parts->name ?: "", parts->name_length);
    size_t file_length = text_clean(file, sizeof(file), parts->file ?: "", parts->file_length);
    size_t attached = parts->details_size > SYMBOL_DETAILS_MAX ? 0 : parts->details_size;
    struct symbol *symbol = xmalloc(sizeof(*symbol) + name_length + file_length + 2 + attached);

    *symbol = (struct symbol){
        .class = parts->class,
        .method_id = parts->method_id,
        .references = 1,
        .line = parts->line,
        .column = parts->column,
        .frame_size = parts->frame_size,
        .details_size = attached,
        .name_length = name_length,
        .file_length = file_length,
    };

    char *end = mempcpy(mempcpy(symbol->name, name, name_length + 1), file, file_length + 1);

    if (attached)
        memcpy(end, parts->details, attached);
    bytes_of_all += symbol_bytes(symbol);
    return symbol;
}

struct symbol *symbol_ref(struct symbol *symbol)
{
    if (symbol)
        symbol->references++;
    return symbol;
}

void symbol_unref(struct symbol *symbol)
{
    if (!symbol || --symbol->references)
        return;
    bytes_of_all -= symbol_bytes(symbol);
    free(symbol);
}

size_t symbol_bytes_of_all(void)
{
    return bytes_of_all;
}

size_t symbol_bytes(const struct symbol *symbol)
{
    return sizeof(*symbol) + symbol->name_length + symbol->file_length + 2 + symbol->details_size;
}

bool symbol_same_name(const struct symbol *a, const struct symbol *b)
{
    return a->name_length == b->name_length && memcmp(a->name, b->name, a->name_length) == 0 &&
           a->class->kind == b->class->kind;
}

const char *code_kind_name(enum code_kind kind)
{
    static const char *const names[KIND_COUNT] = {
        [KIND_FUNCTION] = "function",       [KIND_STUB] = "stub",
        [KIND_REGEXP] = "regexp",           [KIND_TRACE] = "trace",
        [KIND_INTERPRETED] = "interpreted",
    };

    return names[kind];
}

bool code_class_word_is_valid(const char *word)
{
    size_t length = 0;

    while (word[length] >= ' ' && word[length] <= '~')
        length++;
    return length <= CLASS_WORD_MAX && !word[length];
}

const struct code_class *code_class_intern(const struct code_class *class)
{
    static struct code_class classes[CLASSES_MAX];
    static size_t count;

    for (size_t i = 0; i < count; i++)
        if (classes[i].kind == class->kind && text_equal(classes[i].runtime, class->runtime) &&
            text_equal(classes[i].tier, class->tier))
            return &classes[i];
    if (count == CLASSES_MAX)
        return NULL;
    classes[count] =
        (struct code_class){xstrdup(class->runtime), xstrdup(class->tier), class->kind};
    return &classes[count++];
}
