/* What a worker gives up before it reads a byte of its input. */
#pragma once

#include "convert/base/error.h"

/*
 * Afterwards the process can use the descriptors it has, memory and threads, and nothing else.
 * It dies with the thread that started it. Call this before any thread is created.
 */
bool sandbox_enter(uint64_t max_memory, uint64_t max_output, struct error *error);
