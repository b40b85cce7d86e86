/* What is said to gsymfs-demangler and back, on a stream socket that is its standard input. */
#pragma once

#include "convert/base/buffer.h"

#define DEMANGLER_NAME "gsymfs-demangler"

enum { MAX_MANGLED_SIZE = 64 * KIB, MAX_DEMANGLED_SIZE = MIB };

/* The code of an answer. That of a question is libiberty's flags. */
enum demangler_outcome { DEMANGLED, NOT_DEMANGLED, LACKS_LLVM, LACKS_SWIFT };

bool is_swift_name(const char *name);

/*
 * A question's text is names, each with its NUL, and each name gets an answer. No answer is sent
 * before the whole question is read, so the two ends never wait for each other to read.
 */
bool demangler_send(int socket, int32_t code, struct text text);

/* Replaces `text`, and puts a NUL after it. False if the other end has gone. */
bool demangler_receive(int socket, int32_t *code, struct buffer *text);
