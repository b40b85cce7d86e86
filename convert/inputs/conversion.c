#include "convert/inputs/conversion.h"

bool conversion_abort(struct conversion *conversion, const struct error *error)
{
    pthread_mutex_lock(&conversion->lock);
    if (!conversion->failed)
        *conversion->error = *error;
    conversion->failed = true;
    pthread_mutex_unlock(&conversion->lock);
    return false;
}

void conversion_abort_for_memory(struct conversion *conversion)
{
    struct error error;
    error_set_memory(&error);
    error_prefix(&error, conversion->job->image->path);
    conversion_abort(conversion, &error);
}

bool conversion_exceed_budget(struct conversion *conversion)
{
    struct error error;
    error_set(
        &error, ERROR_LIMIT,
        "%s: it describes more rows, ranges and names than the limit of %d steps of work for each "
        "of its bytes allows",
        conversion->job->image->path, WORK_PER_BYTE);
    return conversion_abort(conversion, &error);
}

bool conversion_spend(struct conversion *conversion, uint64_t work)
{
    if (atomic_fetch_sub_explicit(&conversion->budget, (int64_t)work, memory_order_relaxed) >=
        (int64_t)work)
        return !conversion->failed;
    return conversion_exceed_budget(conversion);
}

bool conversion_spend_apart(struct conversion *conversion, struct work_account *account,
                            uint64_t work)
{
    account->spent += work;
    return account->spent <= WORK_ALLOWANCE + account->earned ||
           conversion_exceed_budget(conversion);
}
