#include "cli/client.h"

#include "base/clock.h"
#include "journal/batch.h"

#define ANSWER_TIME (30 * SECOND)
#define PIDS_MAX (REQUEST_SIZE_MAX / 16) /* for more, it asks about all */
#define BATCH_SIZE_MAX (64 * MIB)

const char *client_run_directory = RUN_DIRECTORY;

static int connect_to_daemon(void)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {};
    int r = fd < 0 ? last_error() : protocol_address(client_run_directory, &address);

    if (r < 0)
        return r;
    return connect(fd, &address, sizeof(address)) < 0 ? last_error() : TAKE_FD(fd);
}

bool client_daemon_is_running(void)
{
    AUTO_CLOSE int fd = connect_to_daemon();

    return fd >= 0;
}

static int report_cut(FILE *stream)
{
    if (ferror(stream) && errno == EAGAIN)
        return log_error(-ETIMEDOUT, "jitsymd does not answer; see whether it is stopped");
    return log_error(-ECONNRESET, "jitsymd broke off its answer; see its log");
}

/* Takes the request. `ret_stream` gets what follows the answer. */
static int ask(json_t *request, uint64_t patience, json_t **ret, FILE **ret_stream)
{
    AUTO_FREE char *text = must_have(json_dumps(request, JSON_COMPACT));
    AUTO_FREE char *line = xprintf("%s\n", text);
    struct timeval timeout = {.tv_sec = (time_t)(patience / SECOND + ANSWER_TIME / SECOND)};
    int fd = connect_to_daemon();
    size_t size = strlen(line) + 1;

    json_decref(request);
    if (fd == -ENOENT || fd == -ECONNREFUSED)
        return log_error(fd, "jitsymd is not running; start it with: sudo jitsymd");
    if (fd < 0)
        return log_error(fd, "cannot reach jitsymd in %s: %m", client_run_directory);

    AUTO(fclose) FILE *stream = must_have(fdopen(fd, "r"));

    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    send(fd, line, strlen(line), MSG_NOSIGNAL); /* a refusal can come without it */

    AUTO(json_decref)
    json_t *answer = getline(&line, &size, stream) < 0 ? NULL : json_loads(line, 0, NULL);

    if (!answer)
        return report_cut(stream);
    if (json_object_get(answer, "error"))
        return log_error(-EREMOTEIO, "%s", text_of(answer, "error"));
    if (ret)
        *ret = TAKE(answer);
    if (ret_stream)
        *ret_stream = TAKE(stream);
    return 0;
}

int client_status(json_t **ret)
{
    return ask(json_pack("{ss}", "command", "status"), 0, ret, NULL);
}

int client_sync(const pid_list *pids, bool detail, uint64_t timeout)
{
    json_t *list = pids && pids->count <= PIDS_MAX ? json_array() : NULL;

    for (size_t i = 0; list && i < pids->count; i++)
        json_array_append_new(list, json_integer(pids->items[i]));
    return ask(json_pack("{ss sI sb so*}", "command", "sync", "timeout", (json_int_t)timeout,
                         "detail", detail, "pids", list),
               timeout, NULL, NULL);
}

int client_sync_journal(uint64_t timeout)
{
    return ask(json_pack("{ss sI sb s[]}", "command", "sync", "timeout", (json_int_t)timeout,
                         "journal_only", true, "pids"),
               timeout, NULL, NULL);
}

int client_symbols(pid_t pid, struct table *table)
{
    AUTO(json_decref) json_t *answer = NULL;
    AUTO(fclose) FILE *stream = NULL;
    AUTO_BUFFER struct buffer bytes = {};
    batch_size size;
    int r = ask(json_pack("{ss si}", "command", "symbols", "pid", pid), 0, &answer, &stream);

    if (r < 0)
        return r;
    if (!json_is_true(json_object_get(answer, "known")))
        return -ESRCH;
    while (fread(&size, sizeof(size), 1, stream) == 1 && size <= BATCH_SIZE_MAX) {
        CLEANUP(record_list_free) record_list records = {};

        if (size == 0)
            return 0;
        if (fread(buffer_reserve(&bytes, size), size, 1, stream) != 1 ||
            batch_decode(&(struct cursor){.data = bytes.data, .left = size}, &records) < 0)
            break;
        VECTOR_FOREACH (record, &records)
            table_apply(table, record);
    }
    return report_cut(stream);
}
