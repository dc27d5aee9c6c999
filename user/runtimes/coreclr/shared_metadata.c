#include "runtimes/coreclr/shared_metadata.h"

#include <pthread.h>

#define ALL_BYTES_MAX (1024 * MIB)

static LIST_HEAD(, shared_metadata) all_metadata;
static size_t all_bytes;
static pthread_mutex_t metadata_lock = PTHREAD_MUTEX_INITIALIZER;

struct shared_metadata *shared_metadata_add(struct shared_metadata *fresh)
{
    struct shared_metadata *shared;

    pthread_mutex_lock(&metadata_lock);
    LIST_FOREACH (shared, &all_metadata, link)
        if (shared->size == fresh->size && memcmp(shared->bytes, fresh->bytes, fresh->size) == 0)
            break;
    if (!shared && all_bytes + fresh->size <= ALL_BYTES_MAX) {
        shared = TAKE(fresh);
        all_bytes += shared->size;
        LIST_INSERT_HEAD(&all_metadata, shared, link);
    }
    if (shared)
        shared->references++;
    pthread_mutex_unlock(&metadata_lock);
    free(fresh);
    return shared;
}

void shared_metadata_release(struct shared_metadata *shared)
{
    pthread_mutex_lock(&metadata_lock);
    if (--shared->references == 0) {
        all_bytes -= shared->size;
        LIST_REMOVE(shared, link);
        free(shared);
    }
    pthread_mutex_unlock(&metadata_lock);
}
