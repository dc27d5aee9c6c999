/*
 * Holds a program that does nothing on the very instructions that jitsymd would probe in a file.
 * With a second argument, only on those that the kernel has to single-step.
 */
#include <bpf/bpf.h>
#include <fcntl.h>

#include "capture/uprobe.h"

#define INSTRUCTION_SIZE_MAX 15

static void keep_stepped(struct elf_file *file, struct build *build)
{
    size_t kept = 0;

    VECTOR_FOREACH (site, &build->sites) {
        AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(
            file, &(struct elf_symbol){.address = site->address, .size = INSTRUCTION_SIZE_MAX});

        if (!arch_is_emulated(&code))
            build->sites.items[kept++] = *site;
    }
    build->sites.count = kept;
}

int main(int argc, char **argv)
{
    const struct bpf_insn nothing[] = {{BPF_ALU64 | BPF_MOV | BPF_K}, {BPF_JMP | BPF_EXIT}};
    bool multi = uprobe_multi_works();
    const struct bpf_prog_load_opts options = {
        sizeof(options), .expected_attach_type = multi ? UPROBE_MULTI_ATTACH_TYPE : 0};
    int program =
        bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing, ARRAY_SIZE(nothing), &options);
    int fd = open(argv[1], O_RDONLY | O_CLOEXEC);
    struct elf_file *file;
    build_list builds = {};
    link_list links = {};
    struct reason reason;

    if (elf_file_open(fd, &file, &reason) == 0)
        builds_inspect(runtimes, runtime_count, file, &builds);
    VECTOR_FOREACH (build, &builds) {
        if (argc > 2)
            keep_stepped(file, *build);
        if (uprobe_attach(&(struct uprobe_request){*build, 0, program, fd, .multi = multi},
                          &links) < 0)
            return EXIT_FAILURE;
    }
    if (!builds.count)
        return EXIT_FAILURE;
    puts("attached");
    fflush(stdout);
    getchar();
    return EXIT_SUCCESS;
}
