#include "daemon/control/server.h"

#include <stdarg.h>
#include <sys/stat.h>

#include "base/text.h"
#include "daemon/control/status.h"
#include "daemon/control/sync.h"
#include "formats/perf_map.h"
#include "journal/batch.h"

#define CLIENTS_MAX 256 /* of users other than root */
#define CLIENTS_PER_USER_MAX 16
#define IDLE_TIME (30 * SECOND)
#define SYNC_TIME_MAX HOUR
#define WAKING_TIME_MAX (10 * SECOND) /* for a process whose symbols are asked for */
#define ACCEPT_PAUSE (100 * MILLISECOND)

struct client {
    const struct daemon_view *daemon;
    int fd;
    uid_t uid;
    struct io_watch watch;
    struct timer idle;
    struct buffer input, output;
    size_t sent;
    struct sync sync;
    pid_t pid;      /* whose symbols it has asked for */
    bool streaming; /* `table` follows the output, from `address` on */
    struct table table;
    uint64_t address;
    LIST_ENTRY(client) link;
};

static void client_free(struct client *client)
{
    LIST_REMOVE(client, link);
    io_watch_stop(&client->watch);
    close(client->fd);
    timer_cancel(&client->idle);
    sync_cancel(&client->sync);
    buffer_free(&client->input);
    buffer_free(&client->output);
    table_free(&client->table);
    free(client);
}

static void on_idle(struct timer *timer)
{
    client_free(CONTAINER_OF(timer, struct client, idle));
}

static void await(struct client *client, uint32_t events)
{
    timer_cancel(&client->idle);
    if (events)
        timer_after(&client->idle, IDLE_TIME);
    io_watch_set_events(&client->watch, events);
}

static void reply(struct client *client, json_t *answer)
{
    AUTO_FREE char *text = must_have(json_dumps(answer, JSON_COMPACT));

    json_decref(answer);
    buffer_add_text(&client->output, text);
    buffer_add_text(&client->output, "\n");
    await(client, EPOLLOUT);
}

PRINTF(2) static void fail(struct client *client, const char *format, ...)
{
    char text[2 * REASON_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    reply(client, json_pack("{so}", "error", protocol_text(text)));
}

static void serve_status(struct client *client, const json_t *request)
{
    reply(client, status_describe(client->daemon, client->uid));
}

static void on_synced(struct sync *sync, const struct pending *stalled)
{
    struct client *client = CONTAINER_OF(sync, struct client, sync);
    const struct daemon_view *daemon = client->daemon;
    const struct process *process =
        stalled ? process_set_find(daemon->processes, stalled->pid) : NULL;
    pid_t pid;
    int error = map_writer_find_failure(daemon->maps, client->uid, &pid);

    if (stalled && !may_see(client->uid, stalled->uid))
        fail(client, "timed out waiting for another user's process");
    else if (stalled)
        fail(client, "timed out waiting for pid %d%s%s%s: still %s", stalled->pid,
             process ? " (" : "", process ? process->command : "", process ? ")" : "",
             stalled->what);
    else if (error)
        fail(client,
             "cannot write " PERF_MAP_DIRECTORY "/" PERF_MAP_NAME ": %s; it is written as "
             "soon as that is mended",
             pid, strerror(-error));
    else if (daemon->journal->error)
        fail(client, "cannot write the journal in %s: %s; it goes on as soon as that is mended",
             daemon->services->options->state_directory, strerror(-daemon->journal->error));
    else
        reply(client, json_object());
}

/* Detail goes to the journal, which is root's. */
static void add_demand(struct client *client, const json_t *request)
{
    struct demand *demand = client->daemon->services->demand;
    enum demand_level level = client->uid == 0 && json_is_true(json_object_get(request, "detail"))
                                  ? DEMAND_DETAIL
                                  : DEMAND_NAMES;
    const json_t *pids = json_object_get(request, "pids"), *pid;
    size_t i;

    demand_find_profilers(demand);
    if (!pids || client->uid != 0)
        demand_add(demand, client->uid, 0, level);
    else
        json_array_foreach (pids, i, pid)
            demand_add(demand, 0, (pid_t)json_integer_value(pid), level);
}

static void serve_sync(struct client *client, const json_t *request)
{
    add_demand(client, request);
    await(client, 0);
    client->sync.done = on_synced;
    client->sync.journal_only = json_is_true(json_object_get(request, "journal_only"));
    sync_start(&client->sync, client->daemon,
               MIN((uint64_t)number_of(request, "timeout"), SYNC_TIME_MAX));
}

/* NULL if it is unknown, or not the client's to see. */
static const struct process *find_asked(const struct client *client)
{
    const struct process *process = process_tracker_refresh(client->daemon->tracker, client->pid);

    return process && may_see(client->uid, process->uid) ? process : NULL;
}

static void send_symbols(struct sync *sync, const struct pending *stalled)
{
    struct client *client = CONTAINER_OF(sync, struct client, sync);
    const struct process *process = find_asked(client);

    if (!process) {
        reply(client, json_pack("{sb}", "known", false));
        return;
    }
    client->table = table_copy(&process->table);
    client->streaming = true;
    reply(client, json_pack("{sb}", "known", true));
}

static bool has_unlisted_code(const struct process *process)
{
    bool unlisted = false;

    VECTOR_FOREACH (item, &process->runtimes) {
        const struct loaded_runtime *runtime = *item;

        unlisted |= loaded_runtime_can_run_down(runtime) &&
                    (runtime->asleep || !runtime->under_way ||
                     (runtime->probed->build->runtime->detail_is_code && !process->detailed));
    }
    return unlisted;
}

static void serve_symbols(struct client *client, const json_t *request)
{
    client->pid = (pid_t)number_of(request, "pid");
    client->sync.done = send_symbols;

    const struct process *process = find_asked(client);
    bool waits = process && has_unlisted_code(process);

    if (process && (waits || client->daemon->services->options->on_demand))
        demand_add(client->daemon->services->demand, client->uid, client->pid, DEMAND_NAMES);
    if (!waits) {
        send_symbols(&client->sync, NULL);
        return;
    }
    await(client, 0);
    sync_start(&client->sync, client->daemon, WAKING_TIME_MAX);
}

static void serve(struct client *client)
{
    static const struct {
        const char *name;
        void (*serve)(struct client *client, const json_t *request);
    } commands[] = {{"status", serve_status}, {"sync", serve_sync}, {"symbols", serve_symbols}};
    AUTO(json_decref)
    json_t *request = json_loadb(client->input.data, client->input.size, 0, NULL);

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (text_equal(commands[i].name, text_of(request, "command"))) {
            commands[i].serve(client, request);
            return;
        }
    }
    fail(client, "jitsymd " JITSYM_VERSION " does not understand this request; use the jitsym that "
                 "came with it");
}

/* These two return false when the client is done with. */
static bool receive(struct client *client)
{
    struct buffer *input = &client->input;
    ssize_t n = recv(client->fd, buffer_reserve(input, KIB), KIB, 0);

    if (n <= 0)
        return n < 0 && errno == EAGAIN;
    input->size += n;
    if (memchr(input->data, '\n', input->size))
        serve(client);
    else if (input->size > REQUEST_SIZE_MAX)
        fail(client, "the request is longer than %lu bytes", REQUEST_SIZE_MAX);
    return true;
}

static bool transmit(struct client *client)
{
    struct buffer *output = &client->output;

    if (client->sent == output->size && client->streaming) {
        batch_size size = 0;

        output->size = client->sent = 0;
        BUFFER_ADD(output, size);
        client->streaming = batch_encode_table(&client->table, &client->address, output);
        size = output->size - sizeof(size);
        memcpy(output->data, &size, sizeof(size));
    }

    ssize_t n =
        send(client->fd, output->data + client->sent, output->size - client->sent, MSG_NOSIGNAL);

    if (n < 0)
        return errno == EAGAIN;
    client->sent += n;
    await(client, EPOLLOUT);
    return client->sent < output->size || client->streaming;
}

static void on_client(struct io_watch *watch, uint32_t events)
{
    struct client *client = CONTAINER_OF(watch, struct client, watch);

    if (!(events & EPOLLIN ? receive(client) : events & EPOLLOUT && transmit(client)))
        client_free(client);
}

static bool has_room_for(const struct control_server *server, uid_t uid)
{
    unsigned all = 0, own = 0;
    const struct client *client;

    LIST_FOREACH (client, &server->clients, link) {
        all += client->uid != 0;
        own += client->uid == uid;
    }
    return uid == 0 || (all < CLIENTS_MAX && own < CLIENTS_PER_USER_MAX);
}

static void resume_accepting(struct timer *timer)
{
    io_watch_pause(&CONTAINER_OF(timer, struct control_server, pause)->listener, false);
}

static void on_connection(struct io_watch *watch, uint32_t events)
{
    static const char refusal[] = "{\"error\":\"you have too many connections open\"}\n";
    struct control_server *server = CONTAINER_OF(watch, struct control_server, listener);
    struct loop *loop = server->daemon->services->loop;
    AUTO_CLOSE int fd = accept4(server->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    socklen_t size = sizeof(struct ucred);
    struct ucred peer;

    /* With no descriptor to spare the socket stays readable, and would keep the loop spinning. */
    if (fd < 0 && errno != EAGAIN) {
        io_watch_pause(watch, true);
        timer_after(&server->pause, ACCEPT_PAUSE);
    }
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return;
    if (!has_room_for(server, peer.uid)) {
        send(fd, refusal, strlen(refusal), MSG_NOSIGNAL);
        return;
    }

    struct client *client = NEW(struct client);

    *client = (struct client){server->daemon, TAKE_FD(fd), peer.uid, {on_client}, {loop, on_idle}};
    LIST_INSERT_HEAD(&server->clients, client, link);
    if (io_watch_start(&client->watch, loop, client->fd) < 0)
        client_free(client);
    else
        await(client, EPOLLIN);
}

int control_server_start(struct control_server *server, const struct daemon_view *daemon)
{
    struct loop *loop = daemon->services->loop;
    struct sockaddr_un *address = &server->address;

    *server = (struct control_server){
        .daemon = daemon,
        .fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
        .listener = {on_connection},
        .pause = {loop, resume_accepting},
    };

    int r = server->fd < 0 ? last_error()
                           : protocol_address(daemon->services->options->run_directory, address);

    if (r < 0)
        return r;
    unlink(address->sun_path);
    if (bind(server->fd, address, sizeof(*address)) < 0 || chmod(address->sun_path, 0666) < 0 ||
        listen(server->fd, SOMAXCONN) < 0)
        return last_error();
    return io_watch_start(&server->listener, loop, server->fd);
}

void control_server_stop(struct control_server *server)
{
    unlink(server->address.sun_path);
}
