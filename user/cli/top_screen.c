#include "cli/top_screen.h"

#include <curses.h>
#include <fcntl.h>
#include <locale.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "profile/views/label.h"

#define ESCAPE 27
#define ESCAPE_DELAY 25 /* milliseconds */
#define DELETE 127
#define WIDE_COLUMNS 120
#define HEADING_LINES 2
#define MESSAGES_MAX (64 * KIB)
#define CALLER_SHARE_MIN 0.01
#define INDENT_MAX 24
#define PERCENT 100.0

int top_screen_open(struct top_screen *screen)
{
    setlocale(LC_CTYPE, "");
    screen->terminal = newterm(NULL, stdout, stdin);
    if (!screen->terminal)
        return log_error(-ENOTTY, "the terminal \"%s\" is not known; set TERM, or give --once",
                         getenv("TERM") ?: "");
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY);
    curs_set(0);
    addstr("Starting...");
    refresh();
    screen->saved_error = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    screen->messages = memfd_create("messages", MFD_CLOEXEC);
    fcntl(screen->messages, F_SETFL, O_APPEND);
    dup2(screen->messages, STDERR_FILENO);
    return 0;
}

void top_screen_close(struct top_screen *screen)
{
    if (!screen->terminal)
        return;
    endwin();
    delscreen(TAKE(screen->terminal));
    dup2(screen->saved_error, STDERR_FILENO);
    lseek(screen->messages, 0, SEEK_SET);
    copy_to_end(screen->messages, STDERR_FILENO);
    close(screen->messages);
    close(screen->saved_error);
}

static void edit_filter(struct top_screen *screen, int key)
{
    size_t length = strlen(screen->filter);

    if (key == KEY_BACKSPACE || key == DELETE || key == '\b') {
        /* All bytes of one character go. */
        while (length && (screen->filter[--length] & 0xc0) == 0x80)
            continue;
    } else if (key >= ' ' && key <= UINT8_MAX && length + 1 < FILTER_SIZE) {
        screen->filter[length++] = (char)key;
    }
    screen->filter[key == ESCAPE ? 0 : length] = '\0';
    screen->edits_filter = key != ESCAPE && key != '\n' && key != KEY_ENTER;
    screen->selected = 0;
}

static void open_callers(struct top_screen *screen, struct hot_list *list)
{
    AUTO_VECTOR hot_row_list rows = hot_list_rows(list, screen->order, screen->filter);

    if (screen->selected < rows.count) {
        hot_list_follow(list, rows.items[screen->selected], clock_now());
        screen->paused = false;
    }
}

static void take_key(struct top_screen *screen, struct hot_list *list, int key)
{
    switch (key) {
    case 'q':
        screen->quits = true;
        break;
    case 'p':
    case ' ':
        screen->paused = !screen->paused;
        break;
    case 's':
        screen->order = (screen->order + 1) % HOT_ORDERS;
        break;
    case '/':
        screen->edits_filter = !list->followed;
        break;
    case KEY_UP:
    case 'k':
        screen->selected -= screen->selected > 0;
        break;
    case KEY_DOWN:
    case 'j':
        screen->selected++;
        break;
    case '\n':
    case KEY_ENTER:
    case KEY_RIGHT:
        if (!list->followed)
            open_callers(screen, list);
        break;
    case ESCAPE:
    case KEY_LEFT:
        if (!list->followed)
            screen->filter[0] = '\0';
        hot_list_follow(list, NULL, 0);
        break;
    default:
        break;
    }
}

bool top_screen_take_keys(struct top_screen *screen, struct top_table *table)
{
    bool any = false;

    for (int key; (key = getch()) != ERR; any = true) {
        if (screen->edits_filter)
            edit_filter(screen, key);
        else
            take_key(screen, &table->list, key);
    }
    return any;
}

/* What is too long runs on, and is written over by the next column or line. */
static void put(int line, int column, const char *text)
{
    if (move(line, column) == ERR)
        return;
    clrtobot();
    addstr(text);
}

static void put_line(const struct top_layout *layout, int line, const char *numbers,
                     const char *const *texts)
{
    const char *function = texts[HOT_FUNCTION];

    put(line, 0, numbers);
    for (size_t i = 0; i < HOT_COLUMNS; i++) {
        if (!layout->widths[i])
            continue;
        put(line, layout->starts[i] - 1, " ");
        if (i != HOT_FUNCTION)
            put(line, layout->starts[i], texts[i]);
    }
    if (layout->starts[HOT_FUNCTION] + (int)strlen(function) > COLS)
        function += label_start(function);
    put(line, layout->starts[HOT_FUNCTION], function);
}

static void draw_functions(struct top_screen *screen, const struct top_table *table)
{
    AUTO_VECTOR hot_row_list rows = hot_list_rows(&table->list, screen->order, screen->filter);
    const struct top_layout layout = top_layout_of(&rows, COLS < WIDE_COLUMNS);
    size_t room = MAX(LINES - HEADING_LINES - 1, 1);

    screen->selected = MIN(screen->selected, MAX(rows.count, 1) - 1);

    size_t first = screen->selected < room ? 0 : screen->selected - room + 1;

    put_line(&layout, 1, TOP_NUMBERS_HEADING, top_headings);
    mvchgat(1, 0, -1, A_BOLD, 0, NULL);
    for (size_t i = first; i < MIN(rows.count, first + room); i++) {
        AUTO_FREE char *numbers = top_numbers(table, rows.items[i]);
        int line = HEADING_LINES + (int)(i - first);

        put_line(&layout, line, numbers, rows.items[i]->texts);
        put(line + 1, 0, "");
        if (i == screen->selected)
            mvchgat(line, 0, -1, A_REVERSE, 0, NULL);
    }
}

static int compare_nodes(const void *a, const void *b)
{
    const struct node *x = *(void *const *)a, *y = *(void *const *)b;

    return COMPARE(y->total[SIDE_NOW].samples, x->total[SIDE_NOW].samples)
               ?: strcmp(x->name, y->name);
}

/*
 * Draws a node's callers from `line` to before `end`, and returns the next free line. Each gets its
 * share of the lines, so that the longest chain leaves room for the others.
 */
/* NOLINTNEXTLINE(misc-no-recursion): the tree's depth is bounded */
static int draw_callers(const struct node *node, double all, int depth, int line, int end)
{
    AUTO_VECTOR node_list callers = {};
    uint64_t left = 0;

    NODE_FOREACH (caller, node) {
        if ((double)caller->total[SIDE_NOW].samples >= CALLER_SHARE_MIN * all)
            left += (*VECTOR_PUSH(&callers, caller))->total[SIDE_NOW].samples;
    }
    VECTOR_SORT(&callers, compare_nodes);
    for (size_t i = 0; i < callers.count && line < end; i++) {
        const struct node *caller = callers.items[i];
        uint64_t samples = caller->total[SIDE_NOW].samples;
        int share = (int)((uint64_t)(end - line) * samples / MAX(left, 1));
        AUTO_FREE char *text =
            xprintf("%6.1f%% %*s%s", PERCENT * (double)samples / all, MIN(depth, INDENT_MAX), "",
                    caller->name + label_start(caller->name));

        put(line, 0, text);
        line = draw_callers(caller, all, depth + 1, line + 1, line + share);
        left -= samples;
    }
    return line;
}

static void draw_followed(const struct hot_list *list)
{
    uint64_t samples = list->callers.total[SIDE_NOW].samples;
    AUTO_FREE char *heading = xprintf("Callers in %lu samples of pid %u: %s", samples,
                                      list->followed_pid, list->followed);

    put(1, 0, heading);
    put(HEADING_LINES, 0, "");
    mvchgat(1, 0, -1, A_BOLD, 0, NULL);
    put(draw_callers(&list->callers, (double)samples, 0, HEADING_LINES, LINES - 1), 0, "");
}

/* The caller frees it. */
static char *last_message(const struct top_screen *screen)
{
    char tail[KIB];
    off_t size = lseek(screen->messages, 0, SEEK_END);
    ssize_t length =
        pread(screen->messages, tail, sizeof(tail), MAX(size - (off_t)sizeof(tail), 0));

    if (size > (off_t)MESSAGES_MAX && ftruncate(screen->messages, 0) < 0)
        length = 0;
    if (length <= 0)
        return xstrdup("");
    tail[length - 1] = '\0';

    const char *newline = strrchr(tail, '\n');

    return xprintf(" | %s", newline ? newline + 1 : tail);
}

void top_screen_draw(struct top_screen *screen, const struct top_table *table)
{
    static const char *const orders[HOT_ORDERS] = {"CPU", "process", "runtime", "function"};
    AUTO_FREE char *description = top_describe(table), *message = last_message(screen);
    AUTO_FREE char *heading = xprintf("%s, by %s%s%s%s%s", description, orders[screen->order],
                                      screen->filter[0] ? ", with " : "", screen->filter,
                                      screen->paused ? ", paused" : "", message);
    AUTO_FREE char *prompt = xprintf("Filter: %s_", screen->filter);

    put(0, 0, heading);
    if (table->list.followed)
        draw_followed(&table->list);
    else
        draw_functions(screen, table);
    put(LINES - 1, 0,
        screen->edits_filter   ? prompt
        : table->list.followed ? "Esc back  p pause  q quit"
                               : "Enter callers  s sort  / filter  p pause  q quit");
    refresh();
}
