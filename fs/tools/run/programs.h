/* The real tools that gsymfs's links hide in PATH. */
#pragma once

#include "convert/base/buffer.h"

/* Takes the next folder from a list such as PATH. False at its end. */
bool next_folder(const char **list, struct text *folder);

/* Whether PATH has a program of that name other than gsymfs. */
bool has_real_program(const char *name);

/* Takes each folder in which that name is a link to gsymfs out of PATH. */
bool uncover_real_program(const char *name);

/* Appends what a command prints, with no input and its errors unseen. False unless it succeeds. */
bool ask_program(const char *const *words, struct buffer *out);
