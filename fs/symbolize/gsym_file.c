#include "fs/symbolize/gsym_file.h"

#include "convert/base/system.h"

#include <fcntl.h>

bool gsym_file_open(struct gsym_file *file, const char *path, struct error *error)
{
    *file = (struct gsym_file){0};
    CLEANUP(close_descriptor) int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return fail_errno(error, "%s", path);
    return (source_map(&file->source, descriptor, error) &&
            gsym_reader_init(&file->reader, (struct span){file->source.memory, file->source.size},
                             error)) ||
           fail_in(error, path);
}

void gsym_file_close(struct gsym_file *file)
{
    source_unmap(&file->source);
}
