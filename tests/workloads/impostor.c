/*
 * Poses as a runtime: impostor FILE KIND BUSY. It maps the real file without running it, and fills
 * the file's variables with nonsense of one kind. For each line of input it steps onto every
 * breakpoint in that file with such nonsense in all registers, and prints how many it found.
 */
#include <elf.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <ucontext.h>

#define PAGE 4096UL
#define ARENA_WORDS (1UL << 17)
#define HITS 20
#define BREAKPOINT 0xcc
#define TRAP_FLAG 0x100

static uint64_t arena[ARENA_WORDS];
static const char *kind;
static uint8_t *site;
static sigjmp_buf back;

static uint64_t nonsense(void)
{
    uint64_t middle = (uintptr_t)&arena[ARENA_WORDS / 2], number = random();
    uint64_t near = middle + number / 8 % 512 * 8;
    uint64_t mixture[] = {near, near, near, near + 1, number / 8 % 64, 0, ~0ULL >> 1, PAGE};

    if (strcmp(kind, "cyclic") == 0)
        return middle;
    if (strcmp(kind, "tagged") == 0)
        return middle + 1;
    if (strcmp(kind, "huge") == 0)
        return number % 2 ? middle : 0x7ffffff07ffffff0;
    if (strcmp(kind, "unmapped") == 0)
        return number % 4 ? PAGE : middle;
    return mixture[number % 8];
}

static void fill(uint64_t *words, size_t count)
{
    while (count--)
        words[count] = nonsense();
}

static void step_onto_site(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

    fill((uint64_t *)registers, REG_RSP);
    registers[REG_RSP] = (greg_t)&arena[ARENA_WORDS / 4];
    registers[REG_RIP] = (greg_t)site;
    registers[REG_EFL] |= TRAP_FLAG;
}

static void come_back(int number, siginfo_t *info, void *context)
{
    siglongjmp(back, 1);
}

static void take_signals(void)
{
    static const int faults[] = {SIGTRAP, SIGSEGV, SIGBUS, SIGILL};
    static char stack[1 << 16];
    struct sigaction action = {.sa_sigaction = come_back, .sa_flags = SA_SIGINFO | SA_ONSTACK};

    sigaltstack(&(stack_t){stack, 0, sizeof(stack)}, NULL);
    for (size_t i = 0; i < sizeof(faults) / sizeof(faults[0]); i++)
        sigaction(faults[i], &action, NULL);
    action.sa_sigaction = step_onto_site;
    sigaction(SIGUSR1, &action, NULL);
}

static void map_segment(uint8_t *base, const Elf64_Phdr *segment, int fd)
{
    size_t within = segment->p_vaddr % PAGE, size = within + segment->p_memsz;
    uint8_t *start = base + segment->p_vaddr - within;
    int flags = MAP_PRIVATE | MAP_FIXED;

    if (segment->p_flags & PF_W)
        fill(mmap(start, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0), size / 8);
    else if (mmap(start, size, PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0), flags, fd,
                  (off_t)(segment->p_offset - within)) == MAP_FAILED)
        exit(1);
}

static void hit(void)
{
    if (!sigsetjmp(back, 1))
        raise(SIGUSR1);
}

static int hit_breakpoints(uint8_t *code, const uint8_t *original, size_t size)
{
    int found = 0;

    for (site = code; (site = memchr(site, BREAKPOINT, code + size - site)); site++) {
        if (original[site - code] == BREAKPOINT)
            continue;
        for (int i = 0; i < HITS; i++)
            hit();
        found++;
    }
    return found;
}

int main(int argc, char **argv)
{
    int fd = open(argv[1], O_RDONLY), found = 0;
    struct stat status;

    if (argc != 4 || fstat(fd, &status) < 0)
        return 1;

    const uint8_t *file = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    const Elf64_Ehdr *header = (const void *)file;
    const Elf64_Phdr *first = (const void *)(file + header->e_phoff),
                     *end = first + header->e_phnum;
    uint8_t *base = mmap(NULL, 1UL << 32, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    kind = argv[2];
    fill(arena, ARENA_WORDS);
    take_signals();
    for (const Elf64_Phdr *segment = end; segment-- > first;)
        if (segment->p_type == PT_LOAD)
            map_segment(base, segment, fd);
    /* It has no code to list, so only its CPU time can make it count as under way. */
    while (argv[3][0] == '1' && clock() < CLOCKS_PER_SEC * 11 / 10)
        continue;
    while (printf("%d\n", found) > 0 && fflush(stdout) == 0 && getchar() != EOF) {
        found = 0;
        for (const Elf64_Phdr *segment = first; segment < end; segment++)
            if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
                found += hit_breakpoints(base + segment->p_vaddr, file + segment->p_offset,
                                         segment->p_filesz);
    }
    return 0;
}
