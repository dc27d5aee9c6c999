/*
 * A library that copies the code of the file whose path contains $MOVE_TEXT to anonymous memory in
 * the same place, as libraries for huge pages do. It does so when it is loaded; or if MOVE_LATER is
 * set, on SIGWINCH. With IN_PLACE defined it needs no mremap(), and is safe with one thread only.
 */
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096UL
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static void move(char *start, size_t size)
{
    char *copy = memcpy(mmap(NULL, size, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0), start, size);

#ifdef IN_PLACE
    memcpy(mmap(start, size, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_FIXED, -1, 0), copy, size);
    if (mprotect(start, size, PROT_READ | PROT_EXEC) < 0 || munmap(copy, size) < 0)
        abort();
#else
    if (mprotect(copy, size, PROT_READ | PROT_EXEC) < 0 ||
        mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) != start)
        abort();
#endif
}

static int visit(struct dl_phdr_info *file, size_t size, void *wanted)
{
    for (int i = 0; strstr(file->dlpi_name, wanted) && i < file->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &file->dlpi_phdr[i];
        uintptr_t start = file->dlpi_addr + segment->p_vaddr;

        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            move((char *)(start - start % PAGE),
                 (start % PAGE + segment->p_memsz + PAGE - 1) / PAGE * PAGE);
    }
    return 0;
}

static void move_text(int signal)
{
    dl_iterate_phdr(visit, getenv("MOVE_TEXT")); /* NOLINT: the test sends it at a quiet moment */
    if (signal && write(STDOUT_FILENO, "moved\n", strlen("moved\n")) < 0)
        abort();
}

__attribute__((constructor)) static void start(void)
{
    if (getenv("MOVE_LATER"))
        sigaction(SIGWINCH, &(struct sigaction){.sa_handler = move_text, .sa_flags = SA_RESTART},
                  NULL);
    else
        move_text(0);
}
