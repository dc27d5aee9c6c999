#include "profile/address_space.h"

#include "tests/unit/unit.h"

#define BYTES 200

TEST(mappings_in_any_order_give_what_a_byte_by_byte_model_does_and_a_fork_keeps_its_copy)
{
    CLEANUP(address_spaces_free) struct address_spaces spaces = {};
    struct mapped_object *objects[] = {NULL, address_spaces_object(&spaces, 1, "/a", 1, NULL),
                                       address_spaces_object(&spaces, 1, "/b", 2, NULL)};
    struct region models[2][BYTES] = {}; /* of pids 1 and 2 */

    for (int round = 0; round < 500; round++) {
        uint64_t start = unit_random(BYTES), end = start + 1 + unit_random(BYTES - start);
        struct region region = {start, end, unit_random(1000), objects[unit_random(3)]};

        address_spaces_map(&spaces, 1, region);
        for (uint64_t at = start; at < end; at++)
            models[0][at] = region;
        if (round % 50 == 0) {
            address_spaces_reset(&spaces, 2, 1);
            memcpy(models[1], models[0], sizeof(models[0]));
        }
        for (uint64_t at = 0, pid = 1 + round % 2; at < BYTES; at++) {
            const struct region *found = address_spaces_find(&spaces, pid, at),
                                *right = &models[pid - 1][at];

            assert_ptr_equal(found ? found->object : NULL, right->object);
            assert_true(!found || found->offset - found->start == right->offset - right->start);
        }
    }
}
