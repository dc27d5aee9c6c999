/* The runtimes that jitsymd knows. */
#include "base/text.h"
#include "runtimes/runtime.h"

extern const struct runtime coreclr_runtime;
extern const struct runtime cpython_runtime;
extern const struct runtime gdb_runtime;
extern const struct runtime hotspot_runtime;
extern const struct runtime itt_runtime;
extern const struct runtime luajit_runtime;
extern const struct runtime mono_runtime;
extern const struct runtime onednn_runtime;
extern const struct runtime orc_runtime;
extern const struct runtime php_runtime;
extern const struct runtime v8_runtime;
extern const struct runtime wasmtime_runtime;
extern const struct runtime yjit_runtime;

const struct runtime *const runtimes[] = {
    &coreclr_runtime, &cpython_runtime,
    &gdb_runtime,     &hotspot_runtime,
    &itt_runtime,     &luajit_runtime,
    &mono_runtime,    &onednn_runtime,
    &orc_runtime,     &php_runtime,
    &v8_runtime,      &wasmtime_runtime,
    &yjit_runtime,    NULL,
};

const size_t runtime_count = ARRAY_SIZE(runtimes) - 1;

const struct runtime *runtime_find(const char *name)
{
    for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
        if (text_equal((*runtime)->name, name))
            return *runtime;
    return NULL;
}
