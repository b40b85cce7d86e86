/* Apple's .ips report: a line of JSON with "bug_type", and then one JSON object, its body. */
#pragma once

#include "fs/tools/logs/writer.h"

/* `margin` is the size of the prefix that each line has. */
bool is_ips_header(struct text line, size_t *margin);
bool begins_ips_body(struct text line, size_t margin);
bool ends_ips_body(struct text line, size_t margin);

/* False, having written nothing, if it is no such body. */
bool write_ips_body(struct log_writer *writer, struct text body, size_t margin);
