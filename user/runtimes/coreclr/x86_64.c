/* machine.h for x86-64. */
#include <errno.h>

#include "runtimes/coreclr/machine.h"

/* Each stub reads its data from a page that lies 16 KiB further on. */
const uint8_t coreclr_stub_templates[PAGE_KINDS][STUB_TEMPLATE_SIZE] = {
    /* mov 0x3ff9(%rip),%rax; decw ... */
    [PAGE_COUNTING] = {0x48, 0x8b, 0x05, 0xf9, 0x3f, 0x00, 0x00, 0x66, 0xff},
    /* jmp *0x3ffa(%rip); mov ...,%r10 */
    [PAGE_FIXUP] = {0xff, 0x25, 0xfa, 0x3f, 0x00, 0x00, 0x4c, 0x8b, 0x15},
    /* mov 0x3ff9(%rip),%r10; jmp ... */
    [PAGE_PRECODE] = {0x4c, 0x8b, 0x15, 0xf9, 0x3f, 0x00, 0x00, 0xff, 0x25},
};

static const struct coreclr_layout version_8 = {
    .MethodDesc = {.Flags3AndTokenRemainder = 0, .ChunkIndex = 2, .Flags = 6, .size = 8},
    .InstantiatedMethodDesc = {.size = 32},
    .MethodDescChunk = {.MethodTable = 0, .FlagsAndTokenRange = 18, .size = 24},
    .StoredSigMethodDesc = {.Sig = 8, .cSig = 16},
    .DynamicMethodDesc = {.MethodName = 24, .size = 40},
    .MethodTable = {.MTFlags = 0,
                    .BaseSize = 4,
                    .MTFlags2 = 8,
                    .NumVirtuals = 12,
                    .Module = 24,
                    .EEClassOrCanonMT = 40,
                    .PerInstInfo = 48,
                    .size = 64},
    .GenericsDictInfo = {.NumDicts = 4, .NumTypeArgs = 6, .size = 8},
    .ParamTypeDesc = {.TypeArg = 16},
    .Module = {.LoaderAllocator = 248,
               .m_pSimpleName = 264,
               .PEAssembly = 272,
               .Flags = 280,
               .ReadyToRunInfo = 1152},
    .LoaderAllocator = {.m_nLoaderAllocator = 2136, .m_callCountingManager = 2344},
    .PEAssembly = {.PEImage = 8, .m_pMDImport = 24},
    .MDInternalRW = {.m_pStgdb = 16},
    .CMiniMdRW = {.m_TableDefs = 224, .m_Tables = 1376, .m_StringHeap = 5336, .m_BlobHeap = 5464},
    .CMiniTableDef = {.m_cbRec = 10, .size = 16},
    .RecordPool = {.size = 80},
    .StgPoolSeg = {.m_pSegData = 0, .m_pNextSeg = 8, .m_cbSegNext = 20},
    .PEImage = {.m_path = 16, .LoadedImageLayout = 120},
    .PEImageLayout = {.Base = 8, .Size = 16, .Flags = 20},
    .PrepareCodeConfig = {.m_nativeCodeVersion = 16,
                          .m_jitSwitchedToMinOpt = 57,
                          .m_jitSwitchedToOptimized = 58},
    .NativeCodeVersionNode = {.NativeCode = 0, .MethodDesc = 8, .Next = 24, .m_optTier = 36},
    .MethodDescVersioningState = {.m_pMethodDesc = 0, .NativeCodeVersionNode = 16},
    .AppDomain = {.m_pTheAppDomain = 21 * 8, .m_methodDescVersioningStateMap = 2520},
    .CallCountingInfo = {.m_codeVersion = 0, .m_stage = 26},
    .RealCodeHeader = {.DebugInfo = 0, .GCInfo = 16, .MethodDesc = 24},
    .PatchpointInfo = {.m_numberOfLocals = 8, .size = 32},
    .RangeSectionFragment = {.Next = 0, .RangeSection = 24},
    .RangeSection =
        {.RangeBegin = 0, .RangeEndOpen = 8, .Flags = 16, .R2RModule = 32, .HeapList = 40},
    .CodeHeapListNode = {.EndAddress = 24, .MapBase = 32, .HeaderMap = 40},
    .ReadyToRunInfo = {.CompositeInfo = 40, .EntryPointToMethodDescMap = 432},
    .HashMap = {.Buckets = 16},
    .ExecutableAllocator = {.m_pFirstBlockRX = 0},
    .BlockRX = {.next = 0, .baseRX = 8, .size = 16},
};

const struct coreclr_thread_layout coreclr_thread_layout_8 = {
    .dac_entry = 16 * sizeof(uint64_t),
    .ThreadStore = {.FirstThreadLink = 160},
    .Thread = {.LinkNext = 232, .OSId = 424, .GCHandle = 432},
    .String = {.m_StringLength = 8, .m_FirstChar = 12},
};

#define SET(layout, type, ...) ((layout)->type = (typeof((layout)->type)){__VA_ARGS__})

void coreclr_builtin_layout(unsigned version, struct coreclr_layout *layout)
{
    *layout = version_8;
    layout->version = version;
    if (version >= 9) {
        layout->MethodDesc.CodeData = 8;
        layout->MethodDesc.size = 16;
        SET(layout, InstantiatedMethodDesc, .size = 40);
        SET(layout, StoredSigMethodDesc, .Sig = 16, .cSig = 24);
        SET(layout, DynamicMethodDesc, .MethodName = 32, .size = 48);
        SET(layout, Module, .LoaderAllocator = 248, .m_pSimpleName = 264, .PEAssembly = 280,
            .Flags = 296, .ReadyToRunInfo = 984);
        SET(layout, LoaderAllocator, .m_nLoaderAllocator = 2456, .m_callCountingManager = 2664);
    }
    if (version >= 10) {
        SET(layout, Module, .m_pSimpleName = 192);
        SET(layout, LoaderAllocator, .m_nLoaderAllocator = 1856, .m_callCountingManager = 1992);
        SET(layout, PatchpointInfo, .m_numberOfLocals = 16, .size = 40);
    }
}

/* RUNTIME_FUNCTION and UNWIND_INFO, as on Windows for AMD64. */
struct runtime_function {
    uint32_t begin, end, unwind_info;
};

struct unwind_info {
    uint8_t flags, prolog_size, codes, frame;
};

uint32_t coreclr_count_functions(const struct image *image)
{
    return image->functions.size / sizeof(struct runtime_function);
}

int coreclr_read_function(const struct image *image, struct image_source *source, uint32_t index,
                          struct image_function *ret)
{
    struct runtime_function entry;

    if (index >= coreclr_count_functions(image) ||
        IMAGE_READ(image, source, image->functions.address + index * sizeof(entry), entry) < 0)
        return -EUCLEAN;
    *ret = (struct image_function){entry.begin, entry.end - entry.begin, entry.unwind_info};
    return 0;
}

int coreclr_read_gc_info(const struct image *image, struct image_source *source,
                         const struct image_function *function, uint64_t *ret_first_word)
{
    struct unwind_info unwind;

    if (IMAGE_READ(image, source, function->unwind_info, unwind) < 0)
        return -EUCLEAN;

    /* It follows the unwind codes and the personality routine's address. */
    uint64_t codes = roundup(unwind.codes * sizeof(uint16_t), sizeof(uint32_t));

    return IMAGE_READ(image, source,
                      function->unwind_info + sizeof(unwind) + codes + sizeof(uint32_t),
                      *ret_first_word);
}

uint32_t coreclr_code_size(uint64_t first_word, unsigned version)
{
    /* The header is slim or fat, and before .NET 10 it includes the kind of the return value. */
    static const uint8_t header_bits[2][2] = {{4, 15}, {2, 11}};
    uint64_t bits = first_word >> header_bits[version >= 10][first_word & 1];
    uint32_t size = 0;

    /* Bytes, lowest first, each followed by a bit that says whether there is another. */
    for (unsigned shift = 0; shift < 32; shift += 8, bits >>= 9) {
        size |= (bits & UINT8_MAX) << shift;
        if (!(bits >> 8 & 1))
            return size;
    }
    return 0;
}
