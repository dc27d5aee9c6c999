#include "binary/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/hash.h"
#include "base/text.h"

#define OPERANDS_MAX 16
#define RULES_KEPT 65536

/* libdw runs a function's whole program to find the rules for one address. */
struct rules {
    uint64_t address;
    Dwarf_Frame *frame; /* NULL if there are none */
    UT_hash_handle hh;
};

struct cfi {
    Elf *elf;
    Dwarf *dwarf; /* owns `table`, if that is from .debug_frame */
    Dwarf_CFI *table;
    struct rules *rules;
    void *image; /* what `elf` reads, unless that is a file */
};

struct evaluation {
    const struct stack_copy *stack;
    const struct machine_frame *frame;
    uint64_t cfa;
    uint64_t operands[OPERANDS_MAX];
    size_t depth;
};

/* libdw would have them unpacked, to whatever size the file likes. */
static bool has_packed_names(Elf *elf)
{
    size_t index = 0;
    const Elf64_Shdr *names =
        elf_getshdrstrndx(elf, &index) == 0 ? elf64_getshdr(elf_getscn(elf, index)) : NULL;

    return names && names->sh_flags & SHF_COMPRESSED;
}

/* If no section has that name, libdw reads the whole file, and libelf then leaks the names. */
static bool sections_lack_eh_frame(Elf *elf)
{
    size_t names = 0;

    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);

        if (header && text_equal(elf_strptr(elf, names, header->sh_name) ?: "", ".eh_frame"))
            return false;
    }
    return elf_nextscn(elf, NULL);
}

struct cfi *cfi_open(int fd)
{
    elf_version(EV_CURRENT);

    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);

    if (has_packed_names(elf)) {
        elf_end(elf);
        return NULL;
    }

    Dwarf_CFI *table = sections_lack_eh_frame(elf) ? NULL : dwarf_getcfi_elf(elf);
    /* Some ahead-of-time compilers leave .eh_frame empty. */
    Dwarf *dwarf = table ? NULL : dwarf_begin_elf(elf, DWARF_C_READ, NULL);

    table = table ?: dwarf_getcfi(dwarf);
    if (!table) {
        dwarf_end(dwarf);
        elf_end(elf);
        return NULL;
    }

    struct cfi *cfi = NEW(struct cfi);

    *cfi = (struct cfi){elf, dwarf, table};
    return cfi;
}

/* libdw takes call frame information only from an ELF file, so one is made around it. */
struct cfi *cfi_from_section(const void *bytes, size_t size)
{
    struct image {
        Elf64_Ehdr file;
        Elf64_Shdr sections[3];
        char names[sizeof(Elf64_Shdr)];
        char frames[];
    } *image = xmalloc(sizeof(*image) + size);

    *image = (struct image){
        {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
         .e_type = ET_DYN,
         .e_machine = ARCH_ELF,
         .e_version = EV_CURRENT,
         .e_shoff = offsetof(struct image, sections),
         .e_shentsize = sizeof(Elf64_Shdr),
         .e_shnum = ARRAY_SIZE(image->sections),
         .e_shstrndx = 1},
        {{},
         {0, SHT_STRTAB, .sh_offset = offsetof(struct image, names),
          .sh_size = sizeof(image->names)},
         {1, SHT_PROGBITS, .sh_offset = offsetof(struct image, frames), .sh_size = size}},
        "\0.eh_frame",
    };
    memcpy(image->frames, bytes, size);
    elf_version(EV_CURRENT);

    struct cfi *cfi = NEW(struct cfi);

    cfi->image = image;
    cfi->elf = elf_memory(cfi->image, sizeof(*image) + size);
    cfi->table = dwarf_getcfi_elf(cfi->elf);
    return cfi;
}

static void forget_rules(struct cfi *cfi)
{
    HASH_FREE(cfi->rules, rules, free(rules->frame));
}

void cfi_free(struct cfi *cfi)
{
    forget_rules(cfi);
    if (cfi->dwarf)
        dwarf_end(cfi->dwarf);
    else
        dwarf_cfi_end(cfi->table);
    elf_end(cfi->elf);
    free(cfi->image);
    free(cfi);
}

static Dwarf_Frame *find_rules(struct cfi *cfi, uint64_t address)
{
    struct rules *rules;

    HASH_FIND(hh, cfi->rules, &address, sizeof(address), rules);
    if (rules)
        return rules->frame;
    if (HASH_COUNT(cfi->rules) == RULES_KEPT)
        forget_rules(cfi);
    rules = NEW(struct rules);
    rules->address = address;
    dwarf_cfi_addrframe(cfi->table, address, &rules->frame);
    HASH_ADD(hh, cfi->rules, address, sizeof(address), rules);
    return rules->frame;
}

static bool push(struct evaluation *evaluation, uint64_t value)
{
    if (evaluation->depth == OPERANDS_MAX)
        return false;
    evaluation->operands[evaluation->depth++] = value;
    return true;
}

static bool push_register(struct evaluation *evaluation, uint64_t number, uint64_t offset)
{
    return number < ARCH_REGISTERS &&
           push(evaluation, evaluation->frame->registers[number] + offset);
}

static bool combine(uint8_t atom, uint64_t *a, uint64_t b)
{
    switch (atom) {
    case DW_OP_plus:
        *a += b;
        return true;
    case DW_OP_mul:
        *a *= b;
        return true;
    case DW_OP_and:
        *a &= b;
        return true;
    case DW_OP_shl:
        *a <<= b % 64;
        return true;
    case DW_OP_ge:
        *a = (int64_t)*a >= (int64_t)b;
        return true;
    default:
        return false;
    }
}

/* The operations that compilers, linkers and signal frames use. libdw keeps its own private. */
static bool operate(struct evaluation *evaluation, const Dwarf_Op *op)
{
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        return push(evaluation, op->atom - DW_OP_lit0);
    if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
        return push(evaluation, op->number);
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return push_register(evaluation, op->atom - DW_OP_breg0, op->number);
    if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx)
        return push_register(evaluation, op->number, op->number2);
    if (op->atom == DW_OP_call_frame_cfa)
        return push(evaluation, evaluation->cfa);
    if (evaluation->depth == 0)
        return false;

    uint64_t *top = &evaluation->operands[evaluation->depth - 1];

    if (op->atom == DW_OP_plus_uconst)
        return combine(DW_OP_plus, top, op->number);
    if (op->atom == DW_OP_deref)
        return stack_read(evaluation->stack, *top, top);
    return op->atom == DW_OP_stack_value ||
           (--evaluation->depth && combine(op->atom, top - 1, *top));
}

static bool evaluate(struct evaluation *evaluation, const Dwarf_Op *ops, size_t count,
                     uint64_t *ret)
{
    evaluation->depth = 0;
    for (size_t i = 0; i < count; i++)
        if (!operate(evaluation, &ops[i]))
            return false;
    if (evaluation->depth)
        *ret = evaluation->operands[evaluation->depth - 1];
    return evaluation->depth;
}

/* 1 if it is restored or was left as it is, 0 if the caller has no such value, or -EFAULT. */
static int restore(struct evaluation *evaluation, Dwarf_Frame *rules, int number, uint64_t *value)
{
    Dwarf_Op room[3], *ops;
    size_t count;

    if (dwarf_frame_register(rules, number, room, &ops, &count) < 0)
        return -EFAULT;
    if (count == 0)
        return !ops;

    bool is_value = ops[count - 1].atom == DW_OP_stack_value || ops[count - 1].atom == DW_OP_regx;
    uint64_t found;

    if (!evaluate(evaluation, ops, count, &found))
        return -EFAULT;
    /* In an epilogue the rules still name the slots of registers that are already popped. */
    if (!is_value && found < evaluation->stack->start && number != REGISTER_PC)
        return 1;
    *value = found;
    return is_value || stack_read(evaluation->stack, found, value) ? 1 : -EFAULT;
}

int cfi_step(struct cfi *cfi, uint64_t address, const struct stack_copy *stack,
             struct machine_frame *frame)
{
    struct evaluation evaluation = {stack, frame};
    Dwarf_Frame *rules = find_rules(cfi, address);
    struct machine_frame caller = *frame;
    uint64_t return_address = frame->registers[REGISTER_RETURN];
    bool is_signal;
    Dwarf_Op *ops;
    size_t count;

    if (!rules || dwarf_frame_info(rules, NULL, NULL, &is_signal) != REGISTER_RETURN)
        return -ENOENT;
    if (dwarf_frame_cfa(rules, &ops, &count) < 0 ||
        !evaluate(&evaluation, ops, count, &evaluation.cfa))
        return -EFAULT;

    int r = restore(&evaluation, rules, REGISTER_RETURN, &return_address);

    if (r <= 0)
        return r;
    caller.registers[REGISTER_SP] = evaluation.cfa;
    for (int number = 0; number < REGISTER_PC; number++)
        if (restore(&evaluation, rules, number, &caller.registers[number]) < 0)
            caller.registers[number] = 0;
    frame_return_to(&caller, stack, return_address);
    caller.interrupted = is_signal;
    *frame = caller;
    return 1;
}
