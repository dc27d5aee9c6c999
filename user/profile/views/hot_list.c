#include "profile/views/hot_list.h"

#include "base/hash.h"
#include "base/text.h"

#define CALLERS_DEPTH 32
#define CALLERS_SAMPLES_MAX 20000 /* after which their count starts anew, to bound the tree */

static struct hot_row *get_row(struct hot_list *list, uint32_t pid, const char *const *texts)
{
    AUTO_BUFFER struct buffer key = {};
    struct hot_row *row;

    BUFFER_ADD(&key, pid);
    for (size_t i = 0; i < HOT_COLUMNS; i++)
        buffer_add(&key, texts[i], strlen(texts[i]) + 1);
    HASH_FIND(hh, list->rows, key.data, key.size, row);
    if (row)
        return row;
    row = xmalloc(sizeof(*row) + key.size);
    *row = (struct hot_row){pid};

    struct cursor copy = {memcpy(row->key, key.data, key.size), key.size};

    cursor_take(&copy, sizeof(pid));
    for (size_t i = 0; i < HOT_COLUMNS; i++)
        row->texts[i] = cursor_text(&copy);
    HASH_ADD(hh, list->rows, key, key.size, row);
    return row;
}

static void add_callers(struct hot_list *list, const struct sample *sample)
{
    struct node *node = &list->callers;

    if (node->total[SIDE_NOW].samples == CALLERS_SAMPLES_MAX) {
        node_free(node);
        *node = (struct node){};
    }
    amount_add(&node->total[SIDE_NOW], 1);
    for (size_t i = 1; i < MIN(sample->frames.count + sample->cut, CALLERS_DEPTH); i++) {
        node = node_child(
            node, i < sample->frames.count ? frame_title(&sample->frames.items[i]) : CUT_NAME, "",
            "");
        amount_add(&node->total[SIDE_NOW], 1);
    }
}

static int add(struct sample_view *view, const struct sample *sample)
{
    struct hot_list *list = CONTAINER_OF(view, struct hot_list, view);
    const struct frame *leaf = sample->frames.items;
    const char *texts[HOT_COLUMNS] = {sample->process->name, sample->process->container,
                                      leaf->runtime, leaf->tier, frame_title(leaf)};

    list->samples++;
    get_row(list, sample->pid, texts)->samples++;
    if (list->followed && sample->pid == list->followed_pid &&
        sample->time >= list->followed_since && text_equal(texts[HOT_FUNCTION], list->followed))
        add_callers(list, sample);
    return 0;
}

struct hot_list hot_list_new(void)
{
    return (struct hot_list){{add, .needs_names = true}};
}

void hot_list_clear(struct hot_list *list)
{
    HASH_FREE(list->rows, row);
    list->samples = 0;
}

void hot_list_follow(struct hot_list *list, const struct hot_row *row, uint64_t since)
{
    free(list->followed);
    node_free(&list->callers);
    list->callers = (struct node){};
    list->followed = row ? xstrdup(row->texts[HOT_FUNCTION]) : NULL;
    list->followed_pid = row ? row->pid : 0;
    list->followed_since = since;
}

void hot_list_free(struct hot_list *list)
{
    hot_list_follow(list, NULL, 0);
    HASH_FREE(list->rows, row);
}

static int compare_rows(const void *a, const void *b, void *context)
{
    const struct hot_row *x = *(void *const *)a, *y = *(void *const *)b;
    enum hot_order order = *(enum hot_order *)context;
    int by_function = strcmp(x->texts[HOT_FUNCTION], y->texts[HOT_FUNCTION]);
    int first = order == ORDER_PROCESS    ? COMPARE(x->pid, y->pid)
                : order == ORDER_RUNTIME  ? strcmp(x->texts[HOT_RUNTIME], y->texts[HOT_RUNTIME])
                : order == ORDER_FUNCTION ? by_function
                                          : 0;

    return first ?: COMPARE(y->samples, x->samples) ?: by_function;
}

static bool matches(const struct hot_row *row, const char *filter)
{
    pid_t pid;

    for (size_t i = 0; i < HOT_COLUMNS; i++)
        if (strcasestr(row->texts[i], filter))
            return true;
    return parse_pid(filter, &pid) == 0 && (uint32_t)pid == row->pid;
}

hot_row_list hot_list_rows(const struct hot_list *list, enum hot_order order, const char *filter)
{
    hot_row_list rows = {};

    for (const struct hot_row *row = list->rows; row; row = row->hh.next)
        if (matches(row, filter))
            VECTOR_PUSH(&rows, row);
    if (rows.count)
        qsort_r(rows.items, rows.count, sizeof(rows.items[0]), compare_rows, &order);
    return rows;
}
