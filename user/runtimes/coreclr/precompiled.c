/* Finds a method's precompiled (ReadyToRun) code among a process's modules. */
#include "runtimes/coreclr/coreclr.h"
#include "runtimes/coreclr/module_reader.h"
#include "runtimes/coreclr/ready_to_run.h"

#define COMPOSITES_MAX 256

static bool measure(struct clr *clr, const struct module *module, enum image_origin origin,
                    struct coreclr_method *method)
{
    const struct image *image = &module->image;
    CLEANUP(module_reader_close) struct module_reader reader;
    uint32_t debug_info = 0;
    uint64_t word;
    __u64 skip;

    if (!module_reader_open(&reader, clr, module, origin))
        return false;
    method->head.size = ready_to_run_method(image, &reader.source, clr->layout->version,
                                            method->head.start - module->base, &debug_info);
    if (debug_info && image_read(image, &reader.source, debug_info, &word, sizeof(word)) == 0) {
        uint64_t size = coreclr_bounds_size(word, &skip);

        if (size < sizeof(method->bounds) &&
            image_read(image, &reader.source, debug_info + skip, method->bounds, size) == 0)
            method->head.bounds_size = size;
    }
    return method->head.size && module_reader_held(&reader);
}

/* The runtime lists a composite image under one of its assemblies, whose own image is elsewhere. */
static struct module *module_of_image(struct clr *clr, const struct range_section *section)
{
    struct module *module =
        modules_find(clr, coreclr_identify(clr->instance->target, clr->layout, section->module));

    if (!module || !module->base || section->range.start - module->base < module->size)
        return module;
    if (clr->composites.count < COMPOSITES_MAX)
        VECTOR_PUSH(&clr->composites, section->range);
    reason_set(
        &clr->instance->note,
        "code in a composite ReadyToRun image is not supported, and has no name until the "
        "JIT replaces it: use assemblies that are not composite, or set DOTNET_ReadyToRun=0");
    return NULL;
}

/* An instance of a generic method lies in the image of whoever uses it, and not of its type. */
static struct module *module_holding(struct clr *clr, uint64_t address)
{
    AUTO_VECTOR section_list sections = {};

    VECTOR_FOREACH (module, &clr->modules)
        if ((*module)->mapped && address - (*module)->base < (*module)->size)
            return modules_prepare(clr, *module);
    VECTOR_FOREACH (composite, &clr->composites)
        if (address >= composite->start && address < composite->end)
            return NULL;
    heaps_list_sections(clr, &sections);
    VECTOR_FOREACH (section, &sections)
        if (section->module && address >= section->range.start && address < section->range.end)
            return module_of_image(clr, section);
    return NULL;
}

struct module *precompiled_measure(struct clr *clr, struct coreclr_method *method)
{
    struct module *module = module_holding(clr, method->head.start);

    if (module && method->head.start - module->base < module->size &&
        (measure(clr, module, FROM_MEMORY, method) || measure(clr, module, FROM_FILE, method)))
        return module;
    method->head.size = 0;
    return NULL;
}

uint64_t precompiled_entry(struct clr *clr, const struct module *module, uint32_t row)
{
    for (enum image_origin origin = FROM_MEMORY; origin < ORIGINS; origin++) {
        CLEANUP(module_reader_close) struct module_reader reader;

        if (!module_reader_open(&reader, clr, module, origin))
            continue;

        uint32_t address = ready_to_run_entry(&module->image, &reader.source, row);

        if (module_reader_held(&reader))
            return address ? module->base + address : 0;
    }
    return 0;
}
