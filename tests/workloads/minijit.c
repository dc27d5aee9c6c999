/*
 * A small JIT that reports its code through iJIT_NotifyEvent. It prints its pid and the address of
 * its code area, and then answers each command on standard input with a line. Offsets are into
 * that area. Arguments are run as commands first; after a last argument "exit" it reads no input.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define AREA_SIZE (64L << 20)
#define PAGE sysconf(_SC_PAGESIZE)
#define SLOT 32L
#define METHOD_LOAD_FINISHED 13

struct method_load {
    unsigned id;
    const char *name;
    void *address;
    unsigned size, line_count;
    void *lines;
    unsigned class_id;
    const char *class_file, *source_file;
};

typedef void code(long count, void *callee);

int iJIT_NotifyEvent(int type, void *data) __attribute__((weak));

static int (*notify)(int, void *) = iJIT_NotifyEvent;
static uint8_t *area;
static void *library;

static void *serve(void *unused);

#ifdef __aarch64__
/* Half a slot has no room for a frame pointer: "subs x0; b.ne", or "str lr; blr x1; ldr lr"; ret */
static const uint32_t loop[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
static const uint32_t call[] = {0xf81f0ffe, 0xd63f0020, 0xf84107fe, 0xd65f03c0};
#else
/* push rbp; mov rbp, rsp; then either "dec rdi; jnz" or "call rsi"; pop rbp; ret */
static const uint8_t loop[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
static const uint8_t call[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
#endif

static void check(int good, const char *what)
{
    if (!good) {
        perror(what);
        exit(1);
    }
}

static void announce(long offset, long size, const char *name)
{
    static unsigned last_id;
    struct method_load load = {.id = __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED),
                               .name = name,
                               .address = area + offset,
                               .size = size};

    notify(METHOD_LOAD_FINISHED, &load);
}

static void announce_numbered(long offset, const char *prefix, long number)
{
    char name[256];

    snprintf(name, sizeof(name), "%s_%ld", prefix, number);
    announce(offset, SLOT, name);
}

static long number(char **rest)
{
    return strtol(strsep(rest, " "), NULL, 0);
}

/* load OFFSET SIZE NAME, in which %XX stands for a byte */
static void do_load(char *rest)
{
    long offset = number(&rest), size = number(&rest);
    char *out = rest;

    for (const char *in = rest; *in;) {
        char byte = *in++;

        if (byte == '%') {
            byte = (char)strtol((char[]){in[0], in[1], 0}, NULL, 16);
            in += 2;
        }
        *out++ = byte;
    }
    *out = '\0';
    announce(offset, size, rest);
}

/* flood OFFSET COUNT SLOTS PREFIX: function N is PREFIX_N, in slot N modulo SLOTS */
static void do_flood(char *rest)
{
    long offset = number(&rest), count = number(&rest), slots = number(&rest);

    for (long i = 0; i < count; i++)
        announce_numbered(offset + i % slots * SLOT, rest, i);
}

static void *flood_thread(void *arguments)
{
    do_flood(arguments);
    free(arguments);
    return NULL;
}

/* threads THREADS COUNT: thread T floods COUNT slots of its own, with the prefix tT */
static void do_threads(char *rest)
{
    long threads = number(&rest), count = number(&rest);
    pthread_t ids[64];
    char *arguments;

    for (long i = 0; i < threads; i++) {
        check(asprintf(&arguments, "%ld %ld %ld t%ld", i * count * SLOT, count, count, i) > 0,
              "asprintf");
        pthread_create(&ids[i], NULL, flood_thread, arguments);
    }
    for (long i = 0; i < threads; i++)
        pthread_join(ids[i], NULL);
}

/* untouched COUNT PATH: the name is in a file's page that was never read */
static void do_untouched(char *rest)
{
    long count = number(&rest);
    const char *name = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, open(rest, O_RDONLY), 0);

    check(name != MAP_FAILED, rest);
    while (count--)
        announce(0, SLOT, name);
}

static long cpu_microseconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

/* By CPU time, so that proportions hold on a busy machine. */
static void spin(long caller, long callee, long microseconds)
{
    memcpy(area + caller, call, sizeof(call));
    memcpy(area + callee, loop, sizeof(loop));
    __builtin___clear_cache((char *)area + caller, (char *)area + callee + sizeof(loop));
    for (long end = cpu_microseconds() + microseconds; cpu_microseconds() < end;)
        ((code *)(area + caller))(50000, area + callee);
}

/* spin CALLER CALLEE MICROSECONDS */
static void do_spin(char *rest)
{
    long caller = number(&rest), callee = number(&rest);

    spin(caller, callee, number(&rest));
}

/*
 * churn ROUNDS MICROSECONDS SLOTS PROTECT: in round N, heavy_N and then light_N take one slot and
 * run at 3:1, called by via_heavy_N and via_light_N. Each runs at an offset of its own within the
 * slot, so a sample's address tells which it was in.
 */
static void do_churn(char *rest)
{
    long rounds = number(&rest), unit = number(&rest), slots = number(&rest);
    long protect = number(&rest);

    for (long i = 0; i < 2 * rounds; i++) {
        long light = i % 2, slot = i / 2 % slots * 2 * SLOT, within = light * SLOT / 2;

        announce_numbered(slot, light ? "via_light" : "via_heavy", i / 2);
        announce_numbered(slot + SLOT, light ? "light" : "heavy", i / 2);
        for (long part = 0; part < (light ? 1 : 3); part++) {
            spin(slot + within, slot + SLOT + within, unit);
            check(!protect || (mprotect(area, PAGE, PROT_READ | PROT_WRITE) == 0 &&
                               mprotect(area, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) == 0),
                  "mprotect");
        }
    }
}

/* memfd: the area becomes a shared mapping of a memfd */
static void do_memfd(char *rest)
{
    int fd = memfd_create("minijit", 0);

    check(ftruncate(fd, AREA_SIZE) == 0 && mmap(area, AREA_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                                                MAP_SHARED | MAP_FIXED, fd, 0) == area,
          "memfd");
}

/* overlay PATH: the area's first page becomes a private copy of that file's */
static void do_overlay(char *rest)
{
    check(mmap(area, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
               open(rest, O_RDONLY), 0) == area,
          rest);
}

/* maps COUNT: that many executable mappings of a file */
static void do_maps(char *rest)
{
    int fd = open("/bin/sh", O_RDONLY);

    for (long count = number(&rest); count--;)
        check(mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) != MAP_FAILED, "mmap");
}

/* fork: the child takes over the input until it exits, and then the parent answers */
static void do_fork(char *rest)
{
    pid_t child = fork();

    check(child >= 0, "fork");
    if (child)
        waitpid(child, NULL, 0);
}

static void do_exec(char *rest)
{
    execl(rest, rest, NULL);
    check(0, rest);
}

static void do_dlopen(char *rest)
{
    library = dlopen(rest, RTLD_NOW);
    notify = (int (*)(int, void *))dlsym(library, "iJIT_NotifyEvent");
    check(notify != NULL, rest);
}

/* dlclose: the library's place is taken, so that it is loaded elsewhere the next time */
static void do_dlclose(char *rest)
{
    char *page = (char *)notify - (uintptr_t)notify % PAGE;

    dlclose(library);
    check(mmap(page, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) ==
              page,
          "mmap");
}

/* forks COUNT STAY: that many children, which do nothing but stay, or exit at once */
static void do_forks(char *rest)
{
    long count = number(&rest), stay = number(&rest);

    while (count--) {
        pid_t child = fork();

        check(child >= 0, "fork");
        if (child == 0)
            _exit(stay && pause());
        if (!stay)
            waitpid(child, NULL, 0);
    }
}

/* discard: the page of the probed function is read from its file again */
static void do_discard(char *rest)
{
    check(madvise((char *)notify - (uintptr_t)notify % PAGE, PAGE, MADV_DONTNEED) == 0, "madvise");
}

/* leave: the main thread exits, and another takes over */
static void do_leave(char *rest)
{
    pthread_t id;

    pthread_create(&id, NULL, serve, NULL);
    pthread_exit(NULL);
}

static void do_dumpable(char *rest)
{
    check(prctl(PR_SET_DUMPABLE, number(&rest)) == 0, "prctl");
}

static void do_setuid(char *rest)
{
    check(setuid(number(&rest)) == 0, "setuid");
}

static void do_exit(char *rest)
{
    exit(rest ? (int)number(&rest) : 0);
}

static void run(char *line)
{
    static const struct {
        const char *name;
        void (*run)(char *rest);
    } commands[] = {
        {"maps", do_maps},           {"load", do_load},       {"flood", do_flood},
        {"threads", do_threads},     {"spin", do_spin},       {"churn", do_churn},
        {"untouched", do_untouched}, {"memfd", do_memfd},     {"fork", do_fork},
        {"exec", do_exec},           {"exit", do_exit},       {"dlopen", do_dlopen},
        {"setuid", do_setuid},       {"overlay", do_overlay}, {"dlclose", do_dlclose},
        {"forks", do_forks},         {"discard", do_discard}, {"leave", do_leave},
        {"dumpable", do_dumpable},
    };
    const char *name = strsep(&line, " ");

    for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++) {
        if (strcmp(commands[i].name, name) == 0) {
            commands[i].run(line);
            return;
        }
    }
    check(0, name);
}

static void *serve(void *unused)
{
    char *line = NULL;

    for (size_t size;; run(strtok(line, "\n"))) {
        printf("%d %p\n", getpid(), area);
        fflush(stdout);
        if (getline(&line, &size, stdin) < 0)
            exit(0);
    }
}

int main(int argc, char **argv)
{
    area = mmap(NULL, AREA_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    check(area != MAP_FAILED, "mmap");
    for (int i = 1; i < argc; i++)
        run(argv[i]);
    serve(NULL);
}
