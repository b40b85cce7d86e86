/* Debug information in, a GSYM model out. */
#pragma once

#include "convert/gsym/writer.h"
#include "convert/inputs/job.h"
#include "convert/report/report.h"

/* Raise this whenever the same inputs and options would give other bytes. */
enum { CONVERTER_REVISION = 3 };

/* `model` must be initialised and empty. Errors name the file at fault. */
bool convert_to_model(const struct convert_job *job, struct gsym_model *model,
                      struct report *report, struct error *error);

/*
 * Whether the job's `base` belongs to its image. If not, this and any conversion of the job fail
 * with ERROR_AMBIGUOUS.
 */
bool convert_check_base(const struct convert_job *job, struct error *error);

enum byte_order { ORDER_OF_IMAGE, ORDER_LITTLE, ORDER_BIG };

static inline struct gsym_encoding encoding_for(const struct gsym_model *model, uint32_t version,
                                                enum byte_order order)
{
    return (struct gsym_encoding){version ?: 1,
                                  order == ORDER_OF_IMAGE ? model->big_endian : order == ORDER_BIG};
}

/* Converts and encodes. It makes its own pool. Call gsym_output_deinit even if it fails. */
bool convert_to_bytes(struct convert_job job, enum byte_order order, struct gsym_output *output,
                      struct report *report, struct error *error);
