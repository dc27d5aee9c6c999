/*
 * For the benchmarks. Each line of input names a step and a count. It does the step so often, and
 * answers with the nanoseconds of CPU time that this took.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096
#define METHOD_LOAD_FINISHED 13
#define WORK_PER_STEP 1000

struct method_load {
    unsigned id;
    const char *name;
    const void *address;
    unsigned size, line_count;
    const void *unused[4];
};

static volatile unsigned long total;

/* With STEPPED it begins with an instruction that the kernel cannot emulate. */
int iJIT_NotifyEvent(int type, void *data);
__asm__(".globl iJIT_NotifyEvent; .type iJIT_NotifyEvent, @function; iJIT_NotifyEvent:\n"
#ifdef STEPPED
        "add $0, %rsp\n"
#endif
        "push %rbp; pop %rbp; ret; .size iJIT_NotifyEvent, . - iJIT_NotifyEvent");

static void emit(void)
{
    static unsigned id;

    id++;
    iJIT_NotifyEvent(METHOD_LOAD_FINISHED,
                     &(struct method_load){id, "a_function_with_a_name_of_the_usual_length",
                                           (const char *)&total + 32L * id, 32});
}

/* A fixed amount of arithmetic, whose time varies far less than a real program's. */
static void work(void)
{
    unsigned long value = total;

    for (int i = 0; i < WORK_PER_STEP; i++)
        value = value * value + i;
    total = value;
}

static void map_own_file(int protection, int writes)
{
    static int fd;

    fd = fd ?: open("/proc/self/exe", O_RDONLY | O_CLOEXEC);

    char *page = mmap(NULL, PAGE, protection, MAP_PRIVATE, fd, 0);

    if (page == MAP_FAILED)
        abort();
    if (writes)
        *page = 1;
    munmap(page, PAGE);
}

static void map_code(void)
{
    map_own_file(PROT_READ | PROT_EXEC, 0);
}

static void map_and_copy(void)
{
    map_own_file(PROT_READ | PROT_WRITE, 1);
}

static long cpu_time(void)
{
    struct timespec time;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

int main(void)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } steps[] = {{"emit", emit}, {"work", work}, {"map", map_code}, {"copy", map_and_copy}};
    char name[8], count[16];

    while (scanf("%7s %15s", name, count) == 2) {
        long before = cpu_time();

        for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++)
            for (long left = strcmp(name, steps[i].name) ? 0 : strtol(count, NULL, 10); left;
                 left--)
                steps[i].run();
        printf("%ld\n", cpu_time() - before);
        fflush(stdout);
    }
    return 0;
}
