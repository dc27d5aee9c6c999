#include "profile/sources/provenance.h"

#include <sys/utsname.h>

#include "base/clock.h"
#include "base/text.h"
#include "binary/kernel_symbols.h"
#include "formats/perf_features.h"

/*
 * The date less CLOCK_MONOTONIC is the instant of the boot. It changes only at a suspend and when
 * the date is set. Machines of one fleet may boot close together, so proof has to be precise.
 */
#define SAME_BOOT_PROOF (20 * MILLISECOND)
#define SAME_BOOT_LEEWAY (2 * SECOND)

static bool read_steady_clock(const struct perf_data *data, struct perf_clock_data *ret)
{
    return perf_feature_clock(data, ret) &&
           (ret->clock == CLOCK_MONOTONIC || ret->clock == CLOCK_BOOTTIME);
}

/* How far the recording's boot is from that of a reading. perf may be in our time namespace. */
static uint64_t boot_distance(const struct perf_clock_data *clock, uint64_t realtime, uint64_t time)
{
    int64_t distance = (int64_t)((realtime - time) - (clock->realtime - clock->time));

    return MIN(llabs(distance), llabs(distance - clock_namespace_offset((clockid_t)clock->clock)));
}

static bool differs(const struct perf_data *data, unsigned feature, const char *ours,
                    const char *where, struct reason *why)
{
    AUTO_FREE char *theirs = perf_feature_text(data, feature);

    if (!theirs || text_equal(theirs, ours))
        return false;
    reason_set(why, "it was recorded %s (%s)", where, theirs);
    return true;
}

enum provenance provenance_find(const struct perf_data *data, uint64_t kernel_start,
                                struct reason *why)
{
    struct perf_clock_data clock;
    struct utsname machine;
    bool has_clock = read_steady_clock(data, &clock);
    uint64_t distance = has_clock ? boot_distance(&clock, clock_read(CLOCK_REALTIME),
                                                  clock_read((clockid_t)clock.clock))
                                  : NEVER;
    uint64_t running_start = kernel_start ? kernel_symbols_text_start() : 0;
    /* Most kernels choose their address at random, from some hundreds. */
    bool has_our_address =
        running_start == kernel_start && kernel_start && kernel_start != ARCH_KERNEL_TEXT_DEFAULT;

    uname(&machine);
    /* A container on this machine has a host name of its own. */
    if (differs(data, PERF_FEATURE_ARCH, machine.machine, "on another machine", why) ||
        (distance > SAME_BOOT_PROOF && (has_clock || !has_our_address) &&
         differs(data, PERF_FEATURE_HOSTNAME, machine.nodename, "on another machine", why)))
        return FROM_OTHER_MACHINE;
    if (differs(data, PERF_FEATURE_OSRELEASE, machine.release, "under another kernel", why))
        return FROM_OTHER_BOOT;
    reason_set(why, "it was recorded in another boot");
    return perf_feature_date(data) < clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME) ||
                   (running_start && running_start != kernel_start) ||
                   (has_clock && distance > SAME_BOOT_LEEWAY && !has_our_address)
               ? FROM_OTHER_BOOT
               : FROM_THIS_BOOT;
}

bool provenance_fits_journal(const struct perf_data *data, enum provenance provenance,
                             const struct journal_reader *journal, size_t segment,
                             struct reason *why)
{
    const struct listed_segment *segments = journal->segments.items;
    struct boot_id boot = boot_id_current();
    struct perf_clock_data clock;
    uint64_t nearest = NEVER;

    if (read_steady_clock(data, &clock))
        VECTOR_FOREACH (reading, &journal->readings)
            nearest =
                MIN(nearest, boot_distance(&clock, reading->times[STAMP_REALTIME],
                                           reading->times[clocks_from_id((clockid_t)clock.clock)]));
    if (nearest != NEVER) {
        if (provenance == FROM_THIS_BOOT)
            reason_set(why, "its clock is that of another boot");
        return nearest <= (provenance == FROM_OTHER_MACHINE ? SAME_BOOT_PROOF : SAME_BOOT_LEEWAY);
    }
    if (boot_id_equal(&segments[segment].header.boot, &boot))
        return provenance == FROM_THIS_BOOT;
    /* A journal that ends in this boot is this machine's. */
    return provenance != FROM_OTHER_MACHINE ||
           !boot_id_equal(&segments[journal->segments.count - 1].header.boot, &boot);
}
