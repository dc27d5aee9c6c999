#include "tests/unit/unit.h"

static VECTOR(struct CMUnitTest) tests;
static unsigned short random_state[3];

static int seed(void **state)
{
    unsigned long value = strtoul(getenv("JITSYM_SEED") ?: "1", NULL, 0);

    memcpy(random_state, &value, sizeof(random_state));
    return 0;
}

void unit_register(struct CMUnitTest test)
{
    test.setup_func = seed;
    VECTOR_PUSH(&tests, test);
}

uint64_t unit_random(uint64_t limit)
{
    uint64_t high = nrand48(random_state);

    return (high << 31 | nrand48(random_state)) % limit;
}

struct symbol *unit_symbol(const char *name)
{
    static const struct code_class class = {"unit", "", KIND_FUNCTION};

    return symbol_new(
        &(struct symbol_parts){.class = &class, .name = name, .name_length = strlen(name)});
}

/* An argument, such as 'any_order*', chooses the tests. */
int main(int argc, char **argv)
{
    cmocka_set_test_filter(argv[1]);
    return _cmocka_run_group_tests("unit", tests.items, tests.count, NULL, NULL) != 0;
}
