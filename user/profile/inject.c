#include "profile/inject.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/atomic_file.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "formats/jitdump.h"
#include "formats/perf_order.h"
#include "profile/naming.h"

#define PID_LIMIT (4 * MIB) /* the kernel's */
#define NEEDED (PERF_SAMPLE_TID | PERF_SAMPLE_TIME)

/* What a first pass over the recording finds. */
struct survey {
    uint8_t *pids; /* a bit for each */
    struct interval times;
    enum stamp_clock clock;
};

static void survey_free(struct survey *survey)
{
    free(survey->pids);
}

static bool was_sampled(pid_t pid, const void *context)
{
    const struct survey *survey = context;

    return (size_t)pid < PID_LIMIT && isset(survey->pids, pid);
}

/* The second pass takes the other half. */
static void show_progress(const struct perf_data *data, unsigned base)
{
    static int terminal = -1;
    static unsigned shown;
    unsigned percent = data ? base + 50 * data->position / data->end : 0;

    terminal = terminal < 0 ? isatty(STDERR_FILENO) : terminal;
    if (terminal && percent != shown)
        fprintf(stderr, percent ? "\rjitsym: injecting, %u%%" : "\r\033[K", percent);
    shown = percent;
}

static int take_survey(struct perf_data *data, struct survey *survey, struct reason *reason)
{
    const struct perf_event_header *record;
    struct perf_sample sample;
    int r;

    *survey = (struct survey){must_have(calloc(1, PID_LIMIT / NBBY)), {NEVER, 0}};
    while ((r = perf_data_next(data, &record, reason)) > 0) {
        show_progress(data, 0);
        if (!perf_parse_sample(data, record, &sample))
            continue;
        if ((sample.event->attr.sample_type & NEEDED) != NEEDED)
            return refuse(reason, -ENOTSUP, "its samples have no time; record with -T");
        if (sample.pid < PID_LIMIT)
            setbit(survey->pids, sample.pid);
        survey->times.since = MIN(survey->times.since, sample.time);
        survey->times.until = MAX(survey->times.until, sample.time);
    }
    if (r < 0 || survey->times.since == NEVER)
        return r;

    const struct perf_event_attr *attr = &data->events.items[0].attr;

    survey->clock = attr->use_clockid ? clocks_from_id(attr->clockid) : STAMP_PERF;
    if (!attr->sample_id_all || (attr->sample_type & NEEDED) != NEEDED)
        return refuse(reason, -ENOTSUP, "its mappings have no time; record with -T");
    if (survey->clock == STAMP_CLOCKS)
        return refuse(reason, -ENOTSUP, "it uses clock %d; record with -k mono", attr->clockid);
    return 0;
}

static int read_journal(const struct inject_options *options, const struct perf_data *data,
                        const struct survey *survey, struct journal_reader *journal)
{
    struct journal_query query = {.times = survey->times, .wants = was_sampled, .context = survey};
    struct reason reason;
    int r = journal_reader_open(options->state_directory, journal, &reason);

    if (r == 0 && journal->segments.count) {
        query.first_segment = journal_reader_segment_at(journal, perf_data_date(data));
        r = journal_reader_read_about(journal, survey->clock, &query, &reason);
    }
    if (r < 0)
        return log_error(r, "cannot read the journal in %s: %s", options->state_directory,
                         reason.text);

    uint64_t length = query.times.until + 1 - query.times.since;
    uint64_t covered =
        journal_reader_is_of_later_boot(journal, perf_data_date(data))
            ? 0
            : journal_reader_coverage(journal,
                                      (struct interval){query.times.since, query.times.until + 1});

    if (journal->damage.text[0])
        log_message("in the journal, %s", journal->damage.text);
    if (covered == 0)
        return log_error(-ENODATA,
                         "the journal in %s does not cover %s: no jitsymd was running here when it "
                         "was recorded, or that part has expired; use jitsym record",
                         options->state_directory, options->input_name);
    if (covered < length)
        log_message("the journal misses %.3f s of the recording's %.3f s; names there are inferred "
                    "or left out",
                    (double)(length - covered) / SECOND, (double)length / SECOND);
    return 0;
}

static int visit(const struct perf_event_header *record, void *context)
{
    struct naming *naming = context;

    show_progress(naming->input, 50);
    return naming_add(naming, record);
}

static int write_dumps(const struct journal_reader *journal, int directory,
                       const char *state_directory)
{
    int r = 0;

    for (const struct process_history *history = journal->histories; history && r == 0;
         history = history->hh.next) {
        if (!history->wanted)
            continue;

        AUTO_FREE char *name = xprintf(JITDUMP_NAME, history->id.pid);
        AUTO_CLOSE int fd = openat(directory, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

        r = fd < 0 ? last_error() : jitdump_write(fd, history, state_directory);
    }
    return r;
}

static void summarize(const struct naming *naming)
{
    if (naming->stacks)
        log_message("unwound %lu of %lu stacks to their root (%.1f%%)",
                    naming->stacks - naming->cut_stacks, naming->stacks,
                    100.0 * (double)(naming->stacks - naming->cut_stacks) / (double)naming->stacks);
    VECTOR_FOREACH (tally, &naming->tallies) {
        AUTO_FREE char *inferred =
            xprintf(", %lu of them inferred from a later rundown", tally->inferred);

        if (tally->runtime)
            log_message("%s: named %lu of %lu JIT samples (%.1f%%)%s", tally->runtime, tally->named,
                        tally->samples, 100.0 * (double)tally->named / (double)tally->samples,
                        tally->inferred ? inferred : "");
        else
            log_message("%lu JIT samples are of processes that jitsymd did not serve; see jitsym "
                        "doctor PID",
                        tally->samples);
    }
    if (naming->tallies.count == 0)
        log_message("no sample is in JIT code");
}

/* perf opens an image by this path, from whatever directory it is run in. */
static char *images_path(const struct atomic_file *file)
{
    const char *name = file->temporary ? file->path : "jitsym";
    AUTO_FREE char *here = name[0] == '/' ? NULL : must_have(get_current_dir_name());

    return xprintf("%s%s%s" IMAGES_SUFFIX, here ?: "", here ? "/" : "", name);
}

static int rewrite(const struct inject_options *options, struct perf_data *data,
                   const struct journal_reader *journal, enum stamp_clock clock)
{
    CLEANUP(atomic_file_free) struct atomic_file file = {.fd = -1}, images = {.fd = -1};
    int r = atomic_file_begin(&file, options->output);
    AUTO_FREE char *path = images_path(&file);
    CLEANUP(gallery_free) struct gallery gallery = {path};
    struct perf_output output;
    CLEANUP(naming_free)
    struct naming naming = {data, journal, clock, &gallery, &output, options->jitdump};
    struct reason reason = {};

    r = r ?: atomic_file_begin_directory(&images, path);
    if (r == 0 && options->jitdump)
        r = write_dumps(journal, images.fd, options->state_directory);
    if (r == 0) {
        perf_output_begin(&output, data, file.fd);
        r = perf_order_walk(data, visit, &naming, &reason);

        int finished = perf_output_finish(&output);

        r = r ?: finished ?: gallery_write(&gallery, images.fd, options->state_directory, options->split);
    }
    show_progress(NULL, 0);
    if (r == 0 && (gallery.images || options->jitdump) && (r = atomic_file_commit(&images)) < 0)
        return log_error(r, "cannot add to %s: %m; remove it, or give another -o", path);
    /* A report goes by this time, to tell which native files have changed since. */
    if (options->temporary)
        futimens(file.fd, (struct timespec[]){data->modified, data->modified});
    if (r == 0 && !data->is_pipe && text_equal(options->output, "-") &&
        lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0)
        log_message("like %s, the output is in perf's file form, which perf does not read from a "
                    "pipe",
                    options->input_name);
    r = r ?: atomic_file_commit(&file);
    if (r == 0 && !options->temporary)
        gallery_register(&gallery);
    if (r < 0 && reason.text[0])
        return log_error(r, "%s: %s", options->input_name, reason.text);
    if (r < 0)
        return log_error(r, "cannot write %s: %m", options->output);
    summarize(&naming);
    return 0;
}

int inject(const struct inject_options *options)
{
    CLEANUP(journal_reader_free) struct journal_reader journal = {.directory = -1};
    AUTO(perf_data_free) struct perf_data *data = NULL;
    CLEANUP(survey_free) struct survey survey = {};
    struct reason reason;
    int r = perf_data_open(options->input, &data, &reason) ?: take_survey(data, &survey, &reason);

    show_progress(NULL, 0);
    if (r == 0 && options->jitdump && survey.clock != STAMP_MONOTONIC)
        r = refuse(&reason, -ENOTSUP, "perf inject --jit needs a recording made with -k mono");
    if (r < 0)
        return log_error(r, "%s: %s", options->input_name, reason.text);
    if (survey.clock == STAMP_PERF && !clocks_perf_is_steady())
        log_message("this machine has no stable TSC, so a sample within milliseconds of a change "
                    "of code may get the wrong name; record with -k mono");
    if (survey.times.since != NEVER)
        r = read_journal(options, data, &survey, &journal);
    return r ?: rewrite(options, data, &journal, survey.clock);
}

struct need {
    const struct perf_data *data;
    struct spaces spaces;
    bool needed;
};

static bool is_jit(const struct need *need, uint32_t pid, uint64_t address)
{
    const struct region *region = spaces_find(&need->spaces, pid, address);

    return region && region->backing->is_jit;
}

static int find_need(const struct perf_event_header *record, void *context)
{
    struct need *need = context;
    struct perf_mapping mapping;
    struct perf_sample sample;

    if (perf_parse_mapping(record, &mapping) &&
        (is_image_path(mapping.path) || text_equal(mapping.path, UNNAMED_PATH))) {
        need->needed = false;
        return -EALREADY;
    }
    spaces_follow(&need->spaces, record);
    if (perf_parse_sample(need->data, record, &sample)) {
        need->needed |= unwinder_can_serve(&sample) || is_jit(need, sample.pid, sample.ip);
        for (size_t i = 0; i < sample.chain_length && !need->needed; i++)
            need->needed = is_jit(need, sample.pid, sample.chain[i]);
    }
    return 0;
}

bool inject_is_needed(int input)
{
    AUTO(perf_data_free) struct perf_data *data = NULL;
    struct need need = {};
    struct reason reason;

    if (perf_data_open(input, &data, &reason) < 0)
        return false;
    need.data = data;
    perf_order_walk(data, find_need, &need, &reason);
    spaces_free(&need.spaces);
    return need.needed;
}
