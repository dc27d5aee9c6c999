/* The file searched is the test program, whose symbol table says what the right answers are. */
#include "binary/stripped.h"

#include <fcntl.h>

#include "tests/unit/unit.h"

/* In assembly, so that no compiler merges, clones or inlines them. */
#define FUNCTION(name, body)                                               \
    ".type " name ", @function\n" name ": .cfi_startproc\n" body "\nret\n" \
    ".cfi_endproc\n.size " name ", . - " name "\n"

__asm__(
    ".pushsection .rodata\n"
    ".Lonce: .asciz \"used by one\"\n"
    ".Ltwice: .asciz \"used by two\"\n"
    ".Lnever: .asciz \"used by none\"\n"
    ".Lhidden: .asciz \"used by junk\"\n"
    ".popsection\n.pushsection .text\n" FUNCTION(
        "sample_first", "lea .Lonce(%rip), %rax; lea .Lonce(%rip), %rcx; lea .Ltwice(%rip), %rdx")
        FUNCTION("sample_second", "lea .Ltwice(%rip), %rax; call sample_first")
            FUNCTION("sample_lookalike", ".byte 0xb8; .long .Lnever - . - 4")
                FUNCTION("sample_junk",
                         ".byte 0x06; lea .Lhidden(%rip), %rax") "sample_bare: ret\n.popsection");

struct self {
    int fd;
    struct elf_file *file;
};

static struct self self_open(void)
{
    struct self self = {.fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC)};

    assert_int_equal(elf_file_open(self.fd, &self.file, &(struct reason){}), 0);
    return self;
}

static void self_close(struct self *self)
{
    elf_file_free(self->file);
    close(self->fd);
}

static struct elf_symbol symbol_of(struct self *self, const char *name)
{
    struct elf_symbol symbol;

    assert_int_equal(elf_file_symbol(self->file, name, &symbol), 0);
    return symbol;
}

/* The text is put together here, or the test would be one more of its users. */
static int find(struct self *self, const char *whom, struct elf_symbol *ret)
{
    AUTO_FREE char *text = xprintf("used by %s", whom);

    return stripped_find_function(self->file, text, strlen(text) + 1, ret);
}

TEST(unwind_tables_give_the_bounds_of_the_symbol_table)
{
    CLEANUP(self_close) struct self self = self_open();
    struct elf_symbol symbol, found;
    size_t checked = 0;

    for (size_t position = 0; elf_file_next_symbol(self.file, &position, &symbol);) {
        if (!symbol.is_function || !symbol.size || symbol.name[0] == '_')
            continue;
        assert_int_equal(
            stripped_function_at(self.file, symbol.address + unit_random(symbol.size), &found), 0);
        assert_int_equal(found.address, symbol.address);
        assert_int_equal(found.size, symbol.size);
        checked++;
    }
    assert_true(checked > 100);
    assert_int_equal(
        stripped_function_at(self.file, symbol_of(&self, "sample_bare").address, &found), -ENOENT);
    assert_int_equal(stripped_function_at(self.file, 0, &found), -ENOENT);
    assert_int_equal(stripped_function_at(self.file, UINT64_MAX, &found), -ENOENT);
}

TEST(a_function_is_found_by_a_string_only_if_no_other_may_use_it)
{
    CLEANUP(self_close) struct self self = self_open();
    struct elf_symbol found;

    assert_int_equal(find(&self, "one", &found), 0);
    assert_int_equal(found.address, symbol_of(&self, "sample_first").address);
    assert_int_equal(find(&self, "two", &found), -ENOTUNIQ);
    assert_int_equal(find(&self, "none", &found), -ENOENT);
    assert_int_equal(find(&self, "nobody", &found), -ENOENT);
    assert_int_equal(find(&self, "junk", &found), -EILSEQ);
    assert_int_equal(stripped_find_function(self.file, LITERAL(""), &found), -E2BIG);
}

TEST(callers_count_as_users)
{
    CLEANUP(self_close) struct self self = self_open();
    AUTO_VECTOR function_list users = {};

    assert_int_equal(
        stripped_users_of_address(self.file, symbol_of(&self, "sample_first").address, &users), 0);
    assert_int_equal(users.count, 1);
    VECTOR_FOREACH (user, &users)
        assert_int_equal(user->address, symbol_of(&self, "sample_second").address);
}
