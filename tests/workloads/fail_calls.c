/*
 * Preloaded into the daemon, it makes calls fail as they do when a machine is short of something.
 * While the first byte of the file $FAIL_CALLS is 1, the next call from a place that has not failed
 * yet does. That sets the byte to 0, and puts the function's name and the error after it.
 */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define SWITCH_SIZE 256
#define PLACE_DEPTH 5 /* two frames of our own, and three of the daemon's */
#define PLACES_MAX 4096

static char *the_switch;

__attribute__((constructor)) static void start(void)
{
    void *frame;

    backtrace(&frame, 1); /* which loads a library the first time */
    the_switch = mmap(NULL, SWITCH_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
                      open(getenv("FAIL_CALLS") ?: "", O_RDWR | O_CLOEXEC), 0);
}

__attribute__((noinline)) static bool fails(const char *name, int error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *places[PLACES_MAX][PLACE_DEPTH];
    static int count;
    void *place[PLACE_DEPTH] = {};

    if (!the_switch || !the_switch[0])
        return false;
    backtrace(place, PLACE_DEPTH);
    pthread_mutex_lock(&lock);

    bool is_new = the_switch[0] && count < PLACES_MAX;

    for (int i = 0; is_new && i < count; i++)
        is_new = memcmp(places[i], place, sizeof(place)) != 0;
    if (is_new) {
        memcpy(places[count++], place, sizeof(place));
        snprintf(the_switch + 1, SWITCH_SIZE - 1, "%s: %s", name, strerror(error));
        the_switch[0] = 0;
    }
    pthread_mutex_unlock(&lock);
    errno = is_new ? error : errno;
    return is_new;
}

/* All of these take at most seven words, and return -1 when they fail. */
#define FAIL(name, error)                                                                    \
    long fail_##name(long a, long b, long c, long d, long e, long f, long g) __asm__(#name); \
    long fail_##name(long a, long b, long c, long d, long e, long f, long g)                 \
    {                                                                                        \
        return fails(#name, error)                                                           \
                   ? -1                                                                      \
                   : ((typeof(fail_##name) *)dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f, g);  \
    }

FAIL(open, EMFILE)
FAIL(openat, EMFILE)
FAIL(__open_2, EMFILE)
FAIL(__openat_2, EMFILE)
FAIL(syscall, ENOMEM) /* bpf, openat2 and perf_event_open */
FAIL(fstat, EIO)
FAIL(readlink, ENOMEM)
FAIL(pread, ENOMEM) /* of a process's memory, EIO would mean that nothing is mapped there */
FAIL(pread64, EIO)
FAIL(inotify_add_watch, ENOMEM)
