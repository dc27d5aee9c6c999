/* The payload of an ITT event, and the parts of Intel's jitprofiling.h that it copies. */
#pragma once

enum itt_type {
    ITT_SHUTDOWN = 2,
    ITT_LOAD = 13,
    ITT_UNLOAD,
    ITT_UPDATE,
    ITT_INLINE_LOAD,
    ITT_UPDATE_V2,
    ITT_LOAD_V2 = 21,
    ITT_LOAD_V3,
};

/* With their NUL. */
#define ITT_NAME_MAX 16384
#define ITT_TEXT_MAX 2048
#define ITT_TEXTS 3
#define ITT_LINES_MAX 2048 /* that are copied */

/*
 * What the structs of all load events begin with. The texts are class, source and module; except in
 * iJIT_Method_Load, which has an obsolete number, then class and source.
 */
struct itt_method {
    __u32 id;
    __u32 parent; /* in an inline load; otherwise padding */
    __u64 name;
    __u64 load_address;
    __u32 size, line_count;
    __u64 lines;
    __u64 texts[ITT_TEXTS];
};

struct itt_line {
    __u32 end; /* of the code that has this line; it begins where the one before ends */
    __u32 number;
};

struct itt_event {
    __u16 type;
    __u16 have_method; /* false if the caller's struct could not be read */
    __u16 line_count;  /* of those that follow */
    /* Of the name and the texts, each with its NUL; 0 for one that could not be read. */
    __u16 sizes[1 + ITT_TEXTS];
    struct itt_method method;
    char data[]; /* the name, the texts, and then the lines */
};
