/* Finds the variables by which jitsym reaches threads' names, and frames that are on the heap. */
#include "runtimes/hotspot/hotspot.h"

#define CHUNK "_ZN26jdk_internal_vm_StackChunk"
#define STRING "_ZN16java_lang_String"

static uint64_t address_of(struct elf_file *file, const char *name)
{
    struct elf_symbol symbol;

    return elf_file_symbol(file, name, &symbol) < 0 ? 0 : symbol.address;
}

/* A JVM that has no virtual threads is left without a cont_returnBarrier. */
static struct hotspot_guide find_guide(struct elf_file *file)
{
    /* Before JDK 24 the base and the shift are one struct. */
    uint64_t both = address_of(file, "_ZN14CompressedOops11_narrow_oopE")
                        ?: address_of(file, "_ZN8Universe11_narrow_oopE");
    struct hotspot_guide guide = {
        .return_pc = address_of(file, "_ZN17ContinuationEntry10_return_pcE"),
        .Continuation_tail_offset =
            address_of(file, "_ZN28jdk_internal_vm_Continuation12_tail_offsetE"),
        .StackChunk_parent_offset = address_of(file, CHUNK "14_parent_offsetE"),
        .StackChunk_sp_offset = address_of(file, CHUNK "10_sp_offsetE"),
        .StackChunk_bottom_offset = address_of(file, CHUNK "14_bottom_offsetE"),
        .offset_of_stack = address_of(file, "_ZN23InstanceStackChunkKlass16_offset_of_stackE"),
        .UseCompressedOops = address_of(file, "UseCompressedOops"),
        /* A build may lack these collectors. */
        .UseZGC = address_of(file, "UseZGC"),
        .UseShenandoahGC = address_of(file, "UseShenandoahGC"),
        .oops_base = both ?: address_of(file, "_ZN14CompressedOops5_baseE"),
        .oops_shift =
            both ? both + sizeof(uint64_t) : address_of(file, "_ZN14CompressedOops6_shiftE"),
    };

    if (guide.return_pc && guide.Continuation_tail_offset && guide.StackChunk_parent_offset &&
        guide.StackChunk_sp_offset && guide.StackChunk_bottom_offset && guide.offset_of_stack &&
        guide.UseCompressedOops && guide.oops_base && guide.oops_shift)
        guide.cont_returnBarrier = address_of(file, "_ZN12StubRoutines19_cont_returnBarrierE");
    return guide;
}

static int inspect(struct elf_file *file, struct build *build)
{
    uint64_t threads = address_of(file, "_ZN17ThreadsSMRSupport17_java_thread_listE");

    if (!threads)
        return -ENOENT;
    *(struct hotspot_heap_layout *)build->layout = (struct hotspot_heap_layout){
        find_guide(file),
        threads,
        address_of(file, "_ZN16java_lang_Thread12_name_offsetE"),
        address_of(file, STRING "13_value_offsetE") ?: address_of(file, STRING "12value_offsetE"),
        address_of(file, STRING "13_coder_offsetE") ?: address_of(file, STRING "12coder_offsetE"),
        address_of(file, "UseCompressedClassPointers"),
        address_of(file, "UseCompactObjectHeaders"),
        hotspot_read_thread_layout(file),
    };
    return 0;
}

static void fill_guide(const struct instance *instance, struct heap_guide *guide)
{
    uint64_t addresses[sizeof(guide->hotspot) / sizeof(uint64_t)];

    memcpy(addresses, instance->build->layout, sizeof(addresses));
    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
        addresses[i] += addresses[i] ? instance->bias : 0;
    memcpy(&guide->hotspot, addresses, sizeof(addresses));
}

const struct heap_reader hotspot_heap_reader = {
    HEAP_HOTSPOT,
    inspect,
    fill_guide,
    .list_threads = hotspot_list_threads,
    .name_thread = hotspot_name_thread,
};
