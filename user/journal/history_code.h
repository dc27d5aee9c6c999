/* Fetches from the code store the machine code of the functions in a process's history. */
#pragma once

#include "journal/code_store.h"
#include "journal/process_history.h"

struct code_request {
    const struct process_history *history;
    struct range range;
    uint64_t place; /* the caller's */
};

typedef VECTOR(struct code_request) code_request_list;

/*
 * Sorts the requests, and answers those whose code was copied before anything replaced it: once for
 * each copy, oldest first.
 */
void history_code_fetch(struct code_store *store, code_request_list *requests,
                        void (*found)(const struct code_request *request,
                                      const struct code_piece *piece, void *context),
                        void *context);
