#include "fs/service/resolve/facts.h"

#include "convert/report/segments.h"

json_t *facts_of_binary(const struct binary *binary)
{
    CLEANUP(object_deinit) struct object object = {0};
    if (!binary_read_headers(binary, &object))
        return json_object();
    return json_pack("{so so}", "arch", json_of_text(object.arch), "segments",
                     segments_to_json(&object.segments));
}

json_t *facts_of_path(const struct binary *image)
{
    const struct stat *status = &image->file.status;
    json_t *facts = facts_of_binary(image);
    json_object_set_new(facts, "file",
                        json_pack("{sI sI sI}", "inode", (json_int_t)status->st_ino, "size",
                                  (json_int_t)status->st_size, "modified",
                                  (json_int_t)status->st_mtime));
    return facts;
}

json_t *report_of_answer(const struct answer *answer)
{
    const struct result_facts *facts = result_facts(answer->result);
    json_t *report = json_loads(facts->report, 0, NULL);
    json_object_set_new(report, "size", json_integer((json_int_t)facts->size));
    json_object_update(report, answer->image);
    return report;
}
