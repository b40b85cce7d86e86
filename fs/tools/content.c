#include "fs/tools/content.h"

#include "fs/tools/dumps/dumps.h"
#include "fs/tools/logs/stream.h"
#include "fs/tools/profiles/profiles.h"
#include "fs/tools/profiles/recognize.h"

static bool dispatch(struct frame_writer *writer, const struct address_space *space,
                     const char *name, const char *against_profile, struct error *error)
{
    const enum profile_kind kind = recognize_profile(&writer->conversation);
    if (kind == PROFILE_OF_GPERFTOOLS)
        return fail(error, ERROR_INVALID,
                    "it is in gperftools' own format; convert it with `pprof -proto` first");
    if (kind == PROFILE_OF_PPROF)
        return against_profile ? fail(error, ERROR_INVALID, "%s", against_profile)
                               : symbolize_profile(writer, error);
    if (looks_like_dump(conversation_peek(&writer->conversation)))
        return symbolize_dump(writer, name, error);
    symbolize_log(writer, space, name);
    return true;
}

bool symbolize_by_content(struct frame_writer *writer, const struct address_space *space,
                          const char *name, const char *against_profile, struct error *error)
{
    const bool is_done = dispatch(writer, space, name, against_profile, error);
    struct error ignored;
    return conversation_end(&writer->conversation, is_done ? error : &ignored) && is_done;
}

void list_lacks(const struct frame_writer *writer)
{
    lacks_list(&writer->lacks, writer->complaints);
    if (writer->lacks.listed.count)
        given_list_unused(&writer->given, writer->complaints);
}
