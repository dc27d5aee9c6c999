#include "profile/playing.h"

#include "base/clock.h"
#include "base/text.h"
#include "profile/compilations.h"
#include "profile/event_choice.h"
#include "profile/sources/recording.h"
#include "profile/views/naming_tally.h"

/* A recording that is ready to be played. */
struct opened {
    const struct playing *playing;
    struct perf_data *data;
    struct survey survey;
    struct journal_reader journal;
    struct name_sources sources;
    struct progress progress;
    event_name_list names;
    bool *events; /* which are chosen */
    struct interval times;
};

static void opened_free(struct opened *opened)
{
    if (opened->data)
        perf_data_free(opened->data);
    survey_free(&opened->survey);
    journal_reader_free(&opened->journal);
    event_name_list_free(&opened->names);
    free(opened->events);
}

static void describe_event(const struct perf_event *event, const char *name,
                           struct summary *summary)
{
    const struct perf_event_attr *attr = &event->attr;
    bool is_software = attr->type == PERF_TYPE_SOFTWARE;
    bool is_switch = is_software && attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES;
    /* That is how the sampler's differs from perf's event of the same name. */
    bool is_wait =
        event->is_perfs_off_cpu || (is_switch && attr->context_switch && attr->sample_regs_user &&
                                    !(attr->sample_type & PERF_SAMPLE_STACK_USER));

    summary->measure = is_wait                                           ? MEASURE_WAITING
                       : is_switch || attr->type == PERF_TYPE_TRACEPOINT ? MEASURE_EVENTS
                                                                         : MEASURE_RUNNING;
    summary->weighs_time = is_wait || (is_software && (attr->config == PERF_COUNT_SW_CPU_CLOCK ||
                                                       attr->config == PERF_COUNT_SW_TASK_CLOCK));
    free(summary->event);
    summary->event = event_base_name(name);
}

static int choose_samples(struct opened *opened, struct reason *reason)
{
    const struct playing *playing = opened->playing;
    const struct sample_choice *choice = playing->choice;
    const struct perf_data *data = opened->data;

    opened->names = perf_feature_event_names(data);
    opened->events =
        event_choice_make(data, &opened->names, choice->event, opened->survey.first_event);
    for (size_t i = opened->names.count; playing->summary && i--;)
        if (opened->events[i])
            describe_event(&data->events.items[i], opened->names.items[i], playing->summary);
    return time_window_resolve(&choice->window, data, opened->survey.times, &opened->times, reason);
}

static int open_recording(struct opened *opened)
{
    const struct report_input *input = opened->playing->input;
    const struct time_window *window = &opened->playing->choice->window;
    struct survey *survey = &opened->survey;
    struct reason reason;
    int r = perf_data_open(input->fd, &opened->data, &reason);

    r = r
            ?: survey_take(survey, opened->data, !window->from.kind && !window->to.kind,
                           &opened->progress, &reason);
    if (r == 0 && survey->first_event == SIZE_MAX)
        r = refuse(&reason, -ENODATA, "it has no samples");
    r = r ?: choose_samples(opened, &reason);

    bool needs_journal = r == 0 && survey_needs_journal(survey, opened->data);

    if (needs_journal)
        r = survey_check(survey, opened->data, &reason);
    if (r < 0)
        return log_error(r, "%s: %s", input->path, reason.text);
    opened->sources = (struct name_sources){
        needs_journal ? &opened->journal : NULL, survey->clock,
        needs_journal ? NULL : input->path,      clock_from_timespec(opened->data->modified),
        .provenance = survey->provenance,        .first_stamp = survey->times.since};
    return needs_journal ? survey_read_journal(survey, opened->data, input->path,
                                               input->find_journal, &opened->journal)
                         : 0;
}

/* Those that have samples, and are not chosen. The caller frees it. */
static char *list_other_events(const struct opened *opened, const struct sample_filter *filter)
{
    struct buffer list = {};

    NODE_FOREACH (event, &filter->refused[STAGE_EVENT]) {
        buffer_add_text(&list, list.size ? ", " : "");
        buffer_add_text(&list, opened->names.items[strtoull(event->name, NULL, 10)]);
    }
    BUFFER_ADD(&list, "");
    return list.data;
}

static int tell_what_there_is(const struct opened *opened, struct sample_filter *filter)
{
    static const char *const phrases[STAGES][2] = {
        [STAGE_EVENT] = {"of that --event", "it has"},
        [STAGE_TIME] = {"in that --time", "it has"},
        [STAGE_CONTAINER] = {"in that --container", "there are"},
        [STAGE_PID] = {"of that --pid", "there are"},
        [STAGE_THREAD] = {"of that --thread", "there are"},
    };
    enum filter_stage stage = 0;

    while (stage < STAGE_THREAD && filter->passed[stage])
        stage++;

    AUTO_FREE char *others = stage == STAGE_EVENT ? list_other_events(opened, filter)
                             : stage == STAGE_TIME
                                 ? time_window_describe(opened->data, opened->survey.times)
                                 : sample_filter_list_refused(filter, stage);
    bool is_narrowed = false;

    for (enum filter_stage before = STAGE_TIME; before < stage; before++)
        is_narrowed |= filter->refused[before].children != NULL;
    return log_error(-ENOENT, "%s: no sample is %s; %s%s %s", opened->playing->input->path,
                     phrases[stage][0], is_narrowed ? "within the other options " : "",
                     phrases[stage][1], others);
}

static void tell_of_limits(const struct opened *opened, const struct sample_filter *filter)
{
    const char *path = opened->playing->input->path;
    AUTO_FREE char *others = list_other_events(opened, filter);

    if (others[0] && !opened->playing->choice->event)
        log_message("%s: this is of %s; --event chooses among the others: %s", path,
                    opened->names.items[opened->survey.first_event], others);
    if (filter->took_cut_name)
        log_message("%s: it has only the start of some threads' names, so all that begin as that "
                    "--thread does are taken",
                    path);
    if (opened->sources.provenance != FROM_THIS_BOOT)
        log_message("%s: %s, so %s", path, opened->survey.why_foreign.text,
                    opened->sources.provenance == FROM_OTHER_MACHINE
                        ? "its kernel frames have no names, and nor have files that differ here"
                        : "its kernel frames have no names");
}

static void add_compilations(const struct opened *opened, record_list *loads)
{
    AUTO_VECTOR record_list within = {}; /* which holds no references */

    VECTOR_FOREACH (load, loads)
        if (load->time >= opened->times.since && load->time <= opened->times.until)
            VECTOR_PUSH(&within, *load);
    jit_findings_add_compilations(opened->playing->findings, &within);
    record_list_free(loads);
}

/* A history has been advanced, and an image read, only if a chosen sample has needed it. */
static void find_compilations(const struct opened *opened, const struct sample_stream *stream)
{
    for (const struct process_history *history = opened->journal.histories; history;
         history = history->hh.next) {
        record_list loads = {};

        if (history->now)
            compilations_of_history(history, stream->stamp_offset, &loads);
        add_compilations(opened, &loads);
    }
    for (const struct cached_image *image = stream->symbolizer.images.images; image;
         image = image->hh.next) {
        record_list loads = {};

        compilations_of_image(&image->table, &loads);
        add_compilations(opened, &loads);
    }
}

static void date_summary(const struct perf_data *data, struct summary *summary)
{
    struct perf_clock_data clock;

    summary->date =
        perf_feature_clock(data, &clock)
            ? clock.realtime - clock.time + summary->first_stamp
            : clock_from_timespec(data->modified) - (summary->last_stamp - summary->first_stamp);
}

static int play(struct opened *opened, struct sample_filter *filter)
{
    const struct playing *playing = opened->playing;
    CLEANUP(naming_tally_free) struct naming_tally tally = naming_tally_new();
    CLEANUP(sample_stream_free) struct sample_stream stream;
    struct reason reason;

    sample_stream_init(&stream, &opened->sources);
    stream.filter = filter;
    tally.spaces = &stream.spaces;
    VECTOR_FOREACH (view, playing->views)
        sample_stream_add_view(&stream, *view);
    if (opened->sources.journal)
        sample_stream_add_view(&stream, &tally.view);

    int r = recording_play(opened->data, &stream, NULL, &opened->progress, &reason);

    if (r < 0)
        return log_error(r, "%s: %s", playing->input->path, reason.text);
    if (!filter->passed[STAGES - 1])
        return 0;
    if (opened->sources.journal && !playing->is_quiet)
        naming_tally_log(&tally);
    if (playing->summary)
        date_summary(opened->data, playing->summary);
    if (playing->findings)
        find_compilations(opened, &stream);
    return 0;
}

int playing_run(const struct playing *playing)
{
    CLEANUP(opened_free)
    struct opened opened = {playing, .journal.directory = -1,
                            .progress = progress_begin("reading")};
    int r = open_recording(&opened);
    CLEANUP(sample_filter_free)
    struct sample_filter filter = {playing->choice->tasks, opened.events, opened.names.count,
                                   opened.times.since, opened.times.until};

    r = r ?: play(&opened, &filter);

    /* No sample has got further than the filter, so the journal is still as it was read. */
    AUTO_FREE char *anywhere = r == 0 ? sample_filter_widen_thread(&filter) : NULL;

    if (anywhere) {
        if (!playing->is_quiet)
            log_message("%s: no thread has just that name, so this is of %s", playing->input->path,
                        anywhere);
        r = play(&opened, &filter);
    }
    if (r == 0 && !filter.passed[STAGES - 1])
        return tell_what_there_is(&opened, &filter);
    if (r == 0 && !playing->is_quiet)
        tell_of_limits(&opened, &filter);
    return r;
}
