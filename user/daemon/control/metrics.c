#include "daemon/control/metrics.h"

#include <fcntl.h>
#include <microhttpd.h>

#include "base/io.h"
#include "base/text.h"

#define CONNECTIONS_MAX 32U
#define IDLE_SECONDS 10U

static void declare(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void put(FILE *out, const char *name, const char *type, uint64_t value, const char *help)
{
    declare(out, name, type, help);
    fprintf(out, "%s %lu\n", name, value);
}

static uint64_t count_processes(const struct daemon_view *daemon, const struct runtime *runtime)
{
    const struct process *process;
    uint64_t count = 0;

    TAILQ_FOREACH (process, &daemon->processes->all, link) {
        bool uses = false;

        VECTOR_FOREACH (loaded, &process->runtimes)
            uses |= (*loaded)->probed->build->runtime == runtime;
        count += uses && !process->ended;
    }
    return count;
}

static uint64_t count_unsupported(const struct daemon_view *daemon, const struct runtime *runtime)
{
    uint64_t count = 0;

    for (const struct file *file = NULL; (file = file_table_next(daemon->files, file));)
        VECTOR_FOREACH (probed, &file->probed->builds)
            count += (*probed)->build->runtime == runtime && !build_is_supported((*probed)->build);
    return count;
}

static void put_by_runtime(const struct daemon_view *daemon, FILE *out, const char *name,
                           uint64_t (*count)(const struct daemon_view *, const struct runtime *),
                           const char *help)
{
    declare(out, name, "gauge", help);
    VECTOR_FOREACH (runtime, &daemon->services->options->kernel.runtimes)
        fprintf(out, "%s{runtime=\"%s\"} %lu\n", name, (*runtime)->name, count(daemon, *runtime));
}

static void put_delays(const struct map_delays *delays, FILE *out)
{
    const char *name = "jitsymd_publish_delay_seconds";

    declare(out, name, "histogram",
            "From the oldest change in a write of a map to the end of that write.");
    for (size_t i = 0; i < MAP_DELAY_BUCKETS; i++)
        fprintf(out, "%s_bucket{le=\"%g\"} %lu\n", name, (double)map_delay_bounds[i] / SECOND,
                delays->at_most[i]);
    fprintf(out, "%s_bucket{le=\"+Inf\"} %lu\n%s_sum %f\n%s_count %lu\n", name, delays->count, name,
            (double)delays->sum / SECOND, name, delays->count);
}

static uint64_t resident_bytes(void)
{
    AUTO_BUFFER struct buffer text = {};

    read_file_at(AT_FDCWD, "/proc/self/statm", &text, KIB);
    return strtoull(strchrnul(text.data, ' '), NULL, 10) * sysconf(_SC_PAGESIZE);
}

static void describe(const struct daemon_view *daemon, FILE *out)
{
    struct event_totals totals = process_tracker_totals(daemon->tracker);
    const struct process *process;
    uint64_t symbols = 0, bytes = 0;

    TAILQ_FOREACH (process, &daemon->processes->all, link) {
        symbols += process->table.count - process->table.freed;
        bytes += process->table.bytes;
    }
    put(out, "jitsymd_events_total", "counter", totals.events, "Code events received.");
    put(out, "jitsymd_dropped_events_total", "counter", totals.dropped, "Code events lost.");
    put(out, "jitsymd_untracked_events_total", "counter", totals.untracked,
        "Life-cycle events lost, and events of processes past the limit.");
    put_by_runtime(daemon, out, "jitsymd_processes", count_processes,
                   "Processes that have a runtime loaded.");
    put_by_runtime(daemon, out, "jitsymd_unsupported_builds", count_unsupported,
                   "Files that hold a runtime which cannot be served.");
    put(out, "jitsymd_symbols", "gauge", symbols, "Live symbols of all processes.");
    put(out, "jitsymd_symbol_bytes", "gauge", bytes, "Size of all symbol tables.");
    put(out, "jitsymd_journal_failing", "gauge", daemon->journal->error != 0,
        "1 while the journal cannot be written.");
    put(out, "process_resident_memory_bytes", "gauge", resident_bytes(),
        "Resident memory size in bytes.");
    put_delays(&daemon->maps->delays, out);
}

static enum MHD_Result answer(void *daemon, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *body,
                              size_t *body_size, void **state)
{
    bool found = text_equal(path, "/metrics") && text_equal(method, MHD_HTTP_METHOD_GET);
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = must_have(open_memstream(&text, &size));

    if (found)
        describe(daemon, out);
    else
        fputs("Try GET /metrics.\n", out);
    fclose(out);

    struct MHD_Response *response =
        must_have(MHD_create_response_from_buffer(size, text, MHD_RESPMEM_MUST_COPY));

    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");

    enum MHD_Result result =
        MHD_queue_response(connection, found ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND, response);

    MHD_destroy_response(response);
    return result;
}

static void serve(struct metrics *metrics)
{
    MHD_UNSIGNED_LONG_LONG milliseconds;

    MHD_run(metrics->server);
    if (MHD_get_timeout(metrics->server, &milliseconds) == MHD_YES)
        timer_after(&metrics->timer, milliseconds * MILLISECOND);
}

static void on_timeout(struct timer *timer)
{
    serve(CONTAINER_OF(timer, struct metrics, timer));
}

static void on_ready(struct io_watch *watch, uint32_t events)
{
    serve(CONTAINER_OF(watch, struct metrics, watch));
}

int metrics_start(struct metrics *metrics, const struct daemon_view *daemon)
{
    struct loop *loop = daemon->services->loop;
    const struct addrinfo *address = daemon->services->options->metrics;

    *metrics = (struct metrics){.watch = {on_ready}, .timer = {loop, on_timeout}};
    if (!address)
        return 0;

    AUTO_CLOSE int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, CONNECTIONS_MAX) < 0)
        return last_error();
    metrics->server = MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, answer, (void *)daemon,
                                       MHD_OPTION_LISTEN_SOCKET, TAKE_FD(fd),
                                       MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
                                       MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    if (!metrics->server)
        return last_error();
    return io_watch_start(&metrics->watch, loop,
                          MHD_get_daemon_info(metrics->server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
}
