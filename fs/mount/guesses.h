/*
 * Who was given a guess for a file's size, and has opened the file since. The guess is too large,
 * so a program that relies on it runs into the end of the file, and most then fail. Those that
 * would pad their copy instead are found here. It is all in the ledger, and any thread may use it.
 */
#pragma once

#include "fs/mount/ledger.h"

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

struct misled_open {
    uint64_t handle, node, serial;
    uint32_t uid;
    bool is_nonblocking;
};

/* The handle counts as misled from now until guesses_note_release. */
void guesses_note_open(struct guesses *guesses, struct misled_open open);
void guesses_note_release(struct guesses *guesses, uint64_t handle);

/* The user has asked for the node's attributes, and is given the true size. */
void guesses_note_stat(struct guesses *guesses, uint64_t node, uint32_t uid);

/* A call on the handle has reached past the end of its file. */
void guesses_note_end(struct guesses *guesses, uint64_t handle);

/* Whether one of the last two is awaited, so the kernel must not keep the node's attributes. */
bool guesses_watch_node(struct guesses *guesses, uint64_t node);

void guesses_note_lookup(struct guesses *guesses, uint64_t serial, uint32_t uid);

/* Whether the handle is misled, and was opened as libarchive opens a file to seek its holes. */
bool guesses_may_seek_holes(struct guesses *guesses, uint64_t handle);

/*
 * For a handle that is being closed: whether it was misled, and all that followed is what GNU cpio
 * does. That reaches the end of the file with no fstat, takes the time to write the rest of the
 * guess, only then looks the name up again, and closes at once.
 */
bool guesses_may_have_padded(struct guesses *guesses, uint64_t handle);
