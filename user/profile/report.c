#include "profile/report.h"

#include "base/clock.h"
#include "profile/sources/recording.h"
#include "profile/sources/survey.h"
#include "profile/views/naming_tally.h"

static int summarize(struct summary_view view, struct perf_data *data,
                     const struct name_sources *sources, struct progress *progress,
                     struct reason *reason)
{
    CLEANUP(naming_tally_free) struct naming_tally tally = naming_tally_new();
    CLEANUP(sample_stream_free) struct sample_stream stream;

    sample_stream_init(&stream, sources);
    sample_stream_add_view(&stream, &view.view);
    if (sources->journal)
        sample_stream_add_view(&stream, &tally.view);

    int r = recording_play(data, &stream, NULL, progress, reason);

    if (r == 0 && sources->journal)
        naming_tally_log(&tally);
    return r;
}

static enum measure measure_of(const struct perf_event_attr *attr)
{
    bool is_software = attr->type == PERF_TYPE_SOFTWARE;
    bool is_switch = is_software && attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES;

    /* That is how the sampler's differs from perf's event of the same name. */
    if (is_switch && attr->context_switch && attr->sample_regs_user &&
        !(attr->sample_type & PERF_SAMPLE_STACK_USER))
        return MEASURE_WAITING;
    return is_switch || attr->type == PERF_TYPE_TRACEPOINT ? MEASURE_EVENTS : MEASURE_RUNNING;
}

int report_add(struct summary *summary, enum side side, const struct report_input *input)
{
    CLEANUP(journal_reader_free) struct journal_reader journal = {.directory = -1};
    AUTO(perf_data_free) struct perf_data *data = NULL;
    CLEANUP(survey_free) struct survey survey = {};
    struct progress progress = progress_begin("reading");
    struct reason reason;
    int r = perf_data_open(input->fd, &data, &reason);

    r = r ?: survey_take(&survey, data, true, &progress, &reason);
    if (r == 0 && survey.first_event == SIZE_MAX)
        r = refuse(&reason, -ENODATA, "it has no samples");

    bool needs_journal = r == 0 && survey_needs_journal(&survey, data);

    if (needs_journal)
        r = survey_check(&survey, data, &reason);
    if (r < 0)
        return log_error(r, "%s: %s", input->path, reason.text);
    if (needs_journal &&
        (r = survey_read_journal(&survey, data, input->path, input->find_journal, &journal)) < 0)
        return r;

    struct name_sources sources = {
        needs_journal ? &journal : NULL, survey.clock, needs_journal ? NULL : input->path,
        clock_from_timespec(data->modified), .is_of_this_boot = perf_data_is_of_this_boot(data)};

    if (side == SIDE_NOW)
        summary->measure = measure_of(&data->events.items[survey.first_event].attr);
    r = summarize(summary_view_new(summary, side, survey.first_event), data, &sources, &progress,
                  &reason);
    return r < 0 ? log_error(r, "%s: %s", input->path, reason.text) : 0;
}
