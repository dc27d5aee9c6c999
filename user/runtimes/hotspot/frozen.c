/* Finds the variables by which the sampler reaches a virtual thread's frames on the heap. */
#include "runtimes/hotspot/hotspot.h"

#define VARIABLE(member, symbol)                       \
    {                                                  \
        offsetof(struct hotspot_guide, member), symbol \
    }
#define CHUNK "_ZN26jdk_internal_vm_StackChunk"

static const struct variable {
    size_t member;
    const char *symbol;
} variables[] = {
    VARIABLE(cont_returnBarrier, "_ZN12StubRoutines19_cont_returnBarrierE"),
    VARIABLE(return_pc, "_ZN17ContinuationEntry10_return_pcE"),
    VARIABLE(Continuation_tail_offset, "_ZN28jdk_internal_vm_Continuation12_tail_offsetE"),
    VARIABLE(StackChunk_parent_offset, CHUNK "14_parent_offsetE"),
    VARIABLE(StackChunk_sp_offset, CHUNK "10_sp_offsetE"),
    VARIABLE(StackChunk_bottom_offset, CHUNK "14_bottom_offsetE"),
    VARIABLE(offset_of_stack, "_ZN23InstanceStackChunkKlass16_offset_of_stackE"),
    VARIABLE(UseCompressedOops, "UseCompressedOops"),
};

static uint64_t address_of(struct elf_file *file, const char *name)
{
    struct elf_symbol symbol;

    return elf_file_symbol(file, name, &symbol) < 0 ? 0 : symbol.address;
}

static int inspect(struct elf_file *file, struct build *build)
{
    struct hotspot_guide *guide = (void *)build->layout;

    for (const struct variable *at = variables; at < variables + ARRAY_SIZE(variables); at++)
        if (!(*(__u64 *)(build->layout + at->member) = address_of(file, at->symbol)))
            return -ENOENT;
    /* A build may lack these collectors. */
    guide->UseZGC = address_of(file, "UseZGC");
    guide->UseShenandoahGC = address_of(file, "UseShenandoahGC");

    /* Before JDK 24 the two are one struct. */
    uint64_t both = address_of(file, "_ZN14CompressedOops11_narrow_oopE");

    guide->oops_base = both ?: address_of(file, "_ZN14CompressedOops5_baseE");
    guide->oops_shift =
        both ? both + sizeof(uint64_t) : address_of(file, "_ZN14CompressedOops6_shiftE");
    return guide->oops_base && guide->oops_shift ? 0 : -ENOTSUP;
}

static void fill_guide(const struct instance *instance, struct heap_guide *guide)
{
    uint64_t addresses[sizeof(guide->hotspot) / sizeof(uint64_t)];

    memcpy(addresses, instance->build->layout, sizeof(addresses));
    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
        addresses[i] += addresses[i] ? instance->bias : 0;
    memcpy(&guide->hotspot, addresses, sizeof(addresses));
}

const struct heap_reader hotspot_heap_reader = {HEAP_HOTSPOT, inspect, fill_guide};
