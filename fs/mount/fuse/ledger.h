/*
 * Records in memory that the keeper holds, so that the next server knows what the kernel knows.
 * Writing one takes no system call, and a server may die between any two instructions.
 * Every release must read the layouts of those before it.
 */
#pragma once

#include "convert/base/error.h"

#include <stdatomic.h>

enum record_kind {
    RECORD_FREE,
    RECORD_NODE,
    RECORD_HANDLE,
    RECORD_RETRY,
    RECORD_GUESSES,
    RECORD_TIMEOUT
};

/* What is kept beside the records. */
struct ledger_front {
    uint64_t last_node;

    /* Open files and working folders depend on these flags. `cache` is empty until they are set. */
    char cache[PATH_MAX];
    char root[PATH_MAX];
};

struct ledger;

/* Takes the descriptor, and writes nothing. */
struct ledger *ledger_open(int descriptor, struct error *error);
void ledger_close(struct ledger *ledger);

/* NULL until a server has taken the ledger over. */
struct ledger_front *ledger_front(struct ledger *ledger);

/* Once the last server has ended, and before any of the functions below. */
bool ledger_take_over(struct ledger *ledger, struct error *error);

/* The first record of a kind if `record` is NULL, else the next one, or NULL. For the start only.
 */
void *ledger_next(struct ledger *ledger, enum record_kind kind, void *record);

/* The only record of its kind, which is all zeros at first, or NULL. For the start only. */
void *ledger_single(struct ledger *ledger, enum record_kind kind, size_t size);

/* Room for a record, or NULL. A successor sees it only after ledger_commit. */
void *ledger_reserve(struct ledger *ledger, size_t size);
void ledger_commit(void *record, enum record_kind kind);
void ledger_remove(struct ledger *ledger, void *record);

/* A successor that sees a write after this also sees those before it. */
static inline void ledger_keep_order(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}
