/*
 * Random orders of loads, moves, unloads, forks, execs, exits, drops, rundowns and restarts,
 * against the model. JITSYM_SEED chooses other orders, JITSYM_ROUNDS runs more, and JITSYM_TRACE
 * shows them.
 */
#include "journal/journal_reader.h"
#include "tests/unit/daemon/rig.h"

#define ACTIONS 400

/* What one process had at one instant. */
struct moment {
    uint64_t time;
    struct fake_process process;
    bool all_known; /* the daemon had said that it knew all of it */
};

struct trial {
    struct rig rig;
    unsigned round, action;
    VECTOR(struct moment) moments;
    unsigned names_checked;
    bool may_free_all; /* there has been a sync since that was last done */
};

static void require(const struct trial *trial, bool holds, const char *what,
                    const struct fake_process *process, unsigned slot, unsigned said)
{
    if (!holds)
        fail_msg("round %u, action %u: %s: slot %u of pid %u holds f%u, and not f%u", trial->round,
                 trial->action, what, slot, process->id.pid, process->code[slot], said);
}

/* After a sync no name is wrong, and none is missing unless `status` says so. */
static void check_now(struct trial *trial, const struct fake_process *process)
{
    struct slots table = rig_table(&trial->rig, process), map;
    bool complete = rig_is_complete(&trial->rig, process);
    bool has_code = memcmp(process->code, &(struct slots){}, sizeof(process->code)) != 0;

    rig_read_map(&trial->rig, process->id.pid, &map);
    require(trial, complete || !has_code || !machine.runtime->rundown, "incomplete", process, 0, 0);
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        unsigned right = process->code[slot], said = table.code[slot];

        require(trial, said == right || (!said && !complete), "table", process, slot, said);
        /* A map keeps freed code until its range is used again. */
        require(trial, map.code[slot] == said || (!right && process->has_runtime), "map", process,
                slot, map.code[slot]);
        trial->names_checked += said != 0;
    }
    /* A doubt about shared code can reach back past this moment, from another process. */
    VECTOR_PUSH(&trial->moments,
                (struct moment){clock_now(), *process, complete && !machine.runtime->shares_code});
}

static void check_all_now(struct trial *trial)
{
    rig_sync(&trial->rig);
    VECTOR_FOREACH (process, &machine.processes)
        if (!(*process)->ended)
            check_now(trial, *process);
    rig_sync(&trial->rig); /* so that the journal covers those moments */
    trial->may_free_all = true;
}

static bool wants_all(pid_t pid, const void *context)
{
    return true;
}

/* The journal gives no code a name that it did not have then, except by a marked inference. */
static void check_past(struct trial *trial)
{
    CLEANUP(journal_reader_free) struct journal_reader journal = {.directory = -1};
    struct reason reason;
    uint64_t until;

    assert_int_equal(journal_reader_open(trial->rig.directory, &journal, &reason), 0);
    assert_int_equal(
        journal_reader_read(&journal, &(struct journal_query){0, {0, NEVER}, wants_all}, &reason),
        0);
    VECTOR_FOREACH (moment, &trial->moments) {
        const struct fake_process *process = &moment->process;
        struct process_history *history =
            journal_reader_history(&journal, (pid_t)process->id.pid, moment->time, &until);

        if (history)
            history_advance(history, moment->time);
        for (unsigned slot = 0; slot < SLOTS; slot++) {
            const struct range *range = history ? history_find(history, SLOT_START(slot)) : NULL;
            unsigned right = process->code[slot];
            unsigned said = range && range->time <= moment->time ? function_of(range) : 0;

            require(trial, said == right || !right || (!said && !moment->all_known), "journal",
                    process, slot, said);
            trial->names_checked += said != 0;
        }
    }
}

/* As PHP does: the slots fill in order, and are then freed all at once, which is rare. */
static void change_shared_code(struct trial *trial, struct fake_process *process)
{
    unsigned slot = 0;

    while (slot < SLOTS && process->code[slot])
        slot++;
    if (slot < SLOTS) {
        machine_load(process, slot);
    } else if (trial->may_free_all) {
        trial->may_free_all = false;
        while (slot--)
            machine_unload(process, slot);
    }
}

static void change_code(struct trial *trial, struct fake_process *process)
{
    unsigned slot = unit_random(SLOTS), other = unit_random(SLOTS), choice = unit_random(4);

    if (!process->has_runtime)
        machine_map_runtime(process);
    else if (machine.runtime->shares_code)
        change_shared_code(trial, process);
    else if (!process->code[slot] || choice < 2)
        machine_load(process, slot);
    else if (choice == 2 && slot != other)
        machine_move(process, slot, other);
    else
        machine_unload(process, slot);
}

/* Only a check of the live process can tell, so one follows. */
static void lose_breakpoints(struct trial *trial, struct fake_process *process)
{
    check_all_now(trial);
    machine_lose_breakpoints(process);
    change_code(trial, process);
    VECTOR_PUSH(&trial->moments, (struct moment){clock_now(), *process});
    check_all_now(trial);
}

static void act_on_process(struct trial *trial)
{
    uint32_t pid = FIRST_PID + unit_random(PIDS);
    struct fake_process *process = machine_find(pid);
    const struct fake_process *parent = machine_find(FIRST_PID + unit_random(PIDS));
    unsigned choice = unit_random(30);

    if (!process)
        process = parent && choice < 20 ? machine_fork(parent, pid) : machine_spawn(pid);
    else if (choice == 0)
        process = machine_exec(process);
    else if (choice == 1)
        machine_exit(process);
    else if (choice == 2 && process->has_runtime && trial->rig.daemon && trial->round % 4 == 3)
        lose_breakpoints(trial, process);
    else
        change_code(trial, process);
    if (!process->ended)
        VECTOR_PUSH(&trial->moments, (struct moment){clock_now(), *process});
}

static void act_on_daemon(struct trial *trial)
{
    struct rig *rig = &trial->rig;
    unsigned choice = unit_random(100);

    if (!rig->daemon) {
        if (choice < 40)
            rig_start(rig);
    } else if (choice < 80) {
        for (uint64_t steps = unit_random(8); steps--;)
            fake_loop_step(rig->loop);
    } else if (choice < 90) {
        fake_loop_run_for(rig->loop, unit_random(600) * MILLISECOND);
    } else if (choice < 96) {
        check_all_now(trial);
    } else if (choice < 98) {
        rig_kill(rig);
    } else {
        rig_stop(rig);
    }
}

static void run_trials(const struct runtime *runtime, bool has_service_manager)
{
    unsigned rounds = strtoul(getenv("JITSYM_ROUNDS") ?: "24", NULL, 0), names_checked = 0;

    for (unsigned round = 0; round < rounds; round++) {
        struct trial trial = {.round = round};

        rig_open(&trial.rig, runtime, has_service_manager);
        /* Segments rotate every two seconds or so, and none expires. */
        trial.rig.options.keep_age = round % 2 ? 32 * SECOND : HOUR;
        trial.rig.options.on_demand = round % 6 == 4 && !has_service_manager;
        trial.rig.options.quiet_time = SECOND;
        for (; trial.action < ACTIONS; trial.action++) {
            unsigned choice = unit_random(100);

            if (choice < 55)
                act_on_process(&trial);
            else if (choice < 96)
                act_on_daemon(&trial);
            else
                machine.ring_is_full = !machine.ring_is_full && round % 3 && choice % 2;
        }
        if (!trial.rig.daemon)
            rig_start(&trial.rig);
        check_all_now(&trial);
        check_past(&trial);
        names_checked += trial.names_checked;
        rig_close(&trial.rig);
        free(trial.moments.items);
    }
    assert_true(names_checked > 100 * rounds);
}

TEST(any_order_of_events_gives_the_models_names_with_a_rundown)
{
    run_trials(&listing_runtime, false);
}

TEST(any_order_of_events_gives_the_models_names_with_a_rundown_and_saved_probes)
{
    run_trials(&listing_runtime, true);
}

TEST(any_order_of_events_gives_no_wrong_name_without_a_rundown)
{
    run_trials(&forgetful_runtime, false);
}

TEST(any_order_of_events_gives_no_wrong_name_with_saved_probes_alone)
{
    run_trials(&forgetful_runtime, true);
}

TEST(any_order_of_events_gives_the_models_names_where_forks_share_their_code)
{
    run_trials(&sharing_runtime, false);
}
