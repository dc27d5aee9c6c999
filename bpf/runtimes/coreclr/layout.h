/*
 * Offsets and flags of CoreCLR's structures, shared by BPF and the daemon. Fields have the names of
 * its data contracts, or else of its source.
 */
#pragma once

struct coreclr_layout {
    __u32 version;
    __u32 g_dacTable; /* at link time */
    struct {
        __u16 Flags3AndTokenRemainder, ChunkIndex, Flags, CodeData, size;
    } MethodDesc;
    struct {
        __u16 size;
    } InstantiatedMethodDesc;
    struct {
        __u16 MethodTable, FlagsAndTokenRange, size;
    } MethodDescChunk;
    struct {
        __u16 Sig, cSig;
    } StoredSigMethodDesc;
    struct {
        __u16 MethodName, size;
    } DynamicMethodDesc;
    struct {
        __u16 MTFlags, BaseSize, MTFlags2, NumVirtuals, Module, EEClassOrCanonMT, PerInstInfo, size;
    } MethodTable;
    struct {
        __u16 NumDicts, NumTypeArgs, size;
    } GenericsDictInfo;
    struct {
        __u16 TypeArg;
    } ParamTypeDesc;
    struct {
        __u16 m_pSimpleName, PEAssembly, Flags, LoaderAllocator, ReadyToRunInfo;
    } Module;
    struct {
        __u16 m_nLoaderAllocator, m_callCountingManager;
    } LoaderAllocator;
    struct {
        __u16 PEImage, m_pMDImport;
    } PEAssembly;
    struct {
        __u16 m_pStgdb;
    } MDInternalRW; /* what that points to begins with its CMiniMdRW */
    struct {
        __u16 m_TableDefs, m_Tables, m_StringHeap, m_BlobHeap;
    } CMiniMdRW; /* the last three: the StgPoolSeg in a pool */
    struct {
        __u16 m_cbRec, size;
    } CMiniTableDef;
    struct {
        __u16 size;
    } RecordPool;
    struct {
        __u16 m_pSegData, m_pNextSeg, m_cbSegNext;
    } StgPoolSeg;
    struct {
        __u16 m_path, LoadedImageLayout;
    } PEImage; /* m_path: the string's characters */
    struct {
        __u16 Base, Size, Flags;
    } PEImageLayout;
    struct {
        __u16 m_nativeCodeVersion, m_jitSwitchedToMinOpt, m_jitSwitchedToOptimized;
    } PrepareCodeConfig;
    struct {
        __u16 NativeCode, MethodDesc, Next, m_optTier;
    } NativeCodeVersionNode;
    struct {
        __u16 m_pMethodDesc, NativeCodeVersionNode;
    } MethodDescVersioningState;
    struct {
        __u16 VersioningState;
    } MethodDescCodeData;
    struct {
        __u16 m_pTheAppDomain, m_methodDescVersioningStateMap;
    } AppDomain; /* in g_dacTable */
    struct {
        __u16 m_codeVersion, m_stage;
    } CallCountingInfo;
    struct {
        __u16 DebugInfo, GCInfo, MethodDesc;
    } RealCodeHeader;
    struct {
        __u16 m_numberOfLocals, size;
    } PatchpointInfo;
    struct {
        __u16 Next, RangeSection;
    } RangeSectionFragment;
    struct {
        __u16 RangeBegin, RangeEndOpen, Flags, R2RModule, HeapList;
    } RangeSection;
    struct {
        __u16 EndAddress, MapBase, HeaderMap;
    } CodeHeapListNode;
    struct {
        __u16 CompositeInfo, EntryPointToMethodDescMap;
    } ReadyToRunInfo;
    struct {
        __u16 Buckets;
    } HashMap;
    struct {
        __u16 m_pFirstBlockRX;
    } ExecutableAllocator;
    struct {
        __u16 next, baseRX, size;
    } BlockRX;
};

/* A method's version: its MethodDesc stands for the first, and each later one has a node. */
struct native_code_version {
    __u32 m_storageKind;
    __u64 pointer;
};

enum {
    VERSION_EXPLICIT = 1,
    VERSION_SYNTHETIC
};

enum {
    TOKEN_REMAINDER_BITS = 12,
    TOKEN_REMAINDER_MASK = 0xfff,
    METHOD_ALIGNMENT = 8,
    METHOD_IS_TIERED = 0x8000, /* in Flags3AndTokenRemainder */
    METHOD_CLASSIFICATION = 7, /* in Flags, as are the rest */
    METHOD_INSTANTIATED = 5,
    METHOD_DYNAMIC = 7,
    METHOD_HAS_NON_VTABLE_SLOT = 0x8,
    METHOD_HAS_IMPL = 0x10,

    MODULE_IS_EDITABLE = 0x8,
    MODULE_ALLOWS_OPTIMIZATION = 0x800,
    IMAGE_IS_MAPPED = 1,
};

#define TYPE_HAS_COMPONENT_SIZE 0x80000000U

enum {
    HANDLE_IS_TYPE_DESC = 2,
    TYPE_GENERICS = 0x30,
    TYPE_CATEGORY = 0xc0000,
    TYPE_CATEGORY_ARRAY = 0x80000,
    TYPE_IS_VECTOR = 0x20000,
    TYPE_POINTS_TO_CANONICAL = 1,
    TYPE_OPTIONAL_SLOTS = 0xf, /* in MTFlags2 of .NET 8, as is the next */
    TYPE_HAS_MODULE_OVERRIDE = 0x10,
    ARRAY_BASE_SIZE = 24, /* and two 32-bit numbers for each dimension */
    SLOTS_PER_VTABLE_CHUNK = 8,
};

enum {
    DEBUG_INFO_HAS_PATCHPOINTS = 1,
    DEBUG_INFO_HAS_RICH = 2
};
