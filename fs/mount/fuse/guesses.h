/*
 * Who was given a guess for a file's size. The guess is too large, so a program that relies on it
 * runs into the end of the file, and most then fail. It is all in the ledger, and any thread may
 * use it.
 */
#pragma once

#include "fs/mount/fuse/ledger.h"

#include <pthread.h>

/* The most that a 32-bit stat can give. */
enum { GUESSED_SIZE = INT32_MAX };

/* In seconds. An open that follows a stat this closely may rely on its size. */
#define STAT_TO_OPEN 5.0

struct guesses {
    pthread_mutex_t lock;
    struct guess_record *record;
};

bool guesses_init(struct guesses *guesses, struct ledger *ledger);

/* `asker` stands for one caller and one name, as request_asker gives it. */
void guesses_add(struct guesses *guesses, uint64_t asker);

/* For an open that has just come. If this is true, it stays so until guesses_drop. */
bool guesses_may_mislead(struct guesses *guesses, uint64_t asker);
void guesses_drop(struct guesses *guesses, uint64_t asker);

/* For a handle whose opener may rely on a guess. The mark lasts until others push it out. */
void guesses_mark_handle(struct guesses *guesses, uint64_t handle);
bool guesses_is_marked(struct guesses *guesses, uint64_t handle);
