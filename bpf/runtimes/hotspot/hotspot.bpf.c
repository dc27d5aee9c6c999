/* HotSpot's code cache: blobs as they are finished, trimmed and freed. */
#include "bpf/probe.h"

#include "bpf/runtimes/hotspot/blob.h"

static __always_inline void on_hit(struct hit *hit)
{
    struct hotspot_blob *blob = hit->payload;
    __u16 site = hit->event->site;
    __u64 address = register_argument(hit->regs, 0);

    if (site == HOTSPOT_STUB_MADE) {
        ask_for_rundown(hit);
        return;
    }
    if (site == HOTSPOT_CLASS_BEGUN) {
        *(__u64 *)hit->payload = address;
        if (hotspot_only_interprets(NULL, hit->layout, hit->event->bias))
            emit(hit, sizeof(address), ~0ULL, 0);
        return;
    }
    if (site == HOTSPOT_PROFILED) {
        const struct hotspot_layout *layout = hit->layout;

        if (PEEK(NULL, address, address) ||
            hotspot_method_has(NULL, address, layout->Method._method_counters))
            return;
    }
    if (site & SITE_DETAIL) {
        __u64 second = register_argument(hit->regs, 1);

        PIN(second);
        PIN(address);
        hotspot_read_interpreted(NULL, hit->layout, site == HOTSPOT_FIRST_RUN ? second : address,
                                 blob);
        emit(hit, hotspot_blob_size(blob), blob->code_begin, blob->code_end);
        return;
    }
    if (site == HOTSPOT_RETURNED)
        address = register_result(hit->regs);
    if (!address)
        return; /* the code cache is full */
    if (hotspot_read_range(NULL, hit->layout, address, blob) < 0) {
        emit(hit, 0, 0, ~0ULL);
        return;
    }

    __u64 end = blob->code_end;

    if (site == HOTSPOT_TRIMMED)
        blob->code_end = blob->code_begin + register_argument(hit->regs, 1);
    if (site != HOTSPOT_FREED)
        hotspot_read_names(NULL, hit->layout, blob);
    emit(hit, hotspot_blob_size(blob), blob->code_begin, end);
}
