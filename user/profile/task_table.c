#include "profile/task_table.h"

#include <signal.h>

#include "base/hash.h"
#include "base/text.h"

#define NAME_SIZE 256
#define UNNAMED_PROCESS "[process]"

struct named_task {
    uint32_t tid;
    struct task task;
    char *name;  /* the kernel's; NULL until it is known */
    char *whole; /* its runtime's, or NULL */
    char container[CONTAINER_SHOWN + 1];
    UT_hash_handle hh;
};

static void forget_names(struct named_task *named)
{
    free(TAKE(named->name));
    free(TAKE(named->whole));
}

void task_table_free(struct task_table *table)
{
    HASH_FREE(table->tasks, named, forget_names(named));
}

static struct named_task *get(struct task_table *table, uint32_t tid)
{
    struct named_task *named;

    HASH_FIND(hh, table->tasks, &tid, sizeof(tid), named);
    if (!named) {
        named = NEW(struct named_task);
        *named = (struct named_task){tid, {++table->serials, NULL, named->container}};
        HASH_ADD(hh, table->tasks, tid, sizeof(tid), named);
    }
    return named;
}

const struct task *task_table_get(struct task_table *table, uint32_t pid, uint32_t tid)
{
    struct named_task *named = get(table, tid);

    named->task.name = named->whole ?: named->name ?: get(table, pid)->name ?: UNNAMED_PROCESS;
    return &named->task;
}

void task_table_fork(struct task_table *table, uint32_t tid, uint32_t parent_pid,
                     uint32_t parent_tid)
{
    struct named_task *child = get(table, tid);
    const char *name = get(table, parent_tid)->name ?: get(table, parent_pid)->name;
    char *copy = name ? xstrdup(name) : NULL;

    forget_names(child);
    child->name = copy;
    child->task.serial = ++table->serials;
    memmove(child->container, get(table, parent_pid)->container, sizeof(child->container));
}

static char *clean_copy(const char *name, size_t length)
{
    char clean[NAME_SIZE];

    text_clean(clean, sizeof(clean), name, length);
    return xstrdup(clean);
}

void task_table_set_name(struct task_table *table, uint32_t tid, const char *name, size_t length)
{
    struct named_task *named = get(table, tid);

    forget_names(named);
    named->name = clean_copy(name, length);
}

void task_table_set_whole_name(struct task_table *table, uint32_t tid, const char *name)
{
    struct named_task *named = get(table, tid);

    free(named->whole);
    named->whole = clean_copy(name, strlen(name));
}

void task_table_set_container(struct task_table *table, uint32_t pid, const char *id)
{
    snprintf(get(table, pid)->container, CONTAINER_SHOWN + 1, "%.*s",
             (int)MIN(strspn(id, "0123456789abcdef"), CONTAINER_SHOWN), id);
}

void task_table_trim(struct task_table *table)
{
    struct named_task *named, *next;

    HASH_ITER (hh, table->tasks, named, next) {
        if (named->tid && kill((pid_t)named->tid, 0) < 0 && errno == ESRCH) {
            HASH_DEL(table->tasks, named);
            forget_names(named);
            free(named);
        }
    }
}
