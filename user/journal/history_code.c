#include "journal/history_code.h"

struct fetch {
    const code_request_list *requests;
    void (*found)(const struct code_request *request, const struct code_piece *piece,
                  void *context);
    void *context;
};

static int compare_times(const void *a, const void *b)
{
    return COMPARE(((const struct code_request *)a)->range.time,
                   ((const struct code_request *)b)->range.time);
}

static size_t first_from(const code_request_list *requests, uint64_t time)
{
    return VECTOR_PARTITION(request, requests, request->range.time < time);
}

static bool wants(uint64_t first, uint64_t last, void *context)
{
    const code_request_list *requests = ((const struct fetch *)context)->requests;
    size_t i = first_from(requests, first);

    return i < requests->count && requests->items[i].range.time <= last;
}

/* A nanosecond and an address tell one piece of code from all others, also after a fork. */
static void on_piece(const struct code_piece *piece, void *context)
{
    const struct fetch *fetch = context;
    const struct code_request *request = fetch->requests->items;
    const struct code_request *end = request + fetch->requests->count;

    for (request += first_from(fetch->requests, piece->time);
         request < end && request->range.time == piece->time; request++)
        if (request->range.start == piece->start && request->range.size == piece->size &&
            history_range_is_unchanged(request->history, &request->range, piece->read))
            fetch->found(request, piece, fetch->context);
}

void history_code_fetch(struct code_store *store, code_request_list *requests,
                        void (*found)(const struct code_request *request,
                                      const struct code_piece *piece, void *context),
                        void *context)
{
    struct fetch fetch = {requests, found, context};

    VECTOR_SORT(requests, compare_times);
    if (requests->count)
        code_store_search(store, &(struct code_search){wants, on_piece, &fetch});
}
