#include "profile/sources/survey.h"

#include "base/clock.h"
#include "base/text.h"
#include "formats/image.h"
#include "formats/perf_deferred.h"
#include "formats/perf_features.h"
#include "formats/perf_order.h"
#include "profile/sources/recording.h"

#define NEEDED (PERF_SAMPLE_TID | PERF_SAMPLE_TIME)

void survey_free(struct survey *survey)
{
    free(survey->pids);
    free(survey->sampled.items);
}

static void note_pid(struct survey *survey, uint32_t pid)
{
    if (pid < PID_LIMIT && !isset(survey->pids, pid)) {
        setbit(survey->pids, pid);
        if (pid)
            VECTOR_PUSH(&survey->sampled, (pid_t)pid);
    }
}

static void widen(struct interval *times, uint64_t time)
{
    if (time < PERF_TIME_UNDATED)
        *times = (struct interval){MIN(times->since, time), MAX(times->until, time)};
}

static void note_sample(struct survey *survey, const struct perf_data *data,
                        const struct perf_sample *sample)
{
    note_pid(survey, sample->pid);
    if (sample->wait_chain.left) /* see recording.c */
        note_pid(survey, sample->tid);
    widen(&survey->times, sample->time);
    survey->has_undated |= sample->time >= PERF_TIME_UNDATED;
    survey->first_event = MIN(survey->first_event, (size_t)(sample->event - data->events.items));
    survey->untimed |= (sample->event->attr.sample_type & NEEDED) != NEEDED;
    survey->has_stacks |= sample->chain && sample->registers && sample->stack.left;
}

int survey_take(struct survey *survey, struct perf_data *data, bool brief,
                struct progress *progress, struct reason *reason)
{
    const struct perf_event_header *record;
    struct perf_mapping mapping;
    struct perf_sample sample;
    struct interval others = {NEVER, 0};
    int r;

    *survey = (struct survey){must_have(calloc(1, PID_LIMIT / NBBY)), {}, {NEVER, 0}, SIZE_MAX};
    perf_feature_mark_off_cpu(data);
    while ((r = perf_data_next(data, &record, reason)) > 0) {
        progress_show(progress, data->position, data->end);
        if (record->type != PERF_RECORD_SAMPLE)
            widen(&others, perf_record_time(data, record) ?: NEVER);
        if (perf_parse_sample(data, record, &sample)) {
            note_sample(survey, data, &sample);
        } else if (record->type == PERF_RECORD_SAMPLE) {
            survey->unreadable++;
        } else if (perf_parse_attachment(record)) {
            survey->has_stacks = true;
        } else if (perf_parse_mapping(record, &mapping)) {
            survey->injected |=
                is_image_path(mapping.path) || text_equal(mapping.path, UNNAMED_PATH);
            survey->maps_jit_memory |= mapping.executable && is_jit_path(mapping.path);
        } else if (perf_parse_kernel_mapping(record, &mapping) &&
                   text_equal(mapping.path, KERNEL_PATH)) {
            survey->kernel_start = mapping.start;
        }
        if (brief && survey->injected && survey->first_event == 0)
            break;
    }
    progress_hide(progress);
    progress->pass++;
    survey->provenance = provenance_find(data, survey->kernel_start, &survey->why_foreign);
    /* Undated waits may be of any time at which perf was recording, which is all that it tells. */
    if (survey->has_undated && others.until) {
        widen(&survey->times, others.since);
        widen(&survey->times, others.until);
    }
    if (r >= 0 && survey->has_undated && !survey->times.until)
        return refuse(reason, -ENODATA, "no sample of it has a time; use jitsym record --off-cpu");
    VECTOR_FOREACH (event, &data->events)
        r = r < 0 ? r : perf_event_check(event, reason);
    if (r >= 0 && survey->unreadable)
        log_message("%lu samples cannot be read, and are left as they are", survey->unreadable);
    return MIN(r, 0);
}

struct jit_search {
    const struct perf_data *data;
    struct sample_stream stream;
};

static bool is_in_jit_code(const struct jit_search *search, uint32_t pid, uint64_t address)
{
    const struct region *region = address_spaces_find(&search->stream.spaces, pid, address);

    return region && region->object->is_jit;
}

static int stop_at_jit_code(const struct perf_event_header *record, void *context)
{
    struct jit_search *search = context;
    struct perf_sample sample;

    recording_follow(&search->stream, record);
    if (!perf_parse_sample(search->data, record, &sample))
        return 0;

    bool found = perf_sample_is_deferred(&sample) || is_in_jit_code(search, sample.pid, sample.ip);

    for (size_t i = 0; i < sample.chain_length && !found; i++)
        found = is_in_jit_code(search, sample.pid, sample.chain[i]);
    return found ? -EALREADY : 0;
}

bool survey_needs_journal(const struct survey *survey, struct perf_data *data)
{
    /* Their addresses are not in their samples' own fields. */
    VECTOR_FOREACH (event, &data->events)
        if (event->is_perfs_off_cpu && survey->maps_jit_memory && !survey->injected)
            return true;
    if (survey->injected || survey->has_stacks || !survey->maps_jit_memory)
        return !survey->injected && survey->has_stacks;

    struct jit_search search = {data};
    struct reason reason;
    int r = perf_order_walk(data, stop_at_jit_code, &search, &reason);

    sample_stream_free(&search.stream);
    return r == -EALREADY;
}

int survey_check(struct survey *survey, const struct perf_data *data, struct reason *reason)
{
    if (survey->first_event == SIZE_MAX)
        return 0;

    const struct perf_event_attr *attr = &data->events.items[0].attr;
    AUTO_FREE char *machine = perf_feature_text(data, PERF_FEATURE_ARCH);

    /* Its registers and instructions would be misread. */
    if (machine && !text_equal(machine, ARCH_UNAME))
        return refuse(reason, -ENOEXEC,
                      "it was recorded on %s, and this is " ARCH_UNAME
                      "; run jitsym inject there, and bring the result",
                      machine);
    survey->clock = attr->use_clockid ? clocks_from_id(attr->clockid) : STAMP_PERF;
    if (survey->untimed)
        return refuse(reason, -ENOTSUP, "its samples have no time; record with -T");
    if (!attr->sample_id_all || (attr->sample_type & NEEDED) != NEEDED)
        return refuse(reason, -ENOTSUP, "its mappings have no time; record with -T");
    if (survey->clock == STAMP_CLOCKS)
        return refuse(reason, -ENOTSUP, "it uses clock %d; record with -k mono", attr->clockid);
    return 0;
}

static bool was_sampled(pid_t pid, const void *context)
{
    const struct survey *survey = context;

    return (size_t)pid < PID_LIMIT && isset(survey->pids, pid);
}

int survey_read_journal(const struct survey *survey, const struct perf_data *data, const char *name,
                        journal_finder *find_journal, struct journal_reader *journal)
{
    struct journal_query query = {.times = survey->times, .wants = was_sampled, .context = survey};
    struct reason reason;

    if (survey->first_event == SIZE_MAX)
        return 0;
    if (survey->clock == STAMP_PERF && !clocks_perf_is_steady())
        log_message("this machine has no stable TSC, so a sample within milliseconds of a change "
                    "of code may get the wrong name; record with -k mono");

    const char *state_directory = find_journal(&survey->sampled);
    int r = journal_reader_open(state_directory, journal, &reason);

    if (r == 0 && journal->segments.count) {
        query.first_segment = journal_reader_segment_at(journal, perf_feature_date(data));
        r = journal_reader_read_about(journal, survey->clock, &query, &reason);
    }
    if (r < 0)
        return log_error(r, "cannot read the journal in %s: %s", state_directory, reason.text);

    reason = survey->why_foreign;
    if (journal->segments.count &&
        !provenance_fits_journal(data, survey->provenance, journal, query.first_segment, &reason))
        return log_error(-ENODATA,
                         "the journal in %s does not cover %s: %s. Run jitsym inject where it was "
                         "recorded, or give that journal with --state-dir",
                         state_directory, name, reason.text);

    struct interval sampled = {query.times.since, query.times.until + 1};
    uint64_t length = sampled.until - sampled.since;
    uint64_t covered = journal_reader_is_of_later_boot(journal, perf_feature_date(data))
                           ? 0
                           : journal_reader_coverage(journal, sampled);

    if (journal->damage.text[0])
        log_message("in the journal, %s", journal->damage.text);
    if (covered == 0)
        return log_error(-ENODATA,
                         "the journal in %s does not cover %s: no jitsymd was running here when it "
                         "was recorded, or that part has expired; use jitsym record",
                         state_directory, name);
    if (covered < length)
        log_message("the journal misses %.3f s of the recording's %.3f s; names there are inferred "
                    "or left out",
                    (double)(length - covered) / SECOND, (double)length / SECOND);
    return 0;
}
