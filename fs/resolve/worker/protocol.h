/*
 * What the daemon and a worker say to each other, over a packet socket that is the worker's
 * standard input. Descriptors go only from the daemon to the worker.
 */
#pragma once

#include "convert/base/packet.h"
#include "convert/convert.h"

#include <sys/socket.h>

#define WORKER_NAME "gsymfs-worker"

enum work_kind {
    WORK_CONVERT, /* writes a GSYM file, and a report as JSON */
    WORK_TABLES,  /* writes a file's tables, and a report */
    WORK_CHECK,   /* fails unless the base belongs to the input */
    WORK_LIST,    /* writes a summary and a member_place for each slice of a packed file */
    WORK_VERIFY,  /* checks every record of a GSYM file */
    WORK_DUMP,    /* writes a GSYM file as text */
    WORK_SMALL,   /* writes the small debug file of the base */
    WORK_UNPACK,  /* writes the binaries of a package */
    WORK_UNWIND,  /* writes a dump's stacks and modules, as in convert/unwind/stacks.h */
    WORK_MODULES, /* the same with no stacks */
};

#define MAX_WORK_OUTPUT (16 * GIB)

/* A base is an ID's GSYM file, followed by its report. */
enum work_file { WORK_INPUT, WORK_OUTPUT, WORK_REPORT, WORK_BASE, WORK_FILE_COUNT };

/* The first packet. It carries a descriptor for each work_file. */
struct work_order {
    enum work_kind kind;
    struct convert_options options;
    struct slice_selector slice;
    uint64_t max_memory;
    uint64_t base_size; /* of that GSYM file; 0 if there is no base */
    bool may_meet_zip;  /* as a companion */
    struct input_file input;
};

enum work_news { NEWS_REQUEST, NEWS_DONE, NEWS_FAILED };

/* A request is answered by an input_file, with a descriptor if one was found. */
struct work_message {
    enum work_news news;
    struct companion_request request;
    struct error error;
    uint32_t quality;
    uint64_t digest;
};

/* Each packet is answered before the next, so a full socket means a broken peer. */
static inline bool work_send(int socket, const void *data, size_t size, const int *files,
                             size_t count)
{
    return packet_send(socket, (struct span){data, size}, files, count, MSG_DONTWAIT);
}

static inline bool work_receive(int socket, void *data, size_t size, int *files, size_t count)
{
    return packet_receive(socket, data, size, files, count) == (ssize_t)size;
}
