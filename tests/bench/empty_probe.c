/* Holds a program that does nothing on the very instructions that jitsymd would probe in a file. */
#include <bpf/bpf.h>
#include <fcntl.h>

#include "capture/uprobe.h"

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
    if (builds.count != 1 ||
        uprobe_attach(&(struct uprobe_request){builds.items[0], 0, program, fd, .multi = multi},
                      &links) < 0)
        return EXIT_FAILURE;
    puts("attached");
    fflush(stdout);
    getchar();
    return EXIT_SUCCESS;
}
