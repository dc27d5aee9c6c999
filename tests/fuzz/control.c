/* Requests on the control socket of a real daemon, and the batches of symbols that answer one. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>

#include "daemon/run.h"
#include "formats/control_protocol.h"
#include "fuzz.h"
#include "journal/batch.h"

static int dial(void)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address;

    protocol_address("run", &address);
    return connect(fd, &address, sizeof(address)) == 0 ? TAKE_FD(fd) : -1;
}

static void *serve(void *unused)
{
    char *words[] = {"jitsymd",       "--run-dir=run",   "--state-dir=state",
                     "--runtime=itt", "--probe-under=.", NULL};

    exit(daemon_run(ARRAY_SIZE(words) - 1, words) ?: EXIT_FAILURE);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    pthread_t thread;
    int fd;

    signal(SIGIO, SIG_IGN); /* the daemon blocks it only in its own threads */
    pthread_create(&thread, NULL, serve, NULL);
    while ((fd = dial()) < 0)
        poll(NULL, 0, 10);
    close(fd);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(record_list_free) record_list records = {};
    AUTO_BUFFER struct buffer answer = {};
    AUTO_CLOSE int fd = dial();

    REQUIRE(fd >= 0);
    send(fd, data, size, MSG_NOSIGNAL);
    send(fd, "\n", 1, MSG_NOSIGNAL);
    read_to_end(fd, &answer, 64 * MIB);

    /* Whatever was asked, the answer begins with a line of JSON. */
    const char *end = answer.size ? memchr(answer.data, '\n', answer.size) : NULL;
    AUTO(json_decref)
    json_t *line = end ? json_loadb(answer.data, end - answer.data, 0, NULL) : NULL;

    REQUIRE(json_is_object(line));
    batch_decode(&(struct cursor){(const char *)data, size}, &records);
    return 0;
}
