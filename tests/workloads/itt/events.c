/*
 * Sends any event through Intel's own library. It prints the address of its code area, and answers
 * each line of input with a line:
 *
 *     TYPE ID PARENT OFFSET SIZE NAME CLASS SOURCE MODULE COUNT END LINE END LINE...
 *
 * A text of "-" is a null pointer and one of "..." has no end. An OFFSET of -1 is a null address,
 * and an ID of -1 a null struct. TYPE 0 runs a loop at OFFSET for SIZE milliseconds of CPU time.
 * With an argument it is silent while nobody profiles it.
 */
#include <jitprofiling.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE sysconf(_SC_PAGESIZE)
#define LINES_MAX 16

static char *area;

static long number(char **rest)
{
    return *rest ? strtol(strsep(rest, " \n"), NULL, 0) : 0;
}

static char *text(char **rest)
{
    char *word = strsep(rest, " \n") ?: "-";

    if (strcmp(word, "...") == 0)
        return memset(area + PAGE - 8, 'x', 8);
    return strcmp(word, "-") == 0 ? NULL : word;
}

static void spin(char *address, long milliseconds)
{
#ifdef __aarch64__
    static const unsigned loop[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0}; /* subs x0; b.ne; ret */
#else
    static const char loop[] = {0x48, -1, -49, 0x75, -5, -61}; /* dec rdi; jnz; ret */
#endif

    memcpy(address, loop, sizeof(loop));
    __builtin___clear_cache(address, address + sizeof(loop));
    for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
        ((void (*)(long))address)(500000);
}

static void send(char *rest)
{
    long type = number(&rest), id = number(&rest), parent = number(&rest);
    long offset = number(&rest), size = number(&rest);
    char *address = offset < 0 ? NULL : area + offset;
    char *name = text(&rest), *class = text(&rest), *source = text(&rest), *module = text(&rest);
    unsigned count = number(&rest);
    LineNumberInfo lines[LINES_MAX];
    void *data;

    for (int i = 0; i < LINES_MAX; i++) {
        lines[i].Offset = number(&rest);
        lines[i].LineNumber = number(&rest);
    }

    iJIT_Method_Load v1 = {id, name, address, size, count, lines, 0, class, source};
    iJIT_Method_Load_V2 v2 = {id, name, address, size, count, lines, class, source, module};
    iJIT_Method_Load_V3 v3 = {id, name, address, size, count, lines, class, source, module};
    iJIT_Method_Inline_Load inlined = {id,    parent, name,  address, size,
                                       count, lines,  class, source};
    iJIT_Method_Update update = {address, size, iJIT_CT_CODE};

    switch (type) {
    case 0:
        if (address)
            spin(address, size);
        return;
    case iJVM_EVENT_TYPE_METHOD_LOAD_FINISHED_V2:
        data = &v2;
        break;
    case iJVM_EVENT_TYPE_METHOD_LOAD_FINISHED_V3:
        data = &v3;
        break;
    case iJVM_EVENT_TYPE_METHOD_INLINE_LOAD_FINISHED:
        data = &inlined;
        break;
    case iJVM_EVENT_TYPE_METHOD_UPDATE_V2:
        data = &update;
        break;
    default:
        data = &v1;
    }
    iJIT_NotifyEvent(type, id < 0 ? NULL : data);
}

int main(int argc, char **argv)
{
    char line[1024];

    area = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                0);
    if (area == MAP_FAILED || mprotect(area + PAGE, PAGE, PROT_NONE) < 0)
        return 1;
    for (;;) {
        printf("%p\n", area);
        fflush(stdout);
        if (!fgets(line, sizeof(line), stdin))
            return 0;
        if (argc == 1 || iJIT_IsProfilingActive() == iJIT_SAMPLING_ON)
            send(line);
    }
}
