#include "profile/report.h"

#include "profile/function_matching.h"
#include "profile/views/tables.h"

#define ROWS 20
#define TASK_ROWS 10
#define FINDING_ROWS 5
#define JSON_DIGITS 6

static void add_views(struct report *report, const struct report_request *request, view_list *views)
{
    VECTOR_PUSH(views, &report->summary.view);
    if (request->function) {
        VECTOR_PUSH(views, &report->focus.view);
    } else if (request->wants_tables) {
        VECTOR_PUSH(views, &report->tasks.view);
        VECTOR_PUSH(views, &report->findings.view);
    }
}

static int add_now(struct report *report, const struct report_request *request)
{
    AUTO_VECTOR view_list views = {};

    add_views(report, request, &views);
    if (request->wants_pprof)
        VECTOR_PUSH(&views, &report->pprof.view);
    return playing_run(&(struct playing){&request->now, &request->choice, &views, &report->summary,
                                         &report->findings});
}

/* It is read twice: first to learn which of its functions is which of the later ones. */
static int add_before(struct report *report, const struct report_request *request)
{
    CLEANUP(summary_free) struct summary alone = summary_new();
    view_list views = {&(struct sample_view *){&alone.view}, 1};
    struct playing playing = {&request->before, &request->choice, &views};

    alone.side = report->summary.side = SIDE_BEFORE;

    int r = playing_run(&playing);

    if (r < 0)
        return r;

    CLEANUP(function_matching_free)
    struct function_matching matching = function_matching_new(&alone, &report->summary);

    add_views(report, request, &matching.followers);
    views.items[0] = &matching.view;
    playing.is_quiet = true;
    return playing_run(&playing);
}

int report_make(struct report *report, const struct report_request *request)
{
    *report = (struct report){
        summary_new(), task_tables_new(&report->summary), jit_findings_new(&report->summary),
        function_focus_new(&report->summary, request->function), pprof_view_new()};
    report->summary.has_before = request->before.path;

    int r = add_now(report, request);

    if (r == 0 && request->before.path)
        r = add_before(report, request);
    return r == 0 && request->function ? function_focus_check(&report->focus) : r;
}

void report_free(struct report *report)
{
    summary_free(&report->summary);
    task_tables_free(&report->tasks);
    jit_findings_free(&report->findings);
    function_focus_free(&report->focus);
    pprof_view_free(&report->pprof);
}

void report_print_text(struct report *report, size_t limit, FILE *out)
{
    tables_print_headline(&report->summary, out);
    if (report->focus.wanted) {
        function_focus_print(&report->focus, limit ?: ROWS, out);
        return;
    }
    task_tables_print(&report->tasks, limit ?: TASK_ROWS, out);
    tables_print_rankings(&report->summary, limit ?: ROWS, out);
    if (report->summary.measure == MEASURE_RUNNING)
        jit_findings_print(&report->findings, limit ?: FINDING_ROWS, out);
}

void report_print_json(struct report *report, size_t limit, FILE *out)
{
    AUTO(json_decref) json_t *object = tables_describe(&report->summary, limit ?: SIZE_MAX);

    if (report->focus.wanted) {
        json_object_set_new(object, "focus",
                            function_focus_describe(&report->focus, limit ?: SIZE_MAX));
    } else {
        task_tables_describe(&report->tasks, limit ?: SIZE_MAX, object);
        jit_findings_describe(&report->findings, limit ?: SIZE_MAX, object);
    }
    json_dumpf(object, out, JSON_INDENT(2) | JSON_REAL_PRECISION(JSON_DIGITS));
    fputc('\n', out);
}
